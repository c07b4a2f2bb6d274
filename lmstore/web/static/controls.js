// The fields and menus: what they do to the state, and how they show it.

import { hasGap, pickedPattern, search } from "./corpus.js";
import { codePoints, isWithinLimit } from "./editing.js";
import { $, counted, digits } from "./elements.js";
import { chosenOrder } from "./ngrams.js";
import { change, chartColumn, hasCorpus, mainModel, modelNamed, otherModel, picked, state } from "./state.js";

const VIEWS = ["text", "corpus"];
const FIELDS = ["text", "prefix", "pattern"];
const MENUS = ["model", "other", "breaks", "order", "by"];

export function listen() {
  const typed = () => ({ text: $("text").value, caret: $("text").selectionEnd });
  $("text").oninput = (event) => change({ ...typed(), composing: Boolean(event.isComposing) });
  $("text").addEventListener("compositionend", () => change({ ...typed(), composing: false }));
  document.addEventListener("selectionchange", () => $("text").selectionEnd === state.caret || change(typed()));
  for (const id of ["prefix", "pattern"]) $(id).oninput = () => change({ [id]: $(id).value });
  for (const id of MENUS) $(id).onchange = () => change({ [id]: $(id).value }, { step: true });
  for (const view of VIEWS) $(`show-${view}`).onclick = () => change({ view }, { step: true });
  $("loose").onchange = () => change({ loose: $("loose").checked ? "yes" : "" }, { step: true });
  $("where").onclick = () => search(state.pattern, state.loose);
  $("occurrences").onclick = () => search(pickedPattern());
}

// Writing only what differs spares the caret, the undo history, an open menu and an input method.
function put(node, property, value) {
  if (node[property] !== value) node[property] = value;
}

function showMenu(id, options, chosen) {
  const shown = [...$(id).options].map(({ text, value }) => [text, value]);
  if (JSON.stringify(shown) !== JSON.stringify(options)) $(id).replaceChildren(...options.map((option) => new Option(...option)));
  put($(id), "value", chosen);
}

function notice() {
  if (state.trouble || !state.facts) return state.trouble;
  if (!isWithinLimit()) {
    return `The text has ${digits(codePoints(state.text))} characters, and the page scores at most ${digits(state.facts.max_characters)}. Shorten it, or use lmstore score.`;
  }
  const missing = [state.model, state.other].find((name) => name && !modelNamed(name));
  return missing ? `The store has no model “${missing}” now. This is “${mainModel().model}”.` : "";
}

function showStore() {
  const { info, columns } = state.facts;
  const size = info.tokens === null ? "no counts" : counted(info.tokens, "token");
  put($("facts"), "textContent", `${counted(info.vocabulary, "word")}, ${size}, ${info.tokenizer} tokenizer`);
  const models = info.models.map(({ model, max_order: order, method }) => [`${model} (${order}-gram ${method})`, model]);
  showMenu("model", models, mainModel().model);
  showMenu("other", [["nothing", ""], ...models], otherModel()?.model ?? "");
  showMenu("order", [["auto", ""], ...Array.from({ length: mainModel().max_order }, (_, i) => [`${i + 1}`, `${i + 1}`])], chosenOrder());
  showMenu("by", columns.map((name) => [name, name]), chartColumn() ?? "");
  document.body.classList.toggle("comparing", Boolean(otherModel()));

  $("occurrences").hidden = !(hasCorpus() && picked() && pickedPattern());
  $("no-corpus").hidden = hasCorpus();
  put($("no-corpus"), "textContent", info.has_text
    ? "The store keeps its text, but the server does not show it. Start the server with --show-text."
    : "This store does not keep its text. Ingest with --keep-text, and serve with --show-text.");
  $("pattern").disabled = $("loose").disabled = !hasCorpus();
  $("corpus-figures").hidden = !(hasCorpus() && state.pattern.trim());
  $("fillers").parentElement.hidden = !hasGap();
}

export function showControls() {
  for (const id of [...FIELDS, "breaks"]) put($(id), "value", state[id]);
  for (const view of VIEWS) {
    const isShown = (view === "corpus") === (state.view === "corpus");
    $(`${view}-view`).hidden = !isShown;
    $(`show-${view}`).ariaCurrent = isShown;
  }
  $("loose").checked = Boolean(state.loose);
  $("where").hidden = !state.where;
  put($("where"), "textContent", `Only ${state.where}. Show all`);
  put($("notice"), "textContent", notice());
  $("notice").hidden = !$("notice").textContent;
  if (state.facts) showStore();
}
