// Words that light up as they are said, and that play from there when they are clicked.

import { element } from "./dom.js";

const LINGERS = 0.3; // seconds for which a word stays lit in a pause

export function timedWord(text, { start, end }) {
  const word = element("span", { className: "word" }, text);
  Object.assign(word.dataset, { start, end });
  return word;
}

export class Words {
  #lit;

  /** `box` scrolls, and holds the words in their order. */
  constructor(box, playFrom) {
    this.box = box;
    this.words = box.getElementsByClassName("word");
    box.addEventListener("click", ({ target }) => {
      if (target.matches(".word") && getSelection().isCollapsed) playFrom(Number(target.dataset.start));
    });
  }

  light(time) {
    const word = this.#lastBegunBy(time);
    const due = time > 0 && word && time < Number(word.dataset.end) + LINGERS;
    this.#lit?.classList.toggle("lit", due && word === this.#lit);
    if (!due || word === this.#lit) return;
    word.classList.add("lit");
    // A reader who has scrolled away, or is making a correction, is left where they are.
    const followed = this.#lit && this.#shows(this.#lit) && !this.box.querySelector("textarea");
    if (followed && !this.#shows(word)) this.box.scrollTop += this.#depth(word) - this.box.clientHeight / 3;
    this.#lit = word;
  }

  #lastBegunBy(time) {
    let [low, high] = [0, this.words.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (Number(this.words[middle].dataset.start) <= time + 0.001) low = middle + 1;
      else high = middle;
    }
    return this.words[low - 1];
  }

  #depth(word) {
    return word.getBoundingClientRect().top - this.box.getBoundingClientRect().top;
  }

  #shows(word) {
    return this.#depth(word) >= 0 && this.#depth(word) + word.offsetHeight <= this.box.clientHeight;
  }
}
