// Corpus text reaches the page only as text nodes, never as markup.

const MOST_BITS = 16; // the surprisal that gets the strongest colour
const PAUSE_MS = 120;
const RIGHT_TO_LEFT = /^\P{L}*[\p{Script=Arabic}\p{Script=Hebrew}\p{Script=Syriac}\p{Script=Thaana}]/u;

const $ = (id) => document.getElementById(id);
let info;
let tokens = [];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// <bdi> keeps right-to-left words from reordering what stands beside them.
const isolated = (text) => element("bdi", {}, text);
const isChars = () => info.tokenizer === "chars";
const joined = (words) => words.join(isChars() ? "" : " ");
const digits = (value) => (value === null ? "" : Number.isInteger(value) ? value.toLocaleString("en") : value.toPrecision(4));

async function call(route, parameters, post = false) {
  const all = { ...parameters, ...($("model").value && { model: $("model").value }) };
  const response = await (post
    ? fetch(`api/${route}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(all) })
    : fetch(`api/${route}?${new URLSearchParams(all)}`));
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

// Draws only the newest request's answer, however the answers arrive.
function panel(load, draw) {
  let newest = 0;
  return async (...given) => {
    const mine = ++newest;
    try {
      const data = await load(...given);
      if (mine === newest) draw(data, ...given);
    } catch (error) {
      if (mine === newest) Object.assign($("error"), { hidden: false, textContent: error.message });
    }
  };
}

function afterPause(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, PAUSE_MS);
  };
}

function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, line("th", headings)), element("tbody", {}, ...rows.map((cells) => line("td", cells))));
}

function drawBars(list, words, choose) {
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...words.map(({ word, prob }) => {
    const button = element("button", { onclick: () => choose(word) }, isolated(word), element("span", {}, `${(100 * prob).toPrecision(3)}%`));
    button.style.setProperty("--share", `${(100 * prob) / (words[0].prob || 1)}%`);
    return element("li", {}, button);
  }));
  if (hadFocus) list.querySelector("button")?.focus();
}

function setText(text) {
  $("text").value = text;
  $("text").focus();
  update();
}

const typed = (word) => (word === "</s>" ? "" : isChars() ? word.replace("▁", " ") : `${word} `);

const showTokens = panel(
  (text) => call("score", { texts: [text], tokens: true }, true),
  (rows, text) => {
    tokens = rows.map((row) => row.token);
    const bits = rows.map((row) => (row.log10_prob === null ? Infinity : -row.log10_prob * Math.log2(10)));
    $("tokens").dir = RIGHT_TO_LEFT.test(text) ? "rtl" : "ltr";
    $("tokens").replaceChildren(...rows.map((row, place) => {
      const amount = Number.isFinite(bits[place]) ? bits[place].toFixed(1) : "∞";
      const word = element("bdi", { className: row.oov ? "oov" : "" }, row.token);
      const button = element("button", { tabIndex: place ? -1 : 0, onclick: () => showDerivation(place) }, word, element("small", { dir: "ltr" }, `${amount} bits`));
      button.style.setProperty("--heat", Math.min(bits[place] / MOST_BITS, 1));
      return button;
    }));
    const total = bits.reduce((sum, value) => sum + value, 0);
    const isScore = info.models.find(({ model }) => model === $("model").value).method === "stupid-backoff";
    const perplexity = isScore ? "scores, not probabilities" : `perplexity ${digits(2 ** (total / bits.length))}`;
    $("summary").textContent = rows.length ? `${digits(total)} bits, ${perplexity}` : "";
    showDerivation(null);
  },
);

const showDerivation = panel(
  (place) => {
    if (place === null) return [];
    const history = joined(["<s>", ...tokens.slice(0, place)].slice(-info.order));
    return Promise.all([call("explain", { word: tokens[place], history }), call("next", { history, k: 6 })]);
  },
  ([explanation, alternatives], place) => {
    [...$("tokens").children].forEach((button, at) => { button.ariaPressed = at === place; });
    $("alternatives-title").hidden = !explanation;
    drawBars($("alternatives"), alternatives ?? [], (word) => setText([...tokens.slice(0, place), word, ...tokens.slice(place + 1)].map(typed).join("")));
    const steps = explanation?.steps ?? [];
    $("derivation-note").textContent = !explanation ? "Pick a token to see how it got its probability."
      : steps[0].count === null ? "probability = the listed value, or else weight × lower order"
      : "probability = (count − discount) / context + weight × lower order";
    const fields = ["count", "discount", "context_count", "backoff_weight", "lower_prob", "prob"];
    const rows = steps.map((step) => [isolated(step.ngram), ...fields.map((field) => digits(step[field]))]);
    $("derivation").replaceChildren(explanation ? table(["n-gram", "count", "discount", "context", "weight", "lower order", "probability"], rows) : "");
  },
);

const unfinishedWord = (text) => (isChars() ? "" : text.match(/[\p{L}\p{M}\p{N}'’]*$/u)[0]);

const showNext = panel(
  async (text) => {
    const ask = (history, prefix) => call("next", { history: `<s>${isChars() ? "" : " "}${history}`, prefix, k: 8 });
    const prefix = unfinishedWord(text);
    const start = text.slice(0, text.length - prefix.length);
    const completions = prefix ? await ask(start, prefix) : [];
    if (completions.length) return { words: completions, start, title: "Completions" };
    return { words: await ask(text, ""), start: isChars() || /(^|\s)$/.test(text) ? text : `${text} `, title: "Next word" };
  },
  ({ words, start, title }) => {
    $("next-title").textContent = title;
    drawBars($("next"), words, (word) => setText(start + typed(word)));
  },
);

const showSpelling = panel(
  (text) => (isChars() || !text.trim() ? { changes: [] } : call("spell", { text, alternatives: 3 }, true)),
  ({ changes }, text) => {
    const letters = [...text]; // offsets count code points
    $("spelling").replaceChildren(...changes.filter(({ rank }) => rank === 1).map(({ start, end, original }) => {
      const fix = (correction) => setText([...letters.slice(0, start), correction, ...letters.slice(end)].join(""));
      const buttons = changes.filter((change) => change.start === start).map(({ correction }) => element("button", { onclick: () => fix(correction) }, isolated(correction)));
      return element("p", {}, "For ", element("s", {}, isolated(original)), ", did you mean", ...buttons);
    }));
  },
);

const showNgrams = panel(
  () => call("ngrams", { prefix: $("prefix").value, k: 12, ...($("order").value && { n: $("order").value }) }),
  (rows) => $("ngrams").replaceChildren(rows.length
    ? table(["n-gram", "count"], rows.map((row) => [isolated(row.ngram), digits(row.count)]))
    : element("p", { className: "quiet" }, "No n-gram starts like that.")),
);

function update() {
  $("error").hidden = true;
  for (const show of [showTokens, showNext, showSpelling]) show($("text").value);
}

function switchModel() {
  const { max_order: order } = info.models.find(({ model }) => model === $("model").value);
  $("order").replaceChildren(new Option("auto", ""), ...Array.from({ length: order }, (_, i) => new Option(i + 1)));
  update();
  showNgrams();
}

function moveAmongTokens(event) {
  const buttons = [...$("tokens").children];
  const at = buttons.indexOf(event.target);
  const step = $("tokens").dir === "rtl" ? -1 : 1;
  const target = buttons[{ ArrowRight: at + step, ArrowLeft: at - step, Home: 0, End: buttons.length - 1 }[event.key]];
  if (!target) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  target.tabIndex = 0;
  target.focus();
}

panel(
  () => call("info", {}),
  (facts) => {
    info = facts;
    const size = info.tokens === null ? "" : `, ${digits(info.tokens)} tokens`;
    $("facts").textContent = `${digits(info.vocabulary)} words${size}, ${info.tokenizer} tokenizer`;
    $("model").replaceChildren(...info.models.map((m) => new Option(`${m.model} (${m.max_order}-gram ${m.method})`, m.model, m.is_default, m.is_default)));
    $("model").onchange = switchModel;
    $("text").oninput = afterPause(update);
    $("prefix").oninput = afterPause(() => showNgrams());
    $("order").onchange = () => showNgrams();
    $("tokens").onkeydown = moveAmongTokens;
    switchModel();
  },
)();
