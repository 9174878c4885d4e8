// The microphone. While it is live, every tab shows it with its level, and can end it.

import { partsOf } from "./dom.js";
import { peak } from "./pcm.js";
import { pausePlayers } from "./player.js";
import { problem } from "./status.js";
import { stopped } from "./view.js";

const REFUSALS = {
  NotAllowedError: ["The page may not use the microphone.", "Allow it beside the address, and try again."],
  NotFoundError: ["No microphone was found.", "Connect one, and try again."],
  NotReadableError: ["The microphone could not be started.", "Close any other program that uses it, and try again."],
};
const QUIETEST = 60; // decibels below full scale at which the meter is empty

const { microphone: notice, purpose: purposeLine, level, end } = partsOf(document.querySelector("header"));
const title = document.title;
let owner; // the view that it is open for

end.addEventListener("click", () => {
  owner.stop();
  document.querySelector("[role=tab][aria-selected=true]").focus();
});

export class Microphone {
  /** It is live from `listen` until the signal fires. It takes over from any other, whose view is stopped. */
  constructor(view, signal) {
    if (!isSecureContext) {
      throw problem("Browsers allow no microphone at this address.", "Open the page on localhost, or over HTTPS.");
    }
    owner?.stop();
    owner = view;
    pausePlayers();
    Object.assign(this, { view, signal, context: new AudioContext() });
    signal.addEventListener("abort", () => {
      this.context.close();
      owner = undefined;
      notice.hidden = true;
      document.title = title;
    });
  }

  /** Calls `take({samples, heard, played})` for each 20 ms, with its peaks here and in `playback`. */
  async listen(purpose, take, playback) {
    const { context, signal } = this;
    const module = context.audioWorklet.addModule(new URL("capture.js", import.meta.url)).catch(() => {
      throw problem("The page's recorder could not be loaded.", "Check that the server is running, and try again.");
    });
    await Promise.race([module, stopped(signal)]);
    const stream = await Promise.race([this.#open(), stopped(signal)]);
    const capture = new AudioWorkletNode(context, "capture", { numberOfInputs: 2, numberOfOutputs: 0 });
    capture.port.onmessage = ({ data }) => {
      if (signal.aborted) return;
      const heard = peak(data.samples);
      level.value = Math.max(0.9 * level.value, 1 + (20 * Math.log10(heard)) / QUIETEST);
      take({ ...data, heard });
    };
    context.createMediaStreamSource(stream).connect(capture, 0, 0);
    playback?.connect(capture, 0, 1);
    purposeLine.textContent = purpose;
    notice.hidden = false;
    document.title = `● ${purpose} · ${title}`;
  }

  async #open() {
    const audio = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
    const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw problem(...(REFUSALS[error.name] ?? REFUSALS.NotReadableError));
    });
    const [track] = stream.getAudioTracks();
    track.onended = () => this.view.stop(problem("The microphone was disconnected.", "Connect it, and start again."));
    stopped(this.signal).catch(() => track.stop());
    return stream;
  }
}
