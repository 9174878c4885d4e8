// One segment of a transcript: its time, its speaker, and words that can be corrected in place.

import { button, element, icon } from "./dom.js";
import { clock } from "./units.js";
import { timedWord } from "./words.js";

/** `speaker` is an element, or empty. `correct(text)` changes the segment. */
export function segmentRow(segment, { speaker, playFrom, correct }) {
  const time = clock(segment.start);
  const play = button({ className: "time", ariaLabel: `Play from ${time}` }, () => playFrom(segment.start), time);
  const pencil = button({ className: "plain", ariaLabel: `Correct the text at ${time}` }, edit, icon("edit"));
  const text = element("p", { dir: "auto", lang: segment.language, ondblclick: edit }, ...wordsOf(segment));

  function edit() {
    const field = element("textarea", { value: segment.text, dir: "auto", ariaLabel: `Text at ${time}` });
    field.onblur = () => {
      field.onblur = null;
      correct(field.value);
      text.replaceChildren(...wordsOf(segment));
      field.replaceWith(text);
    };
    field.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation(); // or Escape would also stop the transcription
      if (event.key === "Escape") field.value = segment.text;
      pencil.focus();
    };
    text.replaceWith(field);
    field.focus();
  }

  return element("div", { className: "segment" }, play, element("div", {}, speaker, text), pencil);
}

/** Without times for its words, the whole segment is one. */
function wordsOf(segment) {
  if (!segment.text) return [element("i", {}, "Removed")];
  const nodes = [];
  let at = 0;
  for (const word of segment.words) {
    const spelling = word.text.trim();
    const found = segment.text.indexOf(spelling, at);
    if (found < 0) continue;
    nodes.push(segment.text.slice(at, found), timedWord(spelling, word));
    at = found + spelling.length;
  }
  return nodes.length ? [...nodes, segment.text.slice(at)] : [timedWord(segment.text, segment)];
}
