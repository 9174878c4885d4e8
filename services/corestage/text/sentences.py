"""Split text into sentences as it arrives. How it was cut into pieces makes no difference."""

from collections.abc import Iterator

import regex

from corestage.text.markup import BLOCK_MARK
from corestage_stages import Sentence, Span, Text

MAX_CHARACTERS = 400  # a longer sentence is cut at a clause

_CLOSERS = r"""\p{Pe}\p{Pf}"'*_`"""
# A possible end, with what follows it up to the next visible character. Waiting for that
# character is what keeps the result independent of the pieces.
_CANDIDATE = regex.compile(
    rf"""(?: (?P<stop>[.!?…؟।]++) [{_CLOSERS}]*+ \s++
           | (?P<wide>[。！？]++) [{_CLOSERS}]*+ \s*+
           | \n \s*+
         ) (?=\S)""",
    regex.VERBOSE,
)
# After these a full stop proves nothing: titles, initials, dotted forms, the numbers
# of a list, and German ordinals.
_ABBREVIATION = regex.compile(
    r"""(?r) (?<![\w.]) (?:
          Mr|Mrs|Ms|Dr|Prof|Sr|Sra|Jr|St|Mt|Gen|Gov|Sen|Rev|Capt|Col|Lt|Sgt|Mme|Mlle|Hr|Fr
        | No|Nr|Fig|Vol|vs|cf|ca|approx|bzw|Jan|Feb|Mar|Apr|Aug|Sep|Sept|Oct|Nov|Dec
        | \p{L} | (?:\p{L}{1,2}\.)+\p{L} | ft|lb|oz
        | (?<= ^[ \t]* | \b(?i:(?<!\bI[ ])am|vom|zum|im|der|den|dem|die|das)[ ] ) \d{1,3}
    ) \Z""",
    regex.VERBOSE | regex.MULTILINE,
)
_LAST_CLAUSE = regex.compile(r"(?r)(?:[,;:.!?—–]\s+|[，；：、])")
_FIRST_CLAUSE = regex.compile(r"[,;:—–]\s+(?=\S)|[，；：、]")
_SHORTEST_CLAUSE = 10  # characters
_LONGEST_OPENING = 80  # characters, past which the first words are spoken without their clause
_LAST_SPACE = regex.compile(r"(?r)\s+")


class SentenceSplitter:
    """The sentences' spans cover the whole text, in order."""

    def __init__(self, first_clause: bool = False) -> None:
        """With `first_clause`, that is given by itself, so that speech can start early."""
        self._first_clause = first_clause
        self._held = ""
        self._offset = 0  # of the held text in the stream

    def feed(self, piece: Text) -> Iterator[Sentence]:
        text, start = self._held + piece.text, 0
        while start < len(text):
            view = text[start : start + MAX_CHARACTERS]
            early = self._first_clause and not self._offset
            length = (_opening_length if early else _sentence_length)(view)
            length = length or (len(view) if piece.flush else 0)
            if not length:
                break
            yield Sentence(view[:length], Span(self._offset, self._offset + length))
            start, self._offset = start + length, self._offset + length
        self._held = text[start:]


def _opening_length(view: str) -> int:
    view = view[:_LONGEST_OPENING]
    clause = _FIRST_CLAUSE.search(view, _SHORTEST_CLAUSE)
    if ends := [end for end in (_sentence_length(view), clause.end() if clause else 0) if end]:
        return min(ends)
    if len(view) < _LONGEST_OPENING:
        return 0
    return space.end() if (space := _LAST_SPACE.search(view, _SHORTEST_CLAUSE)) else len(view)


def _sentence_length(view: str) -> int:
    """Zero if it is too early to tell."""
    for candidate in _CANDIDATE.finditer(view):
        if _ends_sentence(view, candidate):
            return candidate.end()
    if len(view) < MAX_CHARACTERS:
        return 0
    late = MAX_CHARACTERS // 4
    cut = _LAST_CLAUSE.search(view, late) or _LAST_SPACE.search(view, late)
    return cut.end() if cut else len(view)


def _ends_sentence(view: str, candidate: regex.Match[str]) -> bool:
    start, end = candidate.span()
    if candidate["wide"]:
        return True
    # A single line break is only wrapping, unless a heading, list or table is beside it.
    if breaks := candidate[0].count("\n"):
        line = view.rfind("\n", 0, start) + 1
        if breaks > 1 or BLOCK_MARK.match(view, line) or BLOCK_MARK.match(view, end):
            return True
    if not candidate["stop"] or view[end].islower():
        return False
    return candidate["stop"] != "." or not _ABBREVIATION.search(view, 0, start)
