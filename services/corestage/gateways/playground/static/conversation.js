// One spoken conversation: play its replies, and keep its turns in the log.

import { element, following } from "./dom.js";
import { samplesOf } from "./pcm.js";
import { Turn } from "./turn.js";

export class Conversation {
  #turns = new Map();
  #playing = 0; // the turn whose audio is wanted
  #divided = false;

  constructor(log, loudspeaker, socket) {
    Object.assign(this, { log, loudspeaker, socket });
  }

  hush() {
    this.#silence();
    this.socket.send({ type: "cancel" });
  }

  type(content) {
    this.hush();
    this.#append(element("p", { className: "question", dir: "auto" }, content));
    this.socket.send({ type: "chat_message", role: "user", content });
    this.socket.send({ type: "respond" });
  }

  follow(event) {
    if (event.type === "speech_started" && !event.reply_goes_on) this.#silence();
    if (event.type === "reply_started") {
      this.#playing = event.turn;
      this.loudspeaker.restartCount();
    }
    if (!this.#turns.has(event.turn)) {
      this.#turns.set(event.turn, new Turn());
      this.#append(...this.#turns.get(event.turn).elements);
    }
    const turn = this.#turns.get(event.turn);
    if (event.type === "audio" && event.turn === this.#playing) {
      const samples = samplesOf(event.pcm);
      turn.addSound(event.span, samples.length / event.rate);
      this.loudspeaker.play(samples, event.rate);
    }
    following(this.log, () => turn.show(event));
  }

  /** No more reports will come, so the page itself marks what was not heard. */
  end() {
    this.#silence();
    following(this.log, () => this.#turns.forEach((turn) => turn.cutOff()));
  }

  #silence() {
    const seconds = this.loudspeaker.flush();
    if (!this.#playing) return;
    this.#turns.get(this.#playing).played = seconds;
    this.socket.send({ type: "played", turn: this.#playing, seconds });
    this.#playing = 0;
  }

  /** Earlier conversations stay above this one. */
  #append(...elements) {
    if (!this.#divided && this.log.hasChildNodes()) elements.unshift(element("h2", {}, "New conversation"));
    this.#divided = true;
    following(this.log, () => this.log.append(...elements));
  }
}
