// The Talk view: a spoken conversation.

import { Socket } from "./api.js";
import { remembered } from "./choices.js";
import { Conversation } from "./conversation.js";
import { EchoGate } from "./echo.js";
import { Loudspeaker } from "./loudspeaker.js";
import { Microphone } from "./microphone.js";
import { voices } from "./speak.js";
import { sentence } from "./status.js";
import { View, stopped } from "./view.js";

const view = new View("talk");
const { log, typed, hush, interruptible } = view.parts;

let model;
let conversation;

remembered(interruptible, "interruptible");
view.onModels(([first]) => (model = first));
view.onSubmit(() => view.run(talk, "Press Start talking to try again."));
hush.addEventListener("click", () => conversation?.hush());

typed.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (typed.value.trim()) conversation.type(typed.value);
  typed.value = "";
});

async function talk(signal) {
  const microphone = new Microphone(view, signal);
  const loudspeaker = new Loudspeaker(microphone.context);
  const gate = new EchoGate();
  let socket;
  const send = ({ samples, heard, played }) => {
    gate.interruptible = interruptible.checked;
    socket?.send(gate.passes(heard, played) ? samples : samples.fill(0));
  };
  view.say("Opening the microphone…");
  await microphone.listen("Talking", send, loudspeaker.output);
  socket = new Socket("playground/talk", { rate: microphone.context.sampleRate }, (event) => {
    if (event.type === "notice") view.say(sentence(event.text));
    else conversation.follow(event);
  });
  conversation = new Conversation(log, loudspeaker, socket);
  const voice = voices.chosen?.name;
  if (model?.voices.some(({ name }) => name === voice)) socket.send({ type: "update", voice });
  view.say("Listening.");
  typed.disabled = false;
  try {
    await Promise.race([socket.ended, stopped(signal)]);
  } finally {
    conversation.end();
    socket.close();
    typed.disabled = true;
  }
}
