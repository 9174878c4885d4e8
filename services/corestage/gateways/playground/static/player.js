// The controls for a recording or for speech: play, pause and seek, over a picture of the sound.

import { icon, partsOf } from "./dom.js";
import { clock } from "./units.js";

const BAR = 4; // pixels
const STEPS = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5 }; // seconds

const players = [];

/** Before a microphone is opened, or another player starts. */
export function pausePlayers() {
  for (const player of players) player.pause();
}

export class Player {
  #media;
  #levels;
  #listening;
  #drawing;
  #frame;

  /** `onTime(seconds)` follows the sound. */
  constructor(root, onTime) {
    root.append(document.getElementById("player").content.cloneNode(true));
    Object.assign(this, { root, onTime, parts: partsOf(root) });
    players.push(this);
    const { toggle, seek } = this.parts;
    new ResizeObserver(() => this.draw()).observe(seek);
    toggle.addEventListener("click", () => (this.#media.paused ? this.play() : this.pause()));
    seek.addEventListener("input", () => (this.#media.currentTime = seek.valueAsNumber));
    seek.addEventListener("keydown", (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      this.#media.currentTime += STEPS[event.key];
    });
  }

  /** `media` is an audio element, a `Track` or nothing. `levels()` gives heights from start to end. */
  load(media, levels) {
    this.pause();
    this.#listening?.abort();
    this.#media = media;
    this.#levels = levels;
    this.root.hidden = !media;
    if (!media) return;
    const { signal } = (this.#listening = new AbortController());
    for (const event of ["play", "pause"]) media.addEventListener(event, () => this.#showState(), { signal });
    media.addEventListener("timeupdate", () => this.#showTime(), { signal });
    media.addEventListener("durationchange", () => this.draw(), { signal });
    this.#showState();
    this.draw();
  }

  play(from) {
    if (!this.#media) return;
    pausePlayers();
    if (from !== undefined) this.#media.currentTime = from;
    this.#media.play().catch(() => {}); // it was paused at once, or its owner is told by an error event
  }

  pause() {
    this.#media?.pause();
  }

  /** Zero while it is unknown. */
  get duration() {
    return Number.isFinite(this.#media?.duration) ? this.#media.duration : 0;
  }

  /** At the next frame, so that a burst of changes costs one picture. */
  draw() {
    cancelAnimationFrame(this.#drawing);
    this.#drawing = requestAnimationFrame(() => this.#drawNow());
  }

  #drawNow() {
    if (!this.#media) return;
    const levels = this.#levels();
    const count = Math.floor(this.parts.seek.clientWidth / BAR);
    const heights = Array.from({ length: count }, (_, bar) => {
      const from = Math.floor((bar * levels.length) / count);
      const stretch = levels.slice(from, Math.max(from + 1, ((bar + 1) * levels.length) / count));
      return stretch.reduce((sum, level) => sum + level, 0) / (stretch.length || 1);
    });
    const scale = 17 / Math.max(0.3, ...heights);
    const bars = heights.map((height, bar) => `M${BAR * (bar + 0.5)} ${20 - scale * height}v${2 * scale * height}`);
    for (const path of this.root.querySelectorAll("path")) path.setAttribute("d", bars.join(""));
    this.#showTime();
  }

  #showState() {
    const { paused } = this.#media;
    this.parts.toggle.ariaLabel = paused ? "Play" : "Pause";
    this.parts.toggle.replaceChildren(icon(paused ? "play" : "pause"));
    this.#showTime();
  }

  #showTime() {
    if (!this.#media) return;
    const { currentTime, paused } = this.#media;
    const { seek, time } = this.parts;
    const length = Math.max(this.duration, currentTime);
    seek.max = length;
    seek.value = currentTime;
    seek.ariaValueText = `${clock(currentTime)} of ${clock(length)}`;
    time.textContent = `${clock(currentTime)} / ${clock(length)}`;
    this.root.style.setProperty("--played", `${(100 * currentTime) / (length || 1)}%`);
    this.onTime(currentTime);
    cancelAnimationFrame(this.#frame);
    if (!paused) this.#frame = requestAnimationFrame(() => this.#showTime());
  }
}
