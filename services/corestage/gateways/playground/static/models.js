// The Models view: what is downloaded, and what of it is loaded.

import { json } from "./api.js";
import { button, element, partsOf } from "./dom.js";
import { onStages } from "./server.js";
import { complain, say } from "./status.js";
import { size } from "./units.js";

const JOBS = { speak: "Speech", transcribe: "Recognition", chat: "Chat", generate: "Pictures", speakers: "Speakers" };
const STATES = { loaded: "Loaded", loading: "Loading", unloaded: "Not loaded", failed: "Failed" };
const LIST_LASTS = 2000; // milliseconds. Listing reads the disk

const root = document.getElementById("models");
const { list, status } = partsOf(root);
const rows = new Map(); // they are updated in place, so that each keeps its focus and its error

let listedAt = -Infinity;
let requests = 0;
let shownRequest = 0; // an answer that a later one has overtaken is dropped

onStages(() => {
  if (!root.hidden && performance.now() - listedAt > LIST_LASTS) refresh();
});
document.getElementById("models-tab").addEventListener("focus", refresh);

async function refresh() {
  const request = ++requests;
  listedAt = Infinity;
  try {
    const listing = await json("playground/models");
    if (request > shownRequest) show(listing);
    shownRequest = Math.max(shownRequest, request);
  } catch (error) {
    complain(status, error);
  }
  listedAt = performance.now();
}

function show({ models, may_change, load_on_demand }) {
  for (const [name, row] of rows) {
    if (models.some(({ model }) => model === name)) continue;
    row.root.remove();
    rows.delete(name);
  }
  for (const model of models) {
    if (!rows.has(model.model)) rows.set(model.model, new Row(model.model));
    rows.get(model.model).show(model, may_change);
  }
  const notes = [
    load_on_demand && "This server loads a model when a request needs it.",
    !may_change && "To load or unload from another machine, give the server an API key.",
  ];
  say(status, notes.filter(Boolean).join(" "));
}

class Row {
  #facts = element("small");
  #state = element("span");
  #status = element("p", { role: "status" });
  #button = button({ className: "quiet" }, () => this.#change());
  #action = "load";
  #changing = false;

  constructor(name) {
    this.name = name;
    const about = element("div", {}, element("strong", {}, name), this.#facts);
    this.root = element("li", {}, about, this.#state, this.#button, this.#status);
    list.append(this.root);
  }

  show({ job, state, size_bytes, memory_bytes }, mayChange) {
    const sizes = [size_bytes && `${size(size_bytes)} on disk`, memory_bytes && `${size(memory_bytes)} in memory`];
    this.#facts.textContent = [JOBS[job], ...sizes].filter(Boolean).join(" · ");
    Object.assign(this.#state, { textContent: STATES[state], className: `state ${state}` });
    this.#button.hidden = !mayChange;
    if (this.#changing) return;
    this.#action = state === "unloaded" ? "load" : "unload";
    this.#button.textContent = state === "unloaded" ? "Load" : "Unload";
    this.#button.ariaLabel = `${this.#button.textContent} ${this.name}`;
  }

  async #change() {
    if (this.#changing) return;
    this.#changing = this.#button.ariaDisabled = true;
    say(this.#status, this.#action === "load" ? "Loading… A large model can take minutes." : "");
    try {
      await json(`playground/models/${this.#action}`, { body: { model: this.name } });
      say(this.#status, "");
    } catch (error) {
      complain(this.#status, error);
    }
    this.#changing = this.#button.ariaDisabled = false;
    await refresh();
  }
}
