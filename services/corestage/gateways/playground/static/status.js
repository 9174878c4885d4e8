// The line under a control that says how its work went.

export function say(line, text) {
  show(line, text, false);
}

/** `advice` says what to do, where the error does not know better. */
export function complain(line, error, advice = "") {
  show(line, `${sentence(error.message)} ${error.advice ?? advice}`.trim(), true);
}

/** An error that is fit to show: what happened, and then what to do. */
export function problem(message, advice, more = {}) {
  return Object.assign(new Error(message), { advice }, more);
}

/** The server's messages have no capital and no full stop. */
export function sentence(text) {
  const capitalised = text.replace(/^\p{Ll}(?=\p{Ll}*\s)/u, (letter) => letter.toUpperCase());
  return /[.?!]$/.test(text) ? capitalised : `${capitalised}.`;
}

export async function copy(text, line) {
  try {
    await navigator.clipboard.writeText(text);
    say(line, "Copied.");
  } catch {
    complain(line, problem("The browser did not allow copying.", "Select the text, and copy it yourself."));
  }
}

function show(line, text, failed) {
  line.classList.toggle("failed", failed);
  if (line.textContent !== text) line.textContent = text; // or a screen reader would repeat it
}
