// The Speak view.

import { events, form } from "./api.js";
import { remembered } from "./choices.js";
import { download, onFile } from "./dom.js";
import { samplesOf, samplesOfWav } from "./pcm.js";
import { Player } from "./player.js";
import { Reading } from "./reading.js";
import { load, save } from "./saved.js";
import { problem, sentence } from "./status.js";
import { checkLength, readTextFile } from "./text-file.js";
import { RATE, Track } from "./track.js";
import { secondsSince } from "./units.js";
import { View } from "./view.js";
import { Voices } from "./voices.js";
import { Words } from "./words.js";

const view = new View("speak");
const { parts } = view;
const player = new Player(parts.player, (time) => words.light(time));
const words = new Words(parts.reading, (time) => player.play(time));
export const voices = new Voices(view);

let context; // made at the first need, since a browser allows no sound before a click
let shown; // the speech that the player has
let untouched = parts.text.value; // the text, as long as the user has not changed it

remembered(parts.speed, "speed");
view.onModels((models) => voices.offer(models));
view.onSubmit(() => view.run(speak));
parts.text.addEventListener("input", () => save("text", parts.text.value));
parts.download.addEventListener("click", () => download(shown.track.wav(), fileName(shown)));

onFile(parts.file, parts.text, async (file) => {
  try {
    const text = await readTextFile(file);
    const hasOwnText = parts.text.value.trim() && parts.text.value !== untouched;
    if (hasOwnText && !confirm(`Replace your text with ${file.name}?`)) return;
    parts.text.value = text;
    save("text", (untouched = parts.text.value));
    view.say(`Opened ${file.name}.`);
  } catch (error) {
    view.complain(error);
  }
});

async function speak(signal) {
  const text = parts.text.value;
  checkLength(text);
  const { reference, ...voice } = voices.choice();
  const speech = { text, track: newTrack(), reading: new Reading(text), incomplete: "it is still being made" };
  const began = performance.now();
  const notes = [];
  context.resume();
  view.say("Speaking…");
  try {
    const body = await form({ text, speed: parts.speed.valueAsNumber, ...voice }, reference);
    for await (const event of events("playground/speak", { body, signal })) {
      if (event.type === "timings") speech.reading.time(event.words);
      if (event.type === "notice") notes.push(sentence(event.text));
      if (event.reason === "length") throw problem("The model reached its length limit.", "Try shorter sentences.");
      if (event.type !== "audio") continue;
      speech.track.append(samplesOf(event.pcm));
      speech.reading.reached = event.span.start;
      if (speech === shown) continue;
      notes.unshift(`First audio after ${Math.round(performance.now() - began)} ms.`);
      show(speech);
      player.play();
    }
    speech.incomplete = "";
    view.say([`${speech.track.duration.toFixed(1)} s of speech made in ${secondsSince(began)}.`, ...notes].join(" "));
  } catch (error) {
    speech.incomplete = signal.aborted ? "you stopped it" : "it was cut off";
    if (signal.aborted && speech === shown) player.pause();
    throw error;
  } finally {
    if (speech === shown) keep(speech);
  }
}

function newTrack() {
  context ??= new AudioContext({ sampleRate: RATE });
  return new Track(context);
}

function show(speech) {
  shown = speech;
  parts.reading.replaceChildren(speech.reading.root);
  parts.reading.scrollTop = 0;
  parts.result.hidden = false;
  parts.incomplete.hidden = true;
  player.load(speech.track, () => speech.track.levels);
}

function keep(speech) {
  const { text, track, reading, incomplete } = speech;
  markEnd(speech);
  save("speech", { text, incomplete, words: reading.words, reached: reading.reached, file: track.wav() });
}

function markEnd({ track, reading, incomplete }) {
  track.finish();
  if (incomplete) reading.cutAt(track.duration);
  parts.incomplete.hidden = !incomplete;
  parts.incomplete.textContent = `Incomplete: ${incomplete}. The text that is struck out may not be in it.`;
}

function fileName({ text, incomplete }) {
  const opening = text.slice(0, 60).match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["Speech"];
  return `${opening.slice(0, 5).join(" ")}${incomplete ? " (incomplete)" : ""}.wav`;
}

async function restore() {
  const [text, speech] = await Promise.all([load("text"), load("speech")]);
  if (text !== undefined && parts.text.value === untouched) parts.text.value = text;
  if (!speech) return;
  const [track, reading] = [newTrack(), new Reading(speech.text)];
  track.append(await samplesOfWav(speech.file));
  reading.time(speech.words);
  reading.reached = speech.reached;
  if (shown) return;
  show({ ...speech, track, reading });
  markEnd(shown);
}

restore();
