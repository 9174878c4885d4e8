import { events } from "./api.js";
import { Panel, unless } from "./panel.js";
import { openMicrophone } from "./sound.js";

const panel = new Panel("transcribe");
const { file, record } = panel.fields;
const drop = panel.find(".drop");
let recorder;

export const offerTranscription = (able) => panel.offer(able, "recognition model");

async function transcribe(recording, signal) {
  const body = new FormData();
  body.set("file", recording);
  body.set("stream", "true");
  const words = panel.find(".result");
  const began = performance.now();
  words.replaceChildren();
  panel.say("Transcribing…");
  for await (const { delta, text, warnings = [] } of events("v1/audio/transcriptions", body, signal)) {
    const took = `Transcribed in ${((performance.now() - began) / 1000).toFixed(1)} s.`;
    if (delta) words.append(delta);
    else panel.say([text ? took : "No speech was found.", ...warnings].join(" "));
  }
}

function take([chosen]) {
  if (chosen) panel.run((signal) => transcribe(chosen, signal));
}

file.addEventListener("change", () => {
  take(file.files);
  file.value = ""; // so that the same file can be chosen again
});
drop.addEventListener("dragleave", () => drop.classList.remove("over"));
drop.addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.classList.add("over");
});
drop.addEventListener("drop", (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  take(event.dataTransfer.files);
});

record.addEventListener("click", () => {
  if (recorder?.state === "recording") return recorder.stop();
  panel.run(async (signal) => {
    const microphone = await openMicrophone(signal);
    recorder = new MediaRecorder(microphone);
    const recorded = new Promise((resolve) => (recorder.ondataavailable = resolve));
    recorder.start();
    record.textContent = "Finish";
    panel.say("Recording…");
    const { data } = await unless(signal, recorded).finally(() => (record.textContent = "Record"));
    microphone.getTracks().forEach((track) => track.stop());
    await transcribe(data, signal);
  });
});
