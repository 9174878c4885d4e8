// The Transcribe view: take a file or the microphone, and make a transcript of it.

import { Socket, events, form } from "./api.js";
import { Menu, remembered } from "./choices.js";
import { download, onFile } from "./dom.js";
import { missingModel } from "./missing.js";
import { Recorder } from "./recorder.js";
import { load, save } from "./saved.js";
import { Transcript } from "./transcript.js";
import { TranscriptPane } from "./transcript-pane.js";
import { clock, languageName, secondsSince } from "./units.js";
import { View, stopped } from "./view.js";

const TRY_AGAIN = "Press Transcribe again, or choose another file.";

const view = new View("transcribe");
const { parts } = view;
const pane = new TranscriptPane(parts);
const modelMenu = new Menu(parts.model, "recogniser");
const languageMenu = new Menu(parts.language, "language");

let models = [];
let recording; // the last one that was given, whatever became of it

remembered(parts.speakers, "speakers");
parts.model.addEventListener("change", showChoices);
parts.dictate.addEventListener("click", dictate);
parts.again.addEventListener("click", () => transcribe(recording));
parts.saveRecording.addEventListener("click", () => download(recording, recording.name));
onFile(parts.file, parts.drop, transcribe);

view.onModels((offered, missing) => {
  models = offered;
  modelMenu.offerModels(models);
  parts.addSpeakers.hidden = !missing.speakers;
  parts.speakersCommand.replaceChildren(...(missing.speakers ? missingModel(missing.speakers) : []));
  showChoices();
});

function showChoices() {
  const { languages = [], diarizes } = models.find(({ id }) => id === parts.model.value) ?? {};
  const options = languages.map((tag) => new Option(languageName(tag), tag));
  languageMenu.offer([new Option("Detect", ""), ...options.sort((a, b) => a.text.localeCompare(b.text))], 3);
  parts.speakers.closest("label").hidden = !diarizes;
}

function choices() {
  const speakers = parts.speakers.closest("label").hidden ? "off" : parts.speakers.value;
  return { model: parts.model.value, language: parts.language.value, speakers };
}

function hold(file) {
  recording = file;
  parts.recordingName.textContent = file.name;
  parts.recording.hidden = false;
}

function transcribe(file) {
  hold(file);
  const transcript = new Transcript({ name: file.name, recording: file });
  const asked = choices();
  const began = performance.now();
  const work = async (signal) => {
    view.say("Sending the recording…");
    parts.progress.removeAttribute("value");
    parts.progress.hidden = false;
    const body = await form(asked, file);
    for await (const event of events("playground/transcribe", { body, signal })) {
      pane.follow(transcript, event);
      // Reading runs minutes ahead of the words, but speakers' words all come at the end.
      showProgress(asked.speakers === "off" ? transcript.reached : transcript.read, transcript.seconds);
    }
    return `Transcribed ${clock(transcript.read)} in ${secondsSince(began)}.`;
  };
  return view.run((signal) => conclude(transcript, work(signal), signal), TRY_AGAIN);
}

/** Some files do not say how long they are, and then `total` is zero. */
function showProgress(done, total) {
  if (total) Object.assign(parts.progress, { max: total, value: done });
  view.say(`Transcribing… ${clock(done)}${total ? ` of ${clock(total)}` : ""}`);
}

/** Wait for the work's last words, and mark the transcript by how it ended. */
async function conclude(transcript, work, signal) {
  try {
    const summary = await work;
    transcript.incomplete = "";
    view.say([transcript.segments.length ? summary : "No speech was found.", ...transcript.notices].join(" "));
  } catch (error) {
    transcript.incomplete = signal.aborted ? "you stopped it" : "it was cut off";
    if (error.status === 400) error.advice = "Choose another file."; // sending it again would not help
    throw error;
  } finally {
    parts.progress.hidden = true;
    pane.finish(transcript);
  }
}

/** The recording goes on if the server fails, so that it can be sent again. */
async function dictate() {
  const transcript = new Transcript({ name: "Dictation" });
  let socket;
  await view.run(async (signal) => {
    const recorder = new Recorder(view, signal);
    let failure;
    view.say("Opening the microphone…");
    await recorder.record("Dictating", (samples) => {
      if (!socket) {
        const query = { rate: recorder.rate, choices: JSON.stringify({ ...choices(), speakers: "off" }) };
        socket = new Socket("playground/dictate", query, (event) => pane.follow(transcript, event));
        socket.ended.catch((error) => (failure = error));
      }
      socket.send(samples);
      if (failure) view.complain({ message: failure.message }, "You are still being recorded, and can send it later.");
      else view.say("Listening. Press Stop when you have finished.");
    });
    if (socket) keepDictation(transcript, recorder, signal.reason);
    else signal.throwIfAborted();
  });
  if (!socket) return;
  socket.send({ type: "end" });
  const work = async (signal) => {
    view.say("Finishing…");
    await Promise.race([socket.ended, stopped(signal)]).finally(() => socket.close());
    return `Dictated ${clock(transcript.seconds)}.`;
  };
  await view.run((signal) => conclude(transcript, work(signal), signal), TRY_AGAIN);
}

function keepDictation(transcript, recorder, ending) {
  const file = recorder.file("Dictation");
  Object.assign(transcript, { name: file.name, recording: file, seconds: recorder.seconds });
  if (ending.name !== "AbortError") transcript.notices.push(ending.message);
  hold(file);
  save("dictation", file);
}

Promise.all([load("dictation"), pane.restore()]).then(([dictation, shown]) => {
  const files = [dictation, shown?.recording].filter(Boolean);
  const isNewer = dictation && dictation.lastModified > (shown?.began ?? 0);
  if (!recording && files.length) hold(isNewer ? dictation : files.at(-1));
});
