// Keep a reply's own sound from being taken for the user's voice.
//
// The browser cancels most echo, but not with every loudspeaker. So the start of each reply measures
// how loud it comes back, and while a reply plays, only sound well above that is let through.

// All in blocks of 20 ms.
const REACH = 40; // for which a sound may still come back
const PROBE = 35; // of a reply's start, whose echo is measured
const LISTEN = 60; // in which that echo has come
const HOLD = 15; // for which the gate stays open after the user was last heard

const AUDIBLE = 0.02; // of full scale
const MARGIN = 2.5;

export class EchoGate {
  #recent = new Array(REACH).fill(0);
  #coupling = Infinity; // the microphone's level for each unit of the loudspeaker's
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
    this.#measure(heard, played);
    const isVoice = heard > Math.max(AUDIBLE, MARGIN * this.#coupling * loudest);
    this.#holds = isVoice ? HOLD : this.#holds - 1;
    return this.interruptible && this.#holds > 0;
  }

  #measure(heard, played) {
    const probe = (this.#probe ??= { age: 0, heard: 0, played: 0 });
    probe.age += 1;
    probe.heard = Math.max(probe.heard, heard);
    if (probe.age <= PROBE) probe.played = Math.max(probe.played, played);
    if (probe.age === LISTEN) this.#coupling = probe.heard / probe.played;
  }
}
