import { events } from "./api.js";
import { Panel, unless } from "./panel.js";
import { Player, openSound, samplesOf } from "./sound.js";

const RATE = 24000;
const BAR = 480; // samples for each bar of the waveform

const panel = new Panel("speak");

export function offerSpeech(able, voices) {
  panel.fields.voice.replaceChildren(...voices.map(({ id }) => new Option(id)));
  panel.offer(able, "speech model");
}

panel.onSubmit(async (signal) => {
  const { input, voice, speed } = panel.fields;
  const asked = { input: input.value, voice: voice.value, speed: speed.valueAsNumber };
  const body = { ...asked, response_format: "pcm", stream_format: "sse" };
  const player = new Player(openSound(signal, RATE));
  const began = performance.now();
  const peaks = [];
  let first, seconds = 0;
  panel.say("Speaking…");
  for await (const { audio } of events("v1/audio/speech", body, signal)) {
    if (!audio) continue;
    const samples = samplesOf(audio);
    first ??= Math.round(performance.now() - began);
    seconds += samples.length / RATE;
    player.play(samples, RATE);
    for (let i = 0; i < samples.length; i += BAR) peaks.push(Math.max(...samples.subarray(i, i + BAR)));
    draw(peaks);
  }
  const took = (performance.now() - began) / 1000;
  panel.say(`First audio after ${first} ms. ${seconds.toFixed(1)} s of speech made in ${took.toFixed(1)} s.`);
  await unless(signal, player.finished);
});

function draw(peaks) {
  const canvas = panel.find("canvas");
  const pen = canvas.getContext("2d");
  const step = canvas.width / Math.max(peaks.length, 150);
  const loudest = peaks.reduce((a, b) => Math.max(a, b), 0.1);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.fillStyle = getComputedStyle(canvas).color;
  peaks.forEach((peak, i) => {
    const height = Math.max(2, (canvas.height * peak) / loudest);
    pen.fillRect(i * step, (canvas.height - height) / 2, 0.6 * step, height);
  });
}
