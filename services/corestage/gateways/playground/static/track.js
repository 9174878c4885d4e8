// Speech that can be played and searched while it is still being made.

import { Loudspeaker } from "./loudspeaker.js";
import { peak, wav } from "./pcm.js";

export const RATE = 24000;
const BLOCK = RATE / 20; // samples
const AHEAD = 3; // seconds that the loudspeaker is given, which outlast a hidden tab's pauses

/** It has the members and the events of an audio element that the player needs. */
export class Track extends EventTarget {
  #blocks = []; // of at most a second
  #next = 0; // the first block that the loudspeaker has not been given
  #from = 0; // the time at which it began to play
  #length = 0; // in samples
  #growing = true;
  #loudspeaker;
  paused = true;
  /** The sound's level in each twentieth of a second. */
  levels = [];

  constructor(context) {
    super();
    this.#loudspeaker = new Loudspeaker(context, () => this.#feed());
  }

  get duration() {
    return this.#length / RATE;
  }

  get currentTime() {
    return this.#from + this.#loudspeaker.heard;
  }

  set currentTime(time) {
    this.#loudspeaker.flush();
    this.#from = Math.max(0, Math.min(time, this.duration));
    if (!this.paused) this.#begin();
    this.#tell("timeupdate");
  }

  append(samples) {
    for (let at = 0; at < samples.length; at += RATE) {
      this.#blocks.push({ start: this.#length + at, samples: samples.subarray(at, at + RATE) });
    }
    for (let at = 0; at < samples.length; at += BLOCK) {
      this.levels[Math.floor((this.#length + at) / BLOCK)] = peak(samples.subarray(at, at + BLOCK));
    }
    this.#length += samples.length;
    this.#feed();
    this.#tell("durationchange");
  }

  /** No more will be appended. */
  finish() {
    this.#growing = false;
    this.#feed();
  }

  async play() {
    if (!this.paused) return;
    if (!this.#growing && this.duration - this.#from < 0.01) this.#from = 0;
    this.paused = false;
    this.#loudspeaker.context.resume();
    this.#begin();
    this.#tell("play");
  }

  pause() {
    this.#from += this.#loudspeaker.flush();
    this.paused = true;
    this.#tell("pause");
  }

  wav() {
    return wav(this.#blocks.map(({ samples }) => samples), RATE);
  }

  #begin() {
    const first = Math.round(this.#from * RATE);
    this.#next = this.#blocks.findLastIndex(({ start }) => start <= first) + 1;
    const block = this.#blocks[this.#next - 1];
    if (block) this.#loudspeaker.play(block.samples.subarray(first - block.start), RATE);
    this.#feed();
  }

  #feed() {
    if (this.paused) return;
    while (this.#next < this.#blocks.length && this.#loudspeaker.ahead < AHEAD) {
      this.#loudspeaker.play(this.#blocks[this.#next++].samples, RATE);
    }
    if (this.#loudspeaker.silent && !this.#growing) this.pause();
  }

  #tell(event) {
    this.dispatchEvent(new Event(event));
  }
}
