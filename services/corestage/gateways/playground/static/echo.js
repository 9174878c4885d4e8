// Keep a reply's own sound from being taken for the user's voice.
//
// The browser cancels most echo, but not with every loudspeaker. So while a reply plays, this keeps
// measuring how loud it comes back, and lets through only sound that is well above that.

// All in blocks of 20 ms.
const REACH = 40; // for which a sound may still come back
const PROBE = 60; // that one measurement takes
const PLAYED = 35; // at a probe's start, whose echo is sure to have come by its end
const HOLD = 15; // for which the gate stays open after the user was last heard

const AUDIBLE = 0.02; // of full scale
const MARGIN = 2.5;

export class EchoGate {
  #recent = new Array(REACH).fill(0);
  #couplings = []; // the last two measurements of the microphone's level over the loudspeaker's
  #probe;
  #holds = 0;
  /** When this is false, nothing is let through during a reply. */
  interruptible = true;

  /** Whether a block may be sent, from its peak in the microphone and in the loudspeaker. */
  passes(heard, played) {
    this.#recent.shift();
    this.#recent.push(played);
    const loudest = Math.max(...this.#recent);
    if (loudest < AUDIBLE) {
      this.#probe = undefined;
      this.#holds = 0;
      return true;
    }
    const echo = this.#couplings.length ? Math.max(...this.#couplings) * loudest : Infinity;
    this.#holds = heard > Math.max(AUDIBLE, MARGIN * echo) ? HOLD : this.#holds - 1;
    this.#measure(heard, loudest);
    return this.interruptible && this.#holds > 0;
  }

  /** A probe that the user spoke in is dropped, but never a reply's first: the volume may have been raised. */
  #measure(heard, loudest) {
    const probe = (this.#probe ??= { age: 0, heard: 0, played: 0, first: true });
    probe.age += 1;
    probe.heard = Math.max(probe.heard, heard);
    probe.hasVoice ||= this.#holds > 0;
    if (probe.age <= PLAYED) probe.played = Math.max(probe.played, loudest);
    if (probe.age < PROBE) return;
    if (probe.first || !probe.hasVoice) this.#couplings = [probe.heard / probe.played, ...this.#couplings.slice(0, 1)];
    this.#probe = { age: 0, heard: 0, played: 0 };
  }
}
