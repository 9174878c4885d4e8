// Call the server. Paths are relative, so that a proxy may serve the page under a prefix.

import { getKey } from "./key.js";
import { problem } from "./status.js";

const START_IT = "Check that corestage serve is running, and try again.";
const ADVICE = { 429: "Try again in a moment.", 500: "Try again. The server's log has the details." };

const noAnswer = () => problem("The server does not answer.", START_IT);
const cutOff = () => problem("The connection to the server was lost.", START_IT);

/** A GET, or with a body a POST. Whatever goes wrong is thrown as a `problem`. */
export async function call(path, { body, signal } = {}) {
  const key = getKey();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body?.constructor === Object) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const method = body === undefined ? "GET" : "POST";
  const reply = await fetch(path, { method, headers, body, signal }).catch(() => Promise.reject(noAnswer()));
  if (reply.ok && !reply.headers.get("Content-Type")?.includes("html")) return reply;
  const { error } = await reply.json().catch(() => ({}));
  if (!error?.message) throw proxysRefusal(reply.status);
  const { status } = reply;
  if (status !== 401) throw problem(error.message, ADVICE[status], { status });
  throw problem("The server needs its API key.", "Enter it at the top of the page.", { status, key });
}

export const json = async (path, how) => (await call(path, how)).json().catch(() => Promise.reject(cutOff()));

export const blob = async (path, how) => (await call(path, how)).blob().catch(() => Promise.reject(cutOff()));

/** The body that the playground's own routes take. */
export async function form(choices, file) {
  const body = new FormData();
  body.set("choices", JSON.stringify(choices));
  if (!file) return body;
  // Or a folder, or a file that has been moved, would look like a server that is down.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw problem(`The file ${file.name} cannot be read.`, "Choose it again, if it is still there.");
  });
  body.set("file", file);
  return body;
}

/** The events of a streamed reply, up to the first that `isLast`. One that stops sooner throws. */
export async function* events(path, how, isLast = ({ type }) => type === "done") {
  const reader = (await call(path, how)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  while (true) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw cutOff();
    const lines = (unread + value).split("\n\n");
    unread = lines.pop();
    for (const line of lines) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw problem(event.error.message);
      yield event;
      if (isLast(event)) return;
    }
  }
}

/** A WebSocket that may be sent to at once. `ended` settles as `events` would end. */
export class Socket {
  #socket;
  #unsent = [];

  constructor(path, query, onEvent) {
    const url = new URL(`${path}?${new URLSearchParams(query)}`, location.href.replace(/^http/, "ws"));
    // A browser cannot give a WebSocket headers, so the key travels as a subprotocol.
    const hex = [...getKey()].map((letter) => letter.charCodeAt(0).toString(16));
    this.#socket = new WebSocket(url, ["corestage", `key.${hex.join("")}`]);
    this.ended = new Promise((resolve, reject) => {
      this.#socket.onclose = () => {
        const advice = "Check that the server is running, and that any proxy before it passes WebSockets.";
        reject(problem("A live connection could not be opened.", advice));
      };
      this.#socket.onopen = () => {
        this.#socket.onclose = () => reject(cutOff());
        for (const data of this.#unsent.splice(0)) this.#socket.send(data);
      };
      this.#socket.onmessage = ({ data }) => {
        const event = JSON.parse(data);
        if (event.type === "error") reject(problem(event.error.message));
        else if (event.type === "done") resolve();
        else onEvent(event);
      };
    });
    this.ended.catch(() => {}); // it also fails once its owner has closed it and left
  }

  /** Samples, or else an object. */
  send(message) {
    const data = ArrayBuffer.isView(message) ? message : JSON.stringify(message);
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#unsent.push(data);
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(data);
  }

  close() {
    this.#socket.close();
  }
}

/** Every error of the server's own is JSON, so any other page came from something before it. */
function proxysRefusal(status) {
  const message = `A proxy answered in the server's place (HTTP ${status}).`;
  if (status === 413) return problem(message, "Send something smaller, or raise the proxy's limit on uploads.");
  if (status >= 500) return problem(message, START_IT);
  return problem(message, "Reload the page to sign in again, or check the proxy's settings.");
}
