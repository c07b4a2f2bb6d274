// The text's tokens, coloured by surprisal, and what they add up to.

import { revealDerivation } from "./derivation.js";
import { aboutText } from "./editing.js";
import { counted, digits, directionOf, element, isolated, note } from "./elements.js";
import { change, givesScores, otherModel, pickOf, state } from "./state.js";

const MOST_BITS = 24; // the surprisal that gets the strongest colour
const NO_PROBABILITY = -99; // what ARPA files write for the logarithm of 0

function tokenButton({ token, bits, log10_prob: log10, oov }, pick, isScore) {
  const figure = isScore ? `score ${(10 ** (log10 ?? -Infinity)).toPrecision(2)}` : `${bits?.toFixed(1) ?? "∞"} bits`;
  const button = element("button", { tabIndex: -1, value: pick }, element("bdi", { className: oov ? "oov" : "" }, token), element("small", { dir: "ltr" }, figure));
  if (oov) button.ariaLabel = `${token} ${figure}, unknown`;
  button.style.setProperty("--heat", Math.min((bits ?? Infinity) / MOST_BITS, 1));
  return button;
}

function pickToken({ target }) {
  const button = target.closest("button");
  if (!button) return;
  revealDerivation();
  change({ pick: button.value }, { step: true });
}

function moveAmongTokens(event) {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const at = buttons.indexOf(event.target);
  const sentence = event.target.parentElement;
  const step = sentence.dir === "rtl" ? -1 : 1;
  const target = {
    ArrowRight: buttons[at + step], ArrowLeft: buttons[at - step], Home: buttons[0], End: buttons.at(-1),
    ArrowUp: sentence.previousSibling?.firstChild, ArrowDown: sentence.nextSibling?.firstChild,
  }[event.key];
  if (!target || event.altKey) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  target.tabIndex = 0;
  target.focus();
}

function verdict(tokens, isScore) {
  if (isScore) return ["These are scores, not probabilities, so there is no perplexity."];
  const perplexity = (some) => digits(10 ** (-some.reduce((sum, token) => sum + token.log10_prob, 0) / some.length));
  const known = tokens.filter(({ oov }) => !oov);
  const impossible = tokens.find((token) => token.log10_prob === null);
  if (impossible) return ["The perplexity is infinite: the model gives ", isolated(impossible.token), " probability 0 there, having never seen it after that history."];
  if (known.length === tokens.length) return [`Perplexity ${perplexity(tokens)}.`];
  if (tokens.some((token) => token.oov && token.log10_prob <= NO_PROBABILITY)) {
    return [`Perplexity ${perplexity(known)} without the unknown words, for which this model has no probability.`];
  }
  return [`Perplexity ${perplexity(tokens)}, or ${perplexity(known)} without the unknown words.`];
}

function whyUnknown({ token, known_as: form }) {
  const reason = form ? [", but ", isolated(form), " is. This store takes case and punctuation as they are typed."] : ["."];
  return note(isolated(token), " is not in the vocabulary", ...reason);
}

export const reading = (id, model) => ({
  id,
  question: () => aboutText("page/reading", model()),
  draw({ sentences, unknown }, { model: name }) {
    if (!sentences.length) return [];
    const tokens = sentences.flat();
    const rows = sentences.map((row, sentence) => element("div", { className: "sentence", dir: directionOf(row.map(({ token }) => token).join("")) },
      ...row.map((token, place) => tokenButton(token, pickOf(sentence, place, token.token), givesScores(name)))));
    rows[0].firstChild.tabIndex = 0;
    const ariaLabel = `Tokens under ${name}. Use the arrow keys, and Enter for a derivation.`;
    return [
      ...(otherModel() ? [element("h3", {}, isolated(name))] : []),
      element("div", { className: "tokens", role: "toolbar", ariaLabel, onclick: pickToken, onkeydown: moveAmongTokens }, ...rows),
      element("p", { className: "summary" }, `${counted(sentences.length, "sentence")}, ${counted(tokens.length, "token")}. `, ...verdict(tokens, givesScores(name))),
      ...unknown.map(whyUnknown),
    ];
  },
});

export function markPick() {
  for (const button of document.querySelectorAll(".tokens button")) {
    const pressed = String(button.value === state.pick);
    if (button.ariaPressed !== pressed) button.ariaPressed = pressed;
  }
}
