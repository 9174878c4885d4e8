// The Chat view: a conversation in writing.

import { events } from "./api.js";
import { Menu } from "./choices.js";
import { element, following } from "./dom.js";
import { load, save } from "./saved.js";
import { copy } from "./status.js";
import { secondsSince } from "./units.js";
import { View } from "./view.js";

const view = new View("chat");
const { log, message, model, again, copyChat, clear, status } = view.parts;
const menu = new Menu(model, "chat model");

let messages = []; // each has a role and content. A reply may have thoughts, and say why it is incomplete

view.onModels((models) => menu.offerModels(models));
again.addEventListener("click", answer);
copyChat.addEventListener("click", () => copy(messages.map(asText).join("\n\n"), status));

view.onSubmit(() => {
  if (!message.value.trim()) return;
  messages.push({ role: "user", content: message.value });
  message.value = "";
  changed();
  answer();
});

message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  message.form.requestSubmit();
});

clear.addEventListener("click", () => {
  if (!confirm("Start a new chat, and remove this one?")) return;
  messages = [];
  changed();
  view.say("");
  message.focus();
});

/** Reply to the last question. An earlier attempt at it stays until this one has words. */
function answer() {
  const asked = messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1);
  const body = { model: model.value, stream: true, messages: alternating(asked) };
  const reply = { role: "assistant", content: "", thoughts: "", incomplete: "the page was closed" };
  const isLast = ({ choices }) => choices[0].finish_reason;
  const work = async (signal) => {
    const began = performance.now();
    view.say("Answering…");
    try {
      for await (const { choices } of events("v1/chat/completions", { body, signal }, isLast)) {
        const [{ delta, finish_reason }] = choices;
        reply.content += delta.content ?? "";
        reply.thoughts += delta.reasoning_content ?? "";
        if (finish_reason) reply.incomplete = finish_reason === "length" ? "it reached its length limit" : "";
        if (reply.content || reply.thoughts) showGrowing(asked, reply);
      }
      view.say(reply.content ? `Answered in ${secondsSince(began)}.` : "The model gave no answer.");
    } catch (error) {
      reply.incomplete = signal.aborted ? "you stopped it" : "it was cut off";
      throw error;
    } finally {
      changed();
    }
  };
  view.run(work, "Press Try again, or start a new chat.");
}

/** A question that got no answer joins the next, since chat templates want the roles to take turns. */
function alternating(history) {
  const merged = [];
  for (const { role, content } of history.filter(({ content }) => content)) {
    if (merged.at(-1)?.role === role) merged.at(-1).content += `\n\n${content}`;
    else merged.push({ role, content });
  }
  return merged;
}

function showGrowing(asked, reply) {
  const replaced = messages.length > asked.length ? log.lastChild : undefined;
  messages = [...asked, reply];
  following(log, () => {
    replaced?.remove();
    log.append(bubble({ ...reply, incomplete: "" }, !reply.content));
  });
  save("chat", messages);
}

function changed() {
  show();
  save("chat", messages);
}

function show() {
  const last = messages.at(-1);
  log.replaceChildren(...messages.map((one) => bubble(one)));
  log.scrollTop = log.scrollHeight;
  again.hidden = !(last?.role === "user" || last?.incomplete);
  copyChat.hidden = clear.hidden = !last;
}

function bubble({ role, content, thoughts, incomplete }, isThinking = false) {
  return element(
    "div",
    { className: role === "user" ? "question" : "reply", dir: "auto" },
    thoughts ? element("details", { open: isThinking }, element("summary", {}, "Thoughts"), thoughts.trim()) : "",
    content.trim(),
    incomplete ? element("small", { className: "warning" }, `Incomplete: ${incomplete}.`) : "",
  );
}

function asText({ role, content, incomplete }) {
  return `${role === "user" ? "You" : "Assistant"}: ${content.trim()}${incomplete ? " [Incomplete]" : ""}`;
}

load("chat").then((saved = []) => {
  if (messages.length) return;
  messages = saved;
  show();
});
