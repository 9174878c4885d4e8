// Text to be spoken, from a file as editors save them.

import { problem } from "./status.js";

const MOST_CHARACTERS = 100_000; // some two hours of speech, which the page holds in memory
const BYTE_ORDERS = { "255,254": "utf-16le", "254,255": "utf-16be" };

function tooLong() {
  const message = `The page speaks up to ${MOST_CHARACTERS.toLocaleString("en")} characters at a time.`;
  return problem(message, "For a whole book, run: corestage speak -i FILE -o book.m4b");
}

export function checkLength(text) {
  if (text.length > MOST_CHARACTERS) throw tooLong();
}

export async function readTextFile(file) {
  const notText = problem(`The file ${file.name} is not UTF-8 text.`, "Save it as plain text in UTF-8, and open that.");
  const most = 4 * MOST_CHARACTERS;
  let text;
  try {
    const bytes = new Uint8Array(await file.slice(0, most).arrayBuffer());
    const decoder = new TextDecoder(BYTE_ORDERS[bytes.subarray(0, 2).join()] ?? "utf-8", { fatal: true });
    text = decoder.decode(bytes, { stream: file.size > most }).replaceAll("\r\n", "\n");
  } catch {
    throw notText;
  }
  if (text.includes("\0")) throw notText;
  if (!text.trim()) throw problem(`The file ${file.name} is empty.`, "Open another.");
  if (file.size > most) throw tooLong();
  checkLength(text);
  return text;
}
