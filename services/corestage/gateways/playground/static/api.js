// The server's routes. Paths are relative, so that a proxy may serve the page under a prefix.

export const key = {
  get: () => sessionStorage.getItem("key") ?? "",
  set: (value) => sessionStorage.setItem("key", value),
};

/** A GET, or with a body a POST. A refusal throws, with the server's message and status. */
export async function call(path, body, signal) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal });
  if (reply.ok) return reply;
  throw Object.assign(new Error((await reply.json()).error.message), { status: reply.status });
}

export const get = async (path) => (await call(path)).json();

/** The events of a streamed reply. */
export async function* events(path, body, signal) {
  const reply = await call(path, body, signal);
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", piece; !(piece = await reader.read()).done; ) {
    const whole = (unread + piece.value).split("\n\n");
    unread = whole.pop();
    for (const event of whole.map((line) => JSON.parse(line.slice("data: ".length)))) {
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

/** A browser cannot give a WebSocket headers, so the key travels as a subprotocol. */
export function socket(path) {
  const url = new URL(path, location.href.replace(/^http/, "ws"));
  const hex = [...new TextEncoder().encode(key.get())].map((b) => b.toString(16).padStart(2, "0"));
  return new WebSocket(url, ["corestage", `key.${hex.join("")}`]);
}
