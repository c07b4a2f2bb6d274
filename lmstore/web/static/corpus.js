// The panels that answer from the kept text.

import { aboutText } from "./editing.js";
import { $, bars, counted, digits, directionOf, element, isolated, note, table } from "./elements.js";
import { TYPING_PAUSE_MS } from "./panels.js";
import { change, chartColumn, hasCorpus, mainModel, picked, state } from "./state.js";

const MOST_LINES = 100;
const MOST_ROWS = 10;

const literal = (text) => text.replace(/[\\*]/g, "\\$&");
export const hasGap = () => /(?<!\\)\*/.test(state.pattern);

export function search(pattern, loose = "") {
  change({ view: "corpus", pattern, loose, where: "" }, { step: true });
  $("pattern").focus();
}

// The longest n-gram that the model has for the picked token or, where tokens are not words, the words around it.
export function pickedPattern() {
  const { upTo, text } = picked();
  const gram = [{ token: "<s>" }, ...upTo].slice(-Math.max(upTo.at(-1).ngram_length, 1));
  if (state.facts.yields_words) return literal(gram.map(({ token }) => token).join(" "));
  const offsets = gram.flatMap(({ span }) => span ?? []);
  if (!offsets.length) return "";
  const letters = [...text];
  const isInWord = (at) => /^[\p{L}\p{M}\p{N}]{2}$/u.test((letters[at - 1] ?? "") + (letters[at] ?? ""));
  let [start, end] = [offsets[0], offsets.at(-1)];
  while (isInWord(start)) start -= 1;
  while (isInWord(end)) end += 1;
  return literal(letters.slice(start, end).join("").trim());
}

function aboutPattern(route, query, where = state.where) {
  const options = { ignore_punctuation: Boolean(state.loose), ...(where && { where }) };
  return state.view === "corpus" && hasCorpus() && state.pattern.trim() && { route, query: { ...query, ...options } };
}

const lines = {
  id: "lines",
  pause: TYPING_PAUSE_MS,
  question: () => aboutPattern("api/search", { pattern: state.pattern, limit: MOST_LINES + 1, context: 6 }),
  draw(found) {
    if (!found.length) return [note("The corpus has no match.")];
    const rows = found.slice(0, MOST_LINES).map(({ source, line, left, match, right }) => [`${source}:${line}`, left, match, right].map(isolated));
    return [
      note(found.length > MOST_LINES ? `The first ${MOST_LINES} places.` : `${counted(found.length, "place")}.`),
      Object.assign(table(["source", "before", "match", "after"], rows), { dir: directionOf(found[0].match) }),
    ];
  },
};

const fillers = {
  id: "fillers",
  pause: TYPING_PAUSE_MS,
  question: () => hasGap() && aboutPattern("api/search", { pattern: state.pattern, top: true, limit: MOST_ROWS }),
  draw: (found) => [
    element("h2", {}, "What fills the gaps"),
    bars(found.map(({ match, count }) => ({ label: match, size: count, figure: digits(count), choose: () => change({ pattern: literal(match) }, { step: true }) }))),
  ],
};

const chart = {
  id: "chart",
  pause: TYPING_PAUSE_MS,
  question: () => aboutPattern("api/search", { pattern: state.pattern, by: chartColumn() }, ""),
  draw: (found, { by }) => [
    note("Matches per million tokens, and their number. Pick a bar to search only its documents."),
    bars(found.map(({ count, per_million: rate, documents, ...rest }) => {
      const [value] = Object.values(rest);
      const label = typeof value === "string" ? value : JSON.stringify(value);
      const choose = value === null ? null : () => change({ where: `${by}=${label}` }, { step: true });
      return { label, size: rate, figure: `${digits(rate ?? 0)} (${digits(count)})`, choose };
    })),
  ],
};

const collocates = {
  id: "collocates",
  pause: TYPING_PAUSE_MS,
  question: () => aboutPattern("api/collocates", { word: state.pattern, limit: MOST_ROWS }),
  draw: (found) => [
    element("h2", {}, "Collocates"),
    table(["within 5 tokens", "count", "log likelihood"], found.map((row) => [isolated(row.word), digits(row.count), row.log_likelihood.toFixed(1)])),
  ],
};

const stretches = {
  id: "stretches",
  pause: TYPING_PAUSE_MS,
  question: () => hasCorpus() && state.text.trim() && aboutText("page/stretches", mainModel()),
  draw(found, { text }) {
    const runs = `${state.facts.shared_words} or more words`;
    if (!found.length) return [note(`The corpus has no run of ${runs} from this text.`)];
    const letters = [...text];
    const between = (start, end) => letters.slice(start, end).join("");
    const parts = found.flatMap(({ span, match, source }, i) => {
      const onclick = (event) => { event.preventDefault(); search(match, "yes"); };
      return [between(found[i - 1]?.span[1] ?? 0, span[0]), element("a", { href: "#", title: source, onclick }, between(...span))];
    });
    return [element("h3", {}, `Runs of ${runs} that are in the corpus`), element("p", { className: "excerpt" }, ...parts, between(found.at(-1).span[1]))];
  },
};

export const corpusPanels = [lines, fillers, chart, collocates, stretches];
