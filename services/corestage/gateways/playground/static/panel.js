// What the tabs have in common. Text from a user or a model only ever becomes a text node.

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export class Panel {
  #running;

  constructor(id) {
    this.form = document.getElementById(id);
    this.fields = this.form.elements;
    this.fields.stop.addEventListener("click", () => this.#running?.abort());
    this.form.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#running?.abort();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.form.requestSubmit();
    });
    this.form.addEventListener("submit", (event) => event.preventDefault());
  }

  find(selector) {
    return this.form.querySelector(selector);
  }

  say(text, failed = false) {
    Object.assign(this.find("[role=status]"), { textContent: text, className: failed ? "failed" : "" });
  }

  /** Greys the panel out when the server has no model for it. */
  offer(able, lacking) {
    this.find("fieldset").disabled = !able;
    this.say(able ? "" : `This server has no ${lacking}.`);
  }

  onSubmit(work) {
    this.form.addEventListener("submit", () => this.run(work));
  }

  /** Runs `work(signal)` in place of whatever was running. The signal also fires when it ends. */
  async run(work) {
    this.#running?.abort();
    const own = (this.#running = new AbortController());
    this.fields.stop.disabled = false;
    try {
      await work(own.signal);
    } catch (error) {
      if (this.#running === own) this.say(own.signal.aborted ? "Stopped." : error.message, !own.signal.aborted);
    } finally {
      own.abort();
      if (this.#running === own) this.#rest();
    }
  }

  #rest() {
    if (document.activeElement === this.fields.stop) this.find("button").focus();
    this.fields.stop.disabled = true;
  }
}

/** Settles as `promise` does, unless the signal fires first. */
export function unless(signal, promise) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
    promise.then(resolve, reject);
  });
}
