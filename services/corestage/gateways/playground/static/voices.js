// The choice of a voice: a model's own, a stored one, or one cloned from a recording.

import { Menu } from "./choices.js";
import { download, element, onFile } from "./dom.js";
import { Recorder } from "./recorder.js";
import { load, save } from "./saved.js";
import { complain, problem, say } from "./status.js";
import { clock, languageName } from "./units.js";

const LONGEST_SAMPLE = 30; // seconds that are recorded

export class Voices {
  #voices = new Map(); // by their options' values
  #reference;

  constructor(view) {
    const { parts } = (this.view = view);
    this.menu = new Menu(parts.voice, "voice");
    this.speakers = new Menu(parts.speaker, "speaker");
    parts.voice.addEventListener("change", () => this.#showDetails());
    parts.sample.addEventListener("click", () => view.run((signal) => this.#record(signal)));
    parts.saveSample.addEventListener("click", () => download(this.#reference, this.#reference.name));
    onFile(parts.reference, parts.cloning, (file) => this.#keep(file));
    load("reference").then((file) => file && this.#show(file));
  }

  /** Its `model` and `name`, with any `speakers`. */
  get chosen() {
    return this.#voices.get(this.view.parts.voice.value);
  }

  offer(models) {
    this.#voices.clear();
    const groups = models.map((model) => element("optgroup", { label: model.id }, ...this.#optionsOf(model)));
    this.menu.offer(groups, 1);
    this.#showDetails();
  }

  /** As the server takes it, with any `reference` recording. */
  choice() {
    const { speaker, referenceText } = this.view.parts;
    const { model, name: voice, cloned } = this.chosen ?? {};
    if (!cloned) return { model, voice, speaker: speaker.value };
    if (!this.#reference) throw problem("There is no recording to clone.", "Choose one, or record yourself.");
    return { model, reference: this.#reference, reference_text: referenceText.value.trim() };
  }

  #optionsOf({ id, voices, clones }) {
    const option = (label, voice) => {
      const value = JSON.stringify([id, voice.name]);
      this.#voices.set(value, { model: id, ...voice });
      return new Option(label, value);
    };
    const label = ({ name, language }) => (language ? `${name} · ${languageName(language)}` : name);
    const options = voices.map((voice) => option(label(voice), voice));
    if (clones) options.push(option("Clone from a recording…", { name: "", cloned: true }));
    return options.length ? options : [option(id, { name: "" })];
  }

  #showDetails() {
    const { speakers = [], cloned } = this.chosen ?? {};
    this.speakers.offer(speakers.map((name) => new Option(name)));
    this.view.parts.cloning.hidden = !cloned;
  }

  async #record(signal) {
    const { view } = this;
    try {
      const recorder = new Recorder(view, signal);
      view.say("");
      await recorder.record("Recording", () => {
        say(view.parts.referenceStatus, `Say a sentence or two, then press Stop. ${clock(recorder.seconds)}`);
        if (recorder.seconds >= LONGEST_SAMPLE) view.stop();
      });
      if (recorder.seconds) this.#keep(recorder.file("Voice"));
    } catch (error) {
      if (!signal.aborted) complain(view.parts.referenceStatus, error);
    }
  }

  #keep(file) {
    this.view.parts.referenceText.value = ""; // they were another recording's words
    this.#show(file);
    save("reference", file);
  }

  #show(file) {
    this.#reference = file;
    this.view.parts.saveSample.hidden = false;
    say(this.view.parts.referenceStatus, `Cloning from ${file.name}.`);
  }
}
