// One turn of a spoken conversation: what was asked, what was answered, and how much was heard.

import { element } from "./dom.js";
import { sentence } from "./status.js";

const CHARACTERS_PER_SECOND = 15; // of ordinary speech
const LAST_SOUND = 0.02; // seconds that rounding can leave out of a whole reply

export class Turn {
  #question = element("p", { className: "question", dir: "auto" });
  #reply = element("p", { className: "reply", dir: "auto" });
  #note = element("small");
  #sentences = []; // each with its span of the reply, and its seconds of sound so far
  #text = "";
  #allSent = false;
  #reported = false;
  elements = [this.#question, this.#reply, this.#note];
  /** The seconds of its reply that were heard, if it was silenced. */
  played = Infinity;

  addSound(span, seconds) {
    if (this.#sentences.at(-1)?.start !== span.start) this.#sentences.push({ ...span, seconds: 0 });
    this.#sentences.at(-1).seconds += seconds;
  }

  show(event) {
    if (event.type === "segment") this.#question.textContent = event.text;
    if (event.type === "reply_ended") this.#allSent = ["stop", "length"].includes(event.reason);
    if (event.type === "text") {
      this.#text += event.text;
      this.#reply.append(event.text);
    }
    if (event.type === "turn_report") {
      const times = event.stages.map(({ stage, seconds }) => `${stage} ${Math.round(1000 * seconds)} ms`);
      this.#reported = true;
      this.#note.classList.toggle("failed", Boolean(event.error));
      this.#markHeard(event.reply, event.error ? `${sentence(event.error)} Please ask again.` : times.join(" · "));
    }
  }

  cutOff() {
    if (this.#reported) return;
    const unanswered = this.#question.textContent && !this.#text;
    this.#markHeard(this.#heard(), unanswered ? "The conversation ended before an answer." : "");
  }

  #markHeard(heard, note) {
    const unheard = this.#text.trim().slice(heard.length);
    const [gap] = unheard.match(/^\s*/);
    if (unheard) this.#reply.replaceChildren(heard, gap, element("s", {}, unheard.trim()));
    this.#note.textContent = [unheard && "The struck-out words were not heard", note].filter(Boolean).join(" · ");
  }

  /** The words that had ended, taking a sentence's pace to be even, as the server does. */
  #heard() {
    let [end, played] = [0, this.played + LAST_SOUND];
    for (const spoken of this.#sentences) {
      const length = spoken.end - spoken.start;
      const moreToCome = !this.#allSent && spoken === this.#sentences.at(-1);
      const lasts = moreToCome ? Math.max(spoken.seconds, length / CHARACTERS_PER_SECOND) : spoken.seconds;
      if (played > 0 && lasts) end = spoken.start + Math.round((length * Math.min(played, spoken.seconds)) / lasts);
      played -= spoken.seconds;
    }
    const letters = Array.from(this.#text);
    if (end < letters.length && letters.includes(" ")) end = letters.lastIndexOf(" ", end) + 1;
    return letters.slice(0, end).join("").trim();
  }
}
