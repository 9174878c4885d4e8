import { socket } from "./api.js";
import { Panel, element, unless } from "./panel.js";
import { Player, capture, openMicrophone, openSound, samplesOf } from "./sound.js";

const panel = new Panel("talk");
const log = panel.find(".turns");

export const offerTalk = (able) => panel.offer(able, "pipeline that listens, answers and speaks");

panel.onSubmit(async (signal) => {
  const context = openSound(signal);
  const microphone = await openMicrophone(signal);
  const line = socket(`playground/talk?rate=${context.sampleRate}`);
  const send = (data) => line.readyState === WebSocket.OPEN && line.send(data);
  const follow = follower(new Player(context), send);
  signal.addEventListener("abort", () => line.close());
  log.replaceChildren();
  line.onopen = () => panel.say("Listening…");
  const ended = new Promise((_, reject) => {
    line.onclose = () => reject(new Error("The connection was lost."));
    line.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "error") reject(new Error(event.error.message));
      else follow(event);
    };
  });
  await unless(signal, Promise.all([capture(context, microphone, send), ended]));
});

/** Gives what handles each event of one conversation. */
function follower(player, send) {
  const turns = new Map();
  let latest = 0;
  return (event) => {
    if (event.type === "speech_started") {
      send(JSON.stringify({ turn: latest, seconds: player.flush() }));
      const parts = [element("p", "question"), element("p", "reply"), element("small", "")];
      turns.set((latest = event.turn), parts);
      log.append(...parts);
    }
    const [question, reply, note] = turns.get(event.turn);
    if (event.type === "segment") question.textContent = event.text;
    if (event.type === "text") reply.append(event.text);
    if (event.type === "audio" && event.turn === latest) player.play(samplesOf(event.pcm), event.rate);
    if (event.type === "turn_report") {
      const times = event.stages.map(({ stage, seconds }) => `${stage} ${Math.round(1000 * seconds)} ms`);
      reply.textContent = event.reply + (event.interrupted && event.reply ? " —" : "");
      note.textContent = event.error || times.join(" · ");
    }
    log.scrollTop = log.scrollHeight;
  };
}
