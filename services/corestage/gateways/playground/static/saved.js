// Keep each view's last result in the browser, so that a reload does not lose it.

import { partsOf } from "./dom.js";
import { complain, problem } from "./status.js";

const { forget, status } = partsOf(document.querySelector("footer"));
const unwritten = new Map();
let writing = false;

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("corestage");
  opening.onupgradeneeded = () => opening.result.createObjectStore("work");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

export async function load(name) {
  const request = await transact("readonly", (store) => store.get(name)).catch(warn);
  return request?.result;
}

/** Returns at once. Of the values that come during a write, only the last is written. */
export async function save(name, value) {
  unwritten.set(name, value);
  if (writing) return;
  writing = true;
  for (const [name, value] of unwritten) {
    unwritten.delete(name);
    await transact("readwrite", (store) => store.put(value, name)).catch(warn);
  }
  writing = false;
}

export const isSaving = () => writing;

forget.addEventListener("click", async () => {
  if (!confirm("Remove the texts, recordings and results that this browser keeps?")) return;
  await transact("readwrite", (store) => store.clear()).then(() => location.reload(), warn);
});

async function transact(mode, ask) {
  const transaction = (await database).transaction("work", mode);
  const request = ask(transaction.objectStore("work"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request);
    transaction.onabort = () => reject(transaction.error);
  });
}

function warn() {
  complain(status, problem("The browser could not store your work.", "Download it before you leave the page."));
}
