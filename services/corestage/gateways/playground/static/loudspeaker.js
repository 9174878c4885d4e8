// Play chunks of sound end to end, as they come.

const HEAD_START = 0.03; // seconds, for the browser to schedule a chunk in

export class Loudspeaker {
  #sources = new Set();
  #given = 0;
  #runsDry = 0;

  /** `onPlayed` is called after each chunk that is played to its end. */
  constructor(context, onPlayed = () => {}) {
    Object.assign(this, { context, onPlayed });
    this.output = new GainNode(context);
    this.output.connect(context.destination);
  }

  /** The seconds that are still to be played. */
  get ahead() {
    return Math.max(0, this.#runsDry - this.context.currentTime);
  }

  /** The seconds that have been played since the count began. */
  get heard() {
    return Math.max(0, this.#given - this.ahead);
  }

  get silent() {
    return this.#sources.size === 0;
  }

  play(samples, sampleRate) {
    if (!samples.length) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(this.context, { buffer });
    const start = this.ahead ? this.#runsDry : this.context.currentTime + HEAD_START;
    source.connect(this.output);
    source.start(start);
    source.onended = () => this.#sources.delete(source) && this.onPlayed();
    this.#sources.add(source);
    this.#runsDry = start + buffer.duration;
    this.#given += buffer.duration;
  }

  /** What is still to be played does not count as `heard`. */
  restartCount() {
    this.#given = 0;
  }

  /** Falls silent, and gives the seconds that were heard. */
  flush() {
    const { heard } = this;
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
    this.#given = this.#runsDry = 0;
    return heard;
  }
}
