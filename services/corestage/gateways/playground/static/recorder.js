// Record the microphone to a file, which is whole however the recording ends.

import { Microphone } from "./microphone.js";
import { wav } from "./pcm.js";
import { stopped } from "./view.js";

export class Recorder {
  #blocks = [];
  #length = 0;

  constructor(view, signal) {
    this.microphone = new Microphone(view, signal);
    this.rate = this.microphone.context.sampleRate;
  }

  get seconds() {
    return this.#length / this.rate;
  }

  /** Until the view is stopped. `take(samples)` is called as they come. */
  async record(purpose, take) {
    await this.microphone.listen(purpose, ({ samples }) => {
      this.#blocks.push(samples);
      this.#length += samples.length;
      take(samples);
    });
    await stopped(this.microphone.signal).catch(() => {});
  }

  /** Named for when it was made, as in "Dictation 2026-05-04 09.30.wav". */
  file(kind) {
    const when = new Date().toLocaleString("sv").slice(0, 16).replace(":", "."); // Swedish dates are ISO's
    return new File([wav(this.#blocks, this.rate)], `${kind} ${when}.wav`, { type: "audio/wav" });
  }
}
