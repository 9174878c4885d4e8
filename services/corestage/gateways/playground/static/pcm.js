// Sound as the server sends and takes it: mono 16-bit samples.

const HEADER_BYTES = 44;

export function samplesOf(base64) {
  return new Int16Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
}

/** The largest sample's size, from 0 to 1. */
export const peak = (samples) => samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0) / 32768;

export function wav(chunks, rate) {
  const data = new Blob(chunks);
  const words = (...numbers) => Uint32Array.from(numbers);
  const halves = (...numbers) => Uint16Array.from(numbers);
  const format = [words(16), halves(1, 1), words(rate, 2 * rate), halves(2, 16)]; // PCM, one channel
  const header = ["RIFF", words(HEADER_BYTES - 8 + data.size), "WAVEfmt ", ...format, "data", words(data.size)];
  return new Blob([...header, data], { type: "audio/wav" });
}

/** The samples of a file that `wav` made. */
export const samplesOfWav = async (file) => new Int16Array(await file.arrayBuffer(), HEADER_BYTES);
