// The text that is being spoken, for reading along. The server's spans count its code points.

import { element } from "./dom.js";
import { timedWord } from "./words.js";

export class Reading {
  #letters;
  #timedTo = 0;
  #rest;
  words = [];
  /** Where the sentence begins that the latest audio speaks. */
  reached = 0;

  constructor(text) {
    this.#letters = Array.from(text);
    this.#rest = element("span", {}, text);
    this.root = element("p", {}, this.#rest);
  }

  /** Takes the next words' times. */
  time(words) {
    for (const word of words) {
      const { start, end } = word.span;
      if (start < this.#timedTo) continue;
      this.#rest.before(this.#text(this.#timedTo, start), timedWord(this.#text(start, end), word));
      this.#timedTo = end;
      this.words.push(word);
    }
    this.#rest.textContent = this.#text(this.#timedTo);
  }

  /** The speech ends early, after so many seconds: strike out what it does not have. */
  cutAt(seconds) {
    const spoken = this.words.filter(({ end }) => end <= seconds);
    this.words = [];
    this.#timedTo = 0;
    this.root.replaceChildren(this.#rest);
    this.time(spoken);
    const cut = Math.max(this.#timedTo, this.reached);
    this.#rest.replaceChildren(this.#text(this.#timedTo, cut), element("s", {}, this.#text(cut)));
  }

  #text(start, end) {
    return this.#letters.slice(start, end).join("");
  }
}
