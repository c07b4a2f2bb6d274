// The one state from which the page is drawn, and what follows from it.

// What the user chose. The address holds these.
export const CHOICES = {
  view: "text", text: "", breaks: "both", model: "", other: "",
  pick: "", // SENTENCE.PLACE.TOKEN
  prefix: "", order: "", pattern: "", loose: "", by: "", where: "",
};

export const state = {
  ...CHOICES,
  caret: 0,
  composing: false, // an input method is in the middle of a word
  facts: null, // about one version of the store
  trouble: "", // why the server cannot be asked
  answers: {}, // by panel: { key, question, data or error }
};

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

// A `step` is a change that the Back button undoes.
export function change(changes, { step = false } = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener({ step });
}

export const modelNamed = (name) => state.facts.info.models.find(({ model }) => model === name);
export const mainModel = () => modelNamed(state.model) ?? state.facts.info.models.find((model) => model.is_default);
export const otherModel = () => modelNamed(state.other);
export const givesScores = (name) => state.facts.scoring_models.includes(name);
export const hasCorpus = () => state.facts.columns.length > 0;
export const chartColumn = () => [state.by, state.facts.columns[3], "source"].find((name) => state.facts.columns.includes(name));

export const pickOf = (sentence, place, token) => `${sentence}.${place}.${token}`;

// The picked token, for as long as the text still has it there.
export function picked() {
  const [sentence, place] = state.pick.split(".", 2).map(Number);
  const reading = state.answers.reading;
  const row = reading?.data?.sentences[sentence];
  if (!row?.[place] || pickOf(sentence, place, row[place].token) !== state.pick) return null;
  return { sentence, place, upTo: row.slice(0, place + 1), text: reading.question.body.text };
}
