// The n-grams that start with a prefix.

import { search } from "./corpus.js";
import { digits, element, isolated, note, table } from "./elements.js";
import { hasCorpus, mainModel, modelNamed, state } from "./state.js";

export const chosenOrder = () => (Number(state.order) <= mainModel().max_order ? state.order : "");

function whyNone(tokens, { prefix, n, model }) {
  const order = modelNamed(model).max_order;
  if (tokens > order) {
    const remedy = hasCorpus() ? [element("button", { onclick: () => search(prefix) }, "Find it in the corpus")] : [];
    return [note(`That is ${tokens} tokens, and this model's n-grams have at most ${order}.`), ...remedy];
  }
  return [note(tokens > n ? `That is ${tokens} tokens, more than the chosen order of ${n}.` : "No n-gram starts like that.")];
}

export const ngrams = {
  id: "ngrams",
  question: () => state.view !== "corpus" && { route: "page/ngrams", query: { prefix: state.prefix, model: mainModel().model, ...(chosenOrder() && { n: chosenOrder() }) } },
  draw({ rows, tokens }, asked) {
    if (!rows.length) return whyNone(tokens, asked);
    if (rows[0].count !== null) return [table(["n-gram", "times in the corpus"], rows.map(({ ngram, count }) => [isolated(ngram), digits(count)]))];
    return [
      note("This store has probabilities but no counts. First come the n-grams whose last word is likeliest after the others."),
      table(["n-gram"], rows.map(({ ngram }) => [isolated(ngram)])),
    ];
  },
};
