// Keeps the user's choices in the address's fragment, which the browser never sends to a server.

import { CHOICES, change, onChange, state } from "./state.js";

const PAUSE_MS = 350; // browsers refuse more than about three changes of address a second

function fragment() {
  return `#${new URLSearchParams(Object.keys(CHOICES).filter((name) => state[name] !== CHOICES[name]).map((name) => [name, state[name]]))}`;
}

export function followAddress() {
  let newest, timer;

  function save() {
    clearTimeout(timer);
    timer = null;
    history.replaceState(null, "", newest);
  }

  function restore() {
    const given = new URLSearchParams(location.hash.slice(1));
    const choices = Object.fromEntries(Object.keys(CHOICES).map((name) => [name, given.get(name) ?? CHOICES[name]]));
    const text = choices.text.replace(/\r\n?/g, "\n"); // as a text area holds it
    change({ ...choices, text, caret: text === state.text ? state.caret : text.length });
  }

  onChange(({ step }) => {
    const now = fragment();
    if (now === newest) return;
    if (step) {
      save();
      history.pushState(null, "", now);
    } else {
      timer ??= setTimeout(save, PAUSE_MS);
    }
    newest = now;
  });
  addEventListener("popstate", restore);
  addEventListener("beforeunload", save);
  restore();
}
