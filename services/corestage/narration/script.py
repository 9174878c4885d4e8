"""A book as one text, marked up as the server reads it, and cut into passages."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import regex

from corestage.narration.book import Block, Book, Kind, literal
from corestage.narration.numerals import heading_numerals, value
from corestage.text.preparation import Preparer, utterances
from corestage_stages import InvalidRequest, Request, Span

# In characters. A short text has shorter passages, so that there are enough to batch.
_ENOUGH = 250
_FEWEST_PASSAGES = 16
_SCENE_BREAK = "* * *\n\n"
_UNSPOKEN_ELEMENT = regex.compile(r"<(/?)(think|thinking|script|style)\b", regex.IGNORECASE)
# Where a sentence reads the same without the one before it. In German, "5. Mai" goes on.
_CLEAN_START = regex.compile(r"""(?<!\d\.\s*)[\p{L}\p{Pi}"'¿¡「]|(?<=\n\n)""")


@dataclass(frozen=True)
class Passage:
    """A few sentences, which make one request."""

    text: str
    start: int
    """In the script."""
    pause: float
    """Seconds of silence before it."""
    chapter: str
    """The title of the chapter that it opens."""


class Script:
    def __init__(self, book: Book) -> None:
        self.title, self.author = book.title, book.author
        self._chapters: list[tuple[int, str]] = []
        # For each stretch that comes from the book: where it starts here, and its span there.
        self._starts: list[int] = []
        self._sources: list[Span] = []
        numerals, pieces, length = heading_numerals(book.blocks), [], 0
        for block in book.blocks:
            if block.chapter:
                self._chapters.append((length, block.chapter))
            for piece, source in _marked_up(block, numerals.get(block)):
                if source is not None:
                    self._starts.append(length)
                    self._sources.append(Span(source, source + len(piece)))
                pieces.append(piece)
                length += len(piece)
        self.text = _without_unclosed("".join(pieces))

    def in_book(self, span: Span, passage: Passage) -> Span:
        """Where in the book a span of the passage lies."""
        start, end = passage.start + span.start, passage.start + span.end
        last = max(0, bisect_right(self._starts, end - 1) - 1)
        first = max(0, bisect_right(self._starts, start) - 1)
        if first < last and self._place(first, start) == self._sources[first].end:
            first += 1  # it starts with marks of ours
        return Span(self._place(first, start), self._place(last, end))

    def passages(self, options: Mapping[str, str]) -> list[Passage]:
        """With the pauses between them that the server would make in the whole text."""
        preparer = Preparer(Request(options={**options, "read_numbers": "false"}), "en")
        enough = min(_ENOUGH, len(self.text) // _FEWEST_PASSAGES)
        chapters = self._chapters[::-1]
        cuts: list[tuple[int, float, str]] = []
        for utterance in utterances([self.text], preparer):
            if not utterance.spoken.text:
                continue
            at, title = utterance.span.start, ""
            while chapters and chapters[-1][0] < utterance.spoken.ends[0]:
                title = chapters.pop()[1]
            pause = 0 if utterance.pause.written else utterance.pause.seconds
            if not cuts:
                cuts.append((0, 0, title or (self.title if chapters else "")))
                continue
            # Paragraphs are preferred, so that an edit to the book moves few of the cuts.
            is_long = at - cuts[-1][0] >= (enough / 2 if pause else enough)
            if title or (is_long and _CLEAN_START.match(self.text, at)):
                cuts.append((at, pause, title))
        if not cuts:
            raise InvalidRequest("there is nothing to say: the text has no words")
        ends = [*(cut[0] for cut in cuts[1:]), len(self.text)]
        return [
            Passage(self.text[start:end], start, pause, title)
            for (start, pause, title), end in zip(cuts, ends, strict=True)
        ]

    def _place(self, stretch: int, at: int) -> int:
        source = self._sources[stretch]
        return min(source.start + max(0, at - self._starts[stretch]), source.end)


def _marked_up(block: Block, numeral: regex.Match[str] | None) -> Iterator[tuple[str, int | None]]:
    """Its pieces, each with its place in the book unless it is a mark of ours."""
    if block.kind is Kind.SCENE_BREAK or (block.chapter and block.kind is Kind.PARAGRAPH):
        yield _SCENE_BREAK, None
    text, start = block.text, block.start
    if block.kind is Kind.HEADING:
        text = regex.sub(r"\s", " ", text)
        yield "# ", None
    if numeral:
        yield text[: numeral.start()], start
        yield f'<sub alias="{value(numeral[0])}">', None
        yield numeral[0], start + numeral.start()
        yield "</sub>", None
        text, start = text[numeral.end() :], start + numeral.end()
    if text:
        yield text, start
    if block.text:
        yield "\n\n", None


def _without_unclosed(text: str) -> str:
    """A stray `<style>` would silence the rest of the book."""
    closed_until = {m[2].lower(): m.start() for m in _UNSPOKEN_ELEMENT.finditer(text) if m[1]}
    return _UNSPOKEN_ELEMENT.sub(
        lambda tag: (
            tag[0] if tag.start() <= closed_until.get(tag[2].lower(), -1) else literal(tag[0])
        ),
        text,
    )
