// Runs on the browser's audio thread: gathers the microphone's samples into blocks of 20 ms.
// Its second input is what the page plays, whose peak in the same 20 ms goes with each block.

class Capture extends AudioWorkletProcessor {
  samples = new Int16Array(Math.round(sampleRate / 50));
  filled = 0;
  played = 0;

  process([[microphone = []], [loudspeaker = []]]) {
    for (let at = 0; at < microphone.length; at++) {
      this.samples[this.filled++] = Math.max(-1, Math.min(1, microphone[at])) * 32767;
      this.played = Math.max(this.played, Math.abs(loudspeaker[at] ?? 0));
      if (this.filled === this.samples.length) {
        this.port.postMessage({ samples: this.samples, played: this.played });
        this.filled = this.played = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
