"""From the caller's text, as it arrives, to what a speech model is given."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from corestage.text import phonemes
from corestage.text.characters import composed
from corestage.text.lexicon import Lexicon, pronunciations
from corestage.text.markup import strip_markup, tidied
from corestage.text.pauses import Pacing, Pause
from corestage.text.reading import readings
from corestage.text.sentences import SentenceSplitter
from corestage.text.tags import Break, TagReader
from corestage.text.traced import Traced
from corestage_stages import Request, Span, Text

BLOCK = 500  # characters that are prepared at a time


@dataclass(frozen=True)
class Utterance:
    """A sentence, or the part of one that lies beside a pause."""

    spoken: Traced
    """Empty where the source has no words."""
    span: Span
    pause: Pause = field(default_factory=Pause)
    """Comes before it."""
    unfinished: bool = False
    """A pause cut it off from the rest of its sentence."""


class Preparer:
    """The utterances' spans cover the source in order, and its pieces make no difference."""

    def __init__(
        self,
        request: Request,
        language: str,
        lexicons: Iterable[Lexicon] = (),
        takes_phonemes: bool = True,
    ) -> None:
        self._language, self._takes_phonemes = language, takes_phonemes
        self._lexicons = [lexicon for lexicon in lexicons if lexicon.entries]
        if not takes_phonemes and any(lexicon.has_phonemes for lexicon in self._lexicons):
            raise phonemes.refusal("the lexicon")
        self._numbers = request.flag("read_numbers", default=True)
        self._tags, self._pacing = TagReader(language), Pacing(request)
        self._splitter = SentenceSplitter(language, request.flag("first_clause", default=False))
        self._held = Traced()  # what the splitter has yet to give back
        self._received = self._covered = 0  # of the source

    def feed(self, piece: Text) -> Iterator[Utterance]:
        self._received += len(piece.text)
        for part in self._tags.feed(piece.text, piece.flush):
            if isinstance(part, Break):
                yield from self._split(Traced(), flush=True, paused=part.seconds is not None)
                if part.seconds is not None:
                    self._pacing.add(part.seconds)
            else:
                yield from self._split(part)
        if piece.flush:
            yield from self._split(Traced(), flush=True)

    def finish(self) -> Iterator[Utterance]:
        """The last has no words, and any pause that the text ends with."""
        yield from self.feed(Text("", flush=True))
        yield Utterance(Traced(), Span(self._covered, self._received), self._pacing.at_end())

    def _split(
        self, more: Traced, flush: bool = False, paused: bool = False
    ) -> Iterator[Utterance]:
        held, start = Traced.joined([self._held, more]), 0
        for sentence in self._splitter.feed(Text(more.text, flush)):
            written = held[start : start + len(sentence.text)]
            start += len(sentence.text)
            span = Span(self._covered, written.ends[-1])
            self._covered = span.end
            spoken = self._spoken(written)
            pause = self._pacing.before(written.text, has_words=bool(spoken.text))
            unfinished = paused and spoken.text[-1:] not in ".!?…。！？"
            yield Utterance(spoken, span, pause, unfinished)
        self._held = held[start:]

    def _spoken(self, sentence: Traced) -> Traced:
        sentence = strip_markup(composed(sentence), self._pacing.at_line_start)
        if self._lexicons:
            sentence = sentence.edited(pronunciations(sentence.text, self._lexicons))
        if self._numbers:
            found = readings(sentence.text, self._language)
            sentence = tidied(sentence.edited((r.start, r.end, r.words) for r in found))
        if phonemes.has_phonemes(sentence.text):
            if not self._takes_phonemes:
                raise phonemes.refusal("the text")
            return phonemes.bracketed(sentence, self._language)
        return sentence if any(map(str.isalnum, sentence.text)) else Traced()


def blocks(piece: Text) -> Iterator[Text]:
    """A long text in pieces that are each prepared in a moment."""
    for start in range(0, len(piece.text) or 1, BLOCK):
        end = start + BLOCK
        yield Text(piece.text[start:end], piece.flush and end >= len(piece.text))


def utterances(pieces: Iterable[str], preparer: Preparer) -> Iterator[Utterance]:
    for piece in pieces:
        for block in blocks(Text(piece)):
            yield from preparer.feed(block)
    yield from preparer.finish()


def spoken_lines(pieces: Iterable[str], language: str, options: Mapping[str, str]) -> Iterator[str]:
    """What would be said, a sentence at a time."""
    lexicon = Lexicon.parse(options.get("lexicon", ""))
    parts = []
    for utterance in utterances(pieces, Preparer(Request(options=options), language, [lexicon])):
        if utterance.spoken.text:
            parts.append(utterance.spoken.text)
        if parts and not utterance.unfinished and utterance.spoken.text:
            yield " ".join(parts)
            parts = []
    if parts:
        yield " ".join(parts)


def spoken_sentences(text: str, language: str) -> list[str]:
    return list(spoken_lines([text], language, {}))
