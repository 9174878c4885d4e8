// Give a corrected segment's words their times, so that clicks and subtitles stay true.

const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}";
const WORD = new RegExp(`[${UNSPACED}]\\p{P}*|[^\\s${UNSPACED}]+`, "gu");

/** Words that are still there keep their times. New ones share the time between those. */
export function retimed(segment, text) {
  if (!segment.words.length) return [];
  const old = segment.words.flatMap((word) => sharing(word.text.match(WORD) ?? [], word, word));
  const texts = text.match(WORD) ?? [];
  const fresh = { confidence: 1, speaker: segment.speaker };
  const words = [];
  const kept = matches(old.map((word) => bare(word.text)), texts.map(bare));
  let nextOld = 0;
  for (const [inOld, inNew] of [...kept, [old.length, texts.length]]) {
    const replaced = old.slice(nextOld, inOld);
    const start = replaced[0]?.start ?? words.at(-1)?.end ?? segment.start;
    const end = replaced.at(-1)?.end ?? old[inOld]?.start ?? segment.end;
    words.push(...sharing(texts.slice(words.length, inNew), { start, end: Math.max(start, end) }, fresh));
    if (inOld < old.length) words.push({ ...old[inOld], text: texts[inNew] });
    nextOld = inOld + 1;
  }
  return words;
}

const bare = (word) => word.toLowerCase().replace(/\p{P}/gu, "");

/** Words that divide a stretch of time evenly. */
function sharing(texts, { start, end }, fields) {
  const at = (index) => start + ((end - start) * index) / texts.length;
  return texts.map((text, index) => ({ ...fields, text, start: at(index), end: at(index + 1) }));
}

/** The pairs of places that make up the longest common subsequence. */
function* matches(a, b) {
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) yield [i++, j++];
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
}
