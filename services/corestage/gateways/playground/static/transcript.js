// A transcript as data: its segments, its speakers' names, and whether it is whole.

import { retimed } from "./corrections.js";
import { sentence } from "./status.js";
import { clock } from "./units.js";

export class Transcript {
  name = "";
  recording;
  began = Date.now();
  segments = [];
  /** What the user calls each of the server's speakers. */
  names = new Map();
  notices = [];
  /** The recording's length, or zero while it is unknown; and how much of it the server has read. */
  seconds = 0;
  read = 0;
  /** Why it is not whole. It starts so, since a reload may end the work at any moment. */
  incomplete = "the page was closed";

  constructor(fields) {
    Object.assign(this, fields);
  }

  /** The time up to which there are words. */
  get reached() {
    return this.segments.at(-1)?.end ?? 0;
  }

  /** Takes an event of the server's, and says whether it added a segment. */
  take({ type, ...event }) {
    if (type === "progress") Object.assign(this, { read: event.done, seconds: event.total });
    if (type === "notice") this.notices.push(sentence(event.text));
    const added = type === "segment" && !event.partial && Boolean(event.text);
    if (added) this.segments.push(event);
    if (added && event.speaker && !this.names.has(event.speaker)) this.names.set(event.speaker, "");
    return added;
  }

  nameOf(speaker) {
    return this.names.get(speaker)?.trim() || speaker;
  }

  correct(segment, typed) {
    const text = typed.trim().replace(/\s+/g, " ");
    if (text !== segment.text) Object.assign(segment, { words: retimed(segment, text), text });
  }

  get warning() {
    const total = this.seconds ? ` of ${clock(this.seconds)}` : "";
    return this.incomplete && `Incomplete: ${this.incomplete} at ${clock(this.reached)}${total}.`;
  }

  /** With corrections and names, as the server's writers take them. */
  finalSegments() {
    const named = (part) => ({ ...part, speaker: this.nameOf(part.speaker) });
    return this.segments.filter(({ text }) => text).map((one) => ({ ...named(one), words: one.words.map(named) }));
  }

  text() {
    const lines = this.finalSegments().map(({ speaker, text }) => (speaker ? `${speaker}: ${text}` : text));
    return [...lines, ...(this.incomplete ? [`[${this.warning}]`] : [])].join("\n") + "\n";
  }

  fileName(suffix) {
    return `${this.name.replace(/(?<=.)\.\w+$/, "")}${this.incomplete ? " (incomplete)" : ""}.${suffix}`;
  }
}
