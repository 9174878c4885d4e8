// The loudspeaker and the microphone.

const HEAD_START = 0.03; // seconds, for the browser to schedule a chunk in

/** An audio context that lasts until the signal fires. */
export function openSound(signal, sampleRate) {
  const context = new AudioContext({ sampleRate });
  signal.addEventListener("abort", () => context.close());
  return context;
}

export function samplesOf(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return Float32Array.from(new Int16Array(bytes.buffer), (value) => value / 32768);
}

/** Plays chunks end to end, as they come. */
export class Player {
  #sources = new Set();
  #given = 0;
  #runsDry = 0;
  finished = Promise.resolve();

  constructor(context) {
    this.context = context;
  }

  play(samples, sampleRate) {
    if (!samples.length) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.context, { buffer });
    source.connect(this.context.destination);
    const now = this.context.currentTime;
    const start = this.#runsDry > now ? this.#runsDry : now + HEAD_START;
    source.start(start);
    this.#runsDry = start + buffer.duration;
    this.#given += buffer.duration;
    this.#sources.add(source);
    this.finished = new Promise((resolve) => (source.onended = resolve));
    this.finished.then(() => this.#sources.delete(source));
  }

  /** What is still to be played does not count towards the next `flush`. */
  restartCount() {
    this.#given = 0;
  }

  /** Falls silent, and gives the seconds that were heard since it last did. */
  flush() {
    const heard = this.#given - Math.max(0, this.#runsDry - this.context.currentTime);
    this.#sources.forEach((source) => source.stop());
    this.#given = this.#runsDry = 0;
    return Math.max(0, heard);
  }
}

export async function openMicrophone(signal) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow a microphone only on localhost or HTTPS.");
  const audio = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  const close = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) close();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
  return stream;
}

/** Calls `send` with each 20 ms of a microphone, as 16-bit samples. */
export async function capture(context, stream, send) {
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const node = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
  node.port.onmessage = ({ data }) => send(data);
  context.createMediaStreamSource(stream).connect(node);
}
