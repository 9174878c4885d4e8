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
  const conversation = new Conversation(new Player(context), (command) => send(JSON.stringify(command)));
  const { typed, hush } = panel.fields;
  hush.onclick = () => conversation.hush();
  typed.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    if (typed.value.trim()) conversation.type(typed.value);
    typed.value = "";
  };
  signal.addEventListener("abort", () => {
    line.close();
    typed.disabled = hush.disabled = true;
  });
  log.replaceChildren();
  line.onopen = () => {
    panel.say("Listening…");
    typed.disabled = hush.disabled = false;
  };
  const ended = new Promise((_, reject) => {
    line.onclose = () => reject(new Error("The connection was lost."));
    line.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "error") reject(new Error(event.error.message));
      else conversation.follow(event);
    };
  });
  await unless(signal, Promise.all([capture(context, microphone, send), ended]));
});

class Conversation {
  #turns = new Map();
  #playing = 0; // the turn whose audio is wanted

  constructor(player, send) {
    Object.assign(this, { player, send });
  }

  hush() {
    this.#silence();
    this.send({ type: "cancel" });
  }

  type(content) {
    this.hush();
    log.append(element("p", "question", content));
    this.send({ type: "chat_message", role: "user", content });
    this.send({ type: "respond" });
  }

  follow(event) {
    if (event.type === "notice") return panel.say(event.text);
    if (event.type === "speech_started" && !event.reply_goes_on) this.#silence();
    if (event.type === "reply_started") {
      this.#playing = event.turn;
      this.player.restartCount();
    }
    if (event.type === "audio" && event.turn === this.#playing) this.player.play(samplesOf(event.pcm), event.rate);
    this.#show(event);
  }

  #silence() {
    this.send({ type: "played", turn: this.#playing, seconds: this.player.flush() });
    this.#playing = 0;
  }

  #show(event) {
    if (!this.#turns.has(event.turn)) {
      this.#turns.set(event.turn, [element("p", "question"), element("p", "reply"), element("small", "")]);
      log.append(...this.#turns.get(event.turn));
    }
    const [question, reply, note] = this.#turns.get(event.turn);
    if (event.type === "segment") question.textContent = event.text;
    if (event.type === "text") reply.append(event.text);
    if (event.type === "turn_report") {
      const times = event.stages.map(({ stage, seconds }) => `${stage} ${Math.round(1000 * seconds)} ms`);
      reply.textContent = event.reply + (event.interrupted && event.reply ? " —" : "");
      note.textContent = event.error || times.join(" · ");
    }
    log.scrollTop = log.scrollHeight;
  }
}
