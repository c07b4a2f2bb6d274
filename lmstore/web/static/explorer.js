// Draws the whole page after each change of state.

import { followAddress } from "./address.js";
import { listen, showControls } from "./controls.js";
import { corpusPanels } from "./corpus.js";
import { derivation, showPicked } from "./derivation.js";
import { alternatives, next, spelling } from "./editing.js";
import { $ } from "./elements.js";
import { ngrams } from "./ngrams.js";
import { showPanel } from "./panels.js";
import { markPick, reading } from "./reading.js";
import { watchServer } from "./server.js";
import { change, mainModel, onChange, otherModel, state } from "./state.js";

const side = (prefix, model) => [reading(`${prefix}reading`, model), derivation(`${prefix}derivation`, model), alternatives(`${prefix}alternatives`, model)];
const PANELS = [...side("", mainModel), next, ...side("other-", otherModel), spelling, ngrams, ...corpusPanels];

const typedWhileLoading = $("text").value;
onChange(() => {
  showControls();
  if (!state.facts) return;
  PANELS.forEach(showPanel);
  markPick();
  showPicked();
});
listen();
followAddress();
if (typedWhileLoading) change({ text: state.text + typedWhileLoading, caret: state.text.length + typedWhileLoading.length });
watchServer();
