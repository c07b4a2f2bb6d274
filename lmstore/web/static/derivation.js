// How the picked token got its probability, in its method's own terms.

import { $, digits, element, isolated, note } from "./elements.js";
import { modelNamed, picked, state } from "./state.js";

let isAwaited = false;

export function revealDerivation() {
  isAwaited = true;
}

export function showPicked() {
  $("picked").hidden = !picked();
  if (!isAwaited || $("picked").hidden) return;
  $("picked").scrollIntoView({ block: $("picked").offsetHeight > innerHeight ? "start" : "nearest" });
  isAwaited = Boolean($("picked").querySelector('[aria-busy="true"]')); // it grows as its answers come
}

// Only the words are isolated, so that an equation reads from left to right in any script.
const withWords = (text) => text.split(/([^\s()|]*[^\0-\u058f][^\s()|]*)/u).map((part, i) => (i % 2 ? isolated(part) : part));

function equation({ symbol, formula, arithmetic, value }) {
  return element("p", { className: "equation" }, element("strong", {}, ...withWords(symbol)), " = ", ...withWords(formula), ` = ${arithmetic} = `, element("strong", {}, digits(value)));
}

export const derivation = (id, model) => ({
  id,
  question() {
    const pick = state.view !== "corpus" && model() && picked();
    if (!pick) return null;
    const tokens = ["<s>", ...pick.upTo.map(({ token }) => token)].slice(-model().max_order);
    return { route: "page/derivation", body: { tokens, model: model().model } };
  },
  draw({ steps, legend }, { model: name }) {
    const lines = steps.filter(({ used }) => used).map((step) => element("li", {}, ...step.equations.map(equation), step.note && note(...withWords(step.note))));
    const meanings = Object.entries(legend).map(([symbol, meaning]) => note(element("strong", {}, symbol), `: ${meaning}`));
    return [
      element("h3", {}, isolated(name), ` (${modelNamed(name).method})`),
      element("ol", { className: "steps" }, ...lines),
      element("details", {}, element("summary", { className: "quiet" }, "What the symbols mean"), ...meanings),
    ];
  },
});
