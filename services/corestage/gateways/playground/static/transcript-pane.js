// Show a transcript, play its recording, and hand it over as a file.

import { blob } from "./api.js";
import { download, element, following } from "./dom.js";
import { Player } from "./player.js";
import { load, save } from "./saved.js";
import { segmentRow } from "./segment-row.js";
import { complain, copy, problem, say } from "./status.js";
import { Transcript } from "./transcript.js";
import { Words } from "./words.js";

const COLOURS = 6; // that results.css has for speakers
const LARGEST_SAVED = 200e6; // bytes of a recording that the browser keeps a copy of
const SLICES = 480; // of the recording, for the player's picture of where it has speech

export class TranscriptPane {
  #shown;
  #previous;
  #growing; // the transcript that is still being made
  #audio;
  #guess = element("p", { className: "guess", dir: "auto", ariaHidden: true });

  constructor(parts) {
    this.parts = parts;
    this.player = new Player(parts.player, (time) => words.light(time));
    const words = new Words(parts.segments, (time) => this.player.play(time));
    parts.copy.addEventListener("click", () => copy(this.#shown.text(), parts.resultStatus));
    parts.previous.addEventListener("click", () => this.#replaceWith(this.#previous));
    for (const control of parts.formats.querySelectorAll("[data-format]")) {
      control.addEventListener("click", () => this.#download(control.dataset.format));
    }
  }

  /** Gives the transcript that was saved, if it is shown. */
  async restore() {
    const [fields, recording] = await Promise.all([load("transcript"), load("transcript's recording")]);
    if (!fields || this.#shown) return undefined;
    this.#show(new Transcript({ ...fields, recording }));
    return this.#shown;
  }

  /** Takes an event of a transcript that is being made. The old one stays until this has words. */
  follow(transcript, event) {
    this.#growing = transcript;
    if (event.type === "segment" && event.text && transcript !== this.#shown) this.#replaceWith(transcript);
    const added = transcript.take(event);
    if (transcript !== this.#shown || event.type !== "segment") return;
    const addWords = () => {
      if (added) this.#guess.before(this.#row(transcript.segments.length - 1));
      const stable = event.partial ? event.stable : "";
      this.#guess.replaceChildren(stable, element("span", {}, event.partial ? event.text.slice(stable.length) : ""));
    };
    if (transcript.recording) addWords();
    else following(this.parts.segments, addWords); // as it is dictated
    if (added) this.#changed();
  }

  finish(transcript) {
    this.#growing = undefined;
    if (transcript !== this.#shown) return;
    this.#guess.replaceChildren();
    if (!transcript.segments.length && this.#previous) {
      this.#shown = undefined; // its guesses came to nothing
      this.#replaceWith(this.#previous);
      return;
    }
    if (!this.#audio) {
      // A dictation has its recording only now.
      this.#loadRecording();
      this.#saveRecording();
    }
    this.#changed();
  }

  #replaceWith(transcript) {
    this.parts.segments.querySelector("textarea")?.blur(); // which keeps the correction
    this.#previous = this.#shown;
    this.#show(transcript);
    this.#saveRecording();
    this.#changed();
  }

  #show(transcript) {
    const { result, previous, segments, names, resultStatus } = this.parts;
    this.#shown = transcript;
    result.hidden = false;
    previous.hidden = !this.#previous;
    say(resultStatus, "");
    names.replaceChildren();
    segments.replaceChildren(this.#guess);
    for (const index of transcript.segments.keys()) this.#guess.before(this.#row(index));
    this.#loadRecording();
    this.#describe();
  }

  #changed() {
    this.#describe();
    save("transcript", { ...this.#shown, recording: undefined });
  }

  #describe() {
    const { title, incomplete, names } = this.parts;
    const transcript = this.#shown;
    title.textContent = transcript.name;
    incomplete.textContent = [transcript !== this.#growing && transcript.warning, ...transcript.notices]
      .filter(Boolean)
      .join(" ");
    incomplete.hidden = !incomplete.textContent;
    const unlisted = [...transcript.names.keys()].slice(names.childElementCount);
    names.append(...unlisted.map((speaker) => this.#nameField(speaker)));
    this.player.draw();
  }

  #row(index) {
    const transcript = this.#shown;
    const segment = transcript.segments[index];
    const startsTurn = segment.speaker && segment.speaker !== transcript.segments[index - 1]?.speaker;
    const correct = (text) => {
      transcript.correct(segment, text);
      this.#changed();
    };
    const speaker = startsTurn ? this.#label(segment.speaker, transcript.nameOf(segment.speaker)) : "";
    return segmentRow(segment, { speaker, correct, playFrom: (time) => this.player.play(time) });
  }

  #nameField(speaker) {
    const transcript = this.#shown;
    const field = element("input", { value: transcript.names.get(speaker), placeholder: "Name", maxLength: 64 });
    field.addEventListener("input", () => {
      transcript.names.set(speaker, field.value);
      for (const label of this.parts.segments.querySelectorAll("[data-speaker]")) {
        if (label.dataset.speaker === speaker) label.textContent = transcript.nameOf(speaker);
      }
      this.#changed();
    });
    return element("label", {}, this.#label(speaker, `Speaker ${speaker}`), field);
  }

  #label(speaker, text) {
    const number = [...this.#shown.names.keys()].indexOf(speaker);
    const label = element("b", { className: `speaker colour-${number % COLOURS}` }, text);
    label.dataset.speaker = speaker;
    return label;
  }

  #saveRecording() {
    const { recording } = this.#shown;
    save("transcript's recording", recording?.size <= LARGEST_SAVED ? recording : undefined);
  }

  #loadRecording() {
    const { recording } = this.#shown;
    if (this.#audio) URL.revokeObjectURL(this.#audio.src);
    const audio = (this.#audio = recording && new Audio(URL.createObjectURL(recording)));
    audio?.addEventListener("error", () => {
      if (audio !== this.#audio) return;
      this.player.load(undefined);
      const error = problem("This browser cannot play the recording.", "To listen here, convert it to MP3.");
      complain(this.parts.resultStatus, error);
    });
    this.player.load(audio, () => this.#speechLevels());
  }

  #speechLevels() {
    const levels = new Array(SLICES).fill(0);
    const slice = (time) => Math.round((SLICES * time) / (this.player.duration || this.#shown.reached));
    for (const { start, end } of this.#shown.segments) levels.fill(0.12, slice(start), slice(end));
    return levels;
  }

  /** Text needs no server. The rest come from the writers that `corestage transcribe` uses. */
  async #download(format) {
    const transcript = this.#shown;
    const name = transcript.fileName(format);
    const path = `playground/export?${new URLSearchParams({ format, file: transcript.name })}`;
    const body = new Blob(transcript.finalSegments().map((segment) => `${JSON.stringify(segment)}\n`));
    try {
      download(new Blob([format === "txt" ? transcript.text() : await blob(path, { body })]), name);
      say(this.parts.resultStatus, `Downloaded ${name}.`);
    } catch (error) {
      complain(this.parts.resultStatus, error);
    }
  }
}
