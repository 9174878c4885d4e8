// What the views have in common: one piece of work at a time, which can be stopped.

import { partsOf } from "./dom.js";
import { missingModel } from "./missing.js";
import { onOffers } from "./server.js";
import { complain, say } from "./status.js";

export class View {
  #running;

  /** `id` is also the task that its models do. */
  constructor(id) {
    this.root = document.getElementById(id);
    this.parts = partsOf(this.root);
    this.parts.stop.addEventListener("click", () => this.stop());
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.stop();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
    });
  }

  get busy() {
    return Boolean(this.#running);
  }

  say(text) {
    say(this.parts.status, text);
  }

  complain(error, advice) {
    complain(this.parts.status, error, advice);
  }

  /** `offer(models, missing)` is called when they change. Without any, the view says how to add one. */
  onModels(offer) {
    onOffers(({ models, missing }) => {
      const lack = missing[this.root.id];
      this.root.classList.toggle("lacking", Boolean(lack));
      this.parts.missing.replaceChildren(...(lack ? missingModel(lack) : []));
      const own = models.filter(({ task }) => task === this.root.id);
      offer(own, missing);
    });
  }

  onSubmit(submit) {
    this.root.querySelector("form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.busy) submit();
    });
  }

  /** Runs `work(signal)`, and shows its error with the `advice`. The signal also fires when it ends. */
  async run(work, advice) {
    const { signal } = (this.#running = new AbortController());
    const origin = document.activeElement;
    this.#showBusy(true);
    if (origin.matches("[data-idle]")) this.parts.stop.focus();
    try {
      await work(signal);
    } catch (error) {
      if (signal.reason?.name === "AbortError") this.say("Stopped.");
      else this.complain(signal.reason ?? error, advice);
    }
    const focused = document.activeElement;
    this.stop();
    this.#running = undefined;
    this.#showBusy(false);
    const focusIsLost = this.root.contains(focused) && !focused.offsetParent;
    if (focusIsLost) (origin.matches("[data-idle]") ? origin : this.root).focus();
  }

  /** With an error, the work is reported as failed. */
  stop(error) {
    this.#running?.abort(error);
  }

  #showBusy(busy) {
    this.root.classList.toggle("busy", busy);
    document.getElementById(`${this.root.id}-tab`).classList.toggle("busy", busy);
    this.parts.stop.hidden = !busy;
    for (const control of this.root.querySelectorAll("[data-idle]")) control.disabled = busy;
  }
}

/** Rejects when the signal fires. */
export function stopped(signal) {
  return new Promise((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}
