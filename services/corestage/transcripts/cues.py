"""Regroup a transcript's words into subtitles that can be read in the time that they show."""

from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import regex
from rich.cells import cell_len, chop_cells

from corestage_stages import Segment

LONGEST = 7.0  # seconds
WIDTH = 42  # columns in each of two lines; a Chinese or Japanese character takes two
_SHORTEST = 1.0  # seconds, where the next cue leaves the time
_PAUSE = 0.8  # seconds of silence that no cue spans
_LONGEST_SEGMENT = 60.0  # seconds within which another speaker's cue may still fall
_LONGEST_PHRASE = 200  # words held back while a sentence runs on
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*$")
_ABBREVIATION = regex.compile(r"(\p{Lu}\p{Ll}?|Mrs|Prof|\w\.\w)\.")
_SMALL_WORD = regex.compile(r"\p{Cased}{1,3}")  # mostly articles and prepositions
_CLOSING_MARKS = regex.compile(r"[^\s\w\p{Ps}\p{Pi}]+")
_CLAUSE_END = regex.compile(r"[\p{Terminal_Punctuation}\p{Pd}][\p{Pe}\p{Pf}\"']*$")


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str = ""


@dataclass(frozen=True)
class _Piece:
    """A word, with the space before it if it has one."""

    text: str
    start: float
    end: float
    speaker: str

    @property
    def ends_sentence(self) -> bool:
        word = self.text.strip()
        return bool(_SENTENCE_END.search(word)) and not _ABBREVIATION.fullmatch(word)


def label(speaker: str) -> str:
    """What stands before a speaker's words: their name, on one line."""
    name = " ".join(speaker.split())
    return f"{name}: " if name else ""


def cues(segments: Iterable[Segment]) -> Iterator[Cue]:
    """In order, and overlapping only where two people speak at once."""
    pieces = (piece for s in segments if not s.partial for piece in _pieces(s))
    held, spoken_until = None, 0.0
    for cue in _by_start(cue for phrase in _phrases(pieces) for cue in _split(phrase)):
        if held and cue.speaker != held.speaker and cue.start < spoken_until:
            yield held
        elif held:
            cue = replace(cue, start=max(cue.start, held.start + 0.01))
            yield replace(held, end=min(held.end, cue.start))
        spoken_until = cue.end
        held = replace(cue, end=min(max(cue.end, cue.start + _SHORTEST), cue.start + LONGEST))
    if held:
        yield held


def _by_start(cues: Iterable[Cue]) -> Iterator[Cue]:
    """A reply can fall in the middle of the segment before it, so speakers' cues are held back."""
    waiting: list[Cue] = []
    for cue in cues:
        insort(waiting, cue, key=lambda each: each.start)
        while waiting and (not cue.speaker or waiting[0].start < cue.start - _LONGEST_SEGMENT):
            yield waiting.pop(0)
    yield from waiting


def live_cues(segments: Iterable[Segment]) -> Iterator[Cue]:
    """Each segment's cues come at once, so none spans two."""
    reached = 0.0
    for cue in (cue for segment in segments for cue in cues([segment])):
        start = max(cue.start, reached)
        yield replace(cue, start=start, end=(reached := max(cue.end, start + 0.01)))


def _pieces(segment: Segment) -> Iterator[_Piece]:
    """Without times of their own, words share the segment's by their length."""
    text = " " + " ".join(segment.text.split())
    whole = [_Piece(text, segment.start, segment.end, segment.speaker)]
    words: list[_Piece] = []
    for word in segment.words:
        before, found, text = text.partition(" ".join(word.text.split()) or " ")
        if words and (marks := _CLOSING_MARKS.match(before)):
            words[-1] = replace(words[-1], text=words[-1].text + marks[0])
            before = before[marks.end() :]
        words.append(_Piece(before + found, word.start, word.end, segment.speaker))
        if not found:  # these words do not spell the segment
            words = []
            break
    if words:
        words[-1] = replace(words[-1], text=words[-1].text + text)
    for piece in words or whole:
        parts = [part for run in regex.findall(r" ?\S+", piece.text) for part in _chopped(run)]
        at, pace = piece.start, (piece.end - piece.start) / max(1, len(piece.text))
        for part in parts:
            yield _Piece(part, at, at := at + pace * len(part), segment.speaker)


def _chopped(run: str) -> list[str]:
    return [run] if cell_len(run.strip()) <= WIDTH else chop_cells(run, WIDTH // 3)


def _phrases(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """A phrase ends at a pause, a new speaker, or a sentence that lasts long enough to read."""
    phrase: list[_Piece] = []
    for piece in pieces:
        if phrase and (
            piece.start - phrase[-1].end >= _PAUSE
            or piece.speaker != phrase[-1].speaker
            or (phrase[-1].ends_sentence and piece.start - phrase[0].start >= _SHORTEST)
            or len(phrase) == _LONGEST_PHRASE
        ):
            yield phrase
            phrase = []
        phrase.append(piece)
    if phrase:
        yield phrase


def _split(phrase: Sequence[_Piece]) -> Iterator[Cue]:
    start, end = phrase[0].start, phrase[-1].end
    if (lines := _lines(phrase)) and (end - start <= LONGEST or len(phrase) == 1):
        yield Cue(start, end, lines, phrase[0].speaker)
    else:
        cut = _best_cut(phrase, range(1, len(phrase)))
        yield from _split(phrase[:cut])
        yield from _split(phrase[cut:])


def _lines(phrase: Sequence[_Piece]) -> tuple[str, ...]:
    """One line or two, which begin with the speaker's name; none if it does not fit."""
    name = label(phrase[0].speaker)
    if cell_len(name) > WIDTH:
        name = label(chop_cells(name, WIDTH - 2)[0])

    def at(cut: int) -> tuple[str, ...]:
        return tuple(filter(None, ((name + _text(phrase[:cut])).strip(), _text(phrase[cut:]))))

    if cell_len(_text(phrase)) > 2 * WIDTH + 1:
        return ()
    if cell_len(whole := name + _text(phrase)) <= WIDTH:
        return (whole,)
    fitting = [cut for cut in range(len(phrase)) if max(map(cell_len, at(cut))) <= WIDTH]
    return at(_best_cut(phrase, fitting)) if fitting else ()


def _best_cut(phrase: Sequence[_Piece], cuts: Iterable[int]) -> int:
    """Near the middle, and better after punctuation or at a breath."""
    length = len(_text(phrase))

    def cost(cut: int) -> float:
        before, after = phrase[cut - 1], phrase[cut]
        imbalance = abs(2 * len(_text(phrase[:cut])) / length - 1)
        word = before.text.strip()
        leans = bool(_ABBREVIATION.fullmatch(word) or _SMALL_WORD.fullmatch(word))
        marked = -0.3 if leans else bool(_CLAUSE_END.search(word))
        return imbalance**2 - 0.3 * marked - 0.3 * (after.start - before.end)

    return min(cuts, key=cost)


def _text(pieces: Sequence[_Piece]) -> str:
    return "".join(piece.text for piece in pieces).strip()
