// The API key, which lasts as long as the browser's tab.

import { problem } from "./status.js";

const FOREIGN = /[^!-~]/u; // which no key has, and which a header may not hold
const WRAPPING = /^[\s\p{Cf}\p{Pi}\p{Pf}„‚]+|[\s\p{Cf}\p{Pi}\p{Pf}]+$/gu;

export function getKey() {
  const key = sessionStorage.getItem("key") ?? "";
  return FOREIGN.test(key) ? "" : key;
}

/** Takes it as it was pasted: from a document, it often comes in curly quotes. */
export function setKey(pasted) {
  const key = pasted.replace(WRAPPING, "");
  const [foreign] = key.match(FOREIGN) ?? [];
  if (foreign) {
    const name = /[\s\p{Cf}]/u.test(foreign) ? "a space" : `the character ${foreign}`;
    throw problem(`This has ${name} in it, which no key has.`, "Copy the key again from the server's own file.");
  }
  sessionStorage.setItem("key", key);
}
