"""Split text into sentences as it arrives. How it was cut into pieces makes no difference."""

from collections.abc import Iterator

import regex

from corestage.text.markup import BLOCK_MARK, HEADING, RULE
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
# of a list, and German ordinals after an article.
_ABBREVIATION = regex.compile(
    r"""(?r) (?<![\w.]) (?:
          Mr|Mrs|Ms|Messrs|Dr|Dra|Prof|Sr|Sra|Srta|Jr|St|Mt|Ft|Gen|Gov|Sen|Rep|Pres|Rev|Hon
        | Adm|Capt|Cmdr|Col|Cpl|Lt|Maj|Pvt|Sgt|Mme|Mlle|Hr|Fr|Hl|Dipl|Ing
        | Amb|Assoc|Asst|Atty|Brig|Cdr|Cpt|Det|Insp|Supt|MM|Pr|[Aa]v|Avda|Avv|[Ss]ig|[Dd]ott|prof
        | vs|cf|ca|approx|incl|bzw|bzgl|evtl|ggf|inkl|sog|vgl|zzgl|Mio|Mrd|např|tzv
        | \p{L}\p{M}* | (?:\p{L}{1,2}\.)+\p{L} | ft|lb|oz
        | (?<= ^[ \t]* (?:\#+[ ])? [*_]* | \b(?i:(?<!\bI[ ])am|vom|zum|im|der|den|dem|die|das)[ ] )
          (?: \d{1,3} | [IVX]{2,4} )
    ) \Z""",
    regex.VERBOSE | regex.MULTILINE,
)
_MONTHS = "Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Sept|Oct|Nov|Dec|Okt|Dez"
# These are also words or names, and count only before a number or a month.
_BEFORE_NUMBER = regex.compile(
    rf"""(?r) \b (?i: {_MONTHS} | Mon|Tue|Tues|Wed|Thu|Thur|Thurs|Fri|Sat|Sun|Mo|Di|Mi|Do|Sa|So
        | No|Nos|Nr|Fig|Figs|Vol|pp|Ch|Chap|Sec|Art|Eq|Apt|Ste|Rm|Tel|ext|est|min|max
        | Abs|Abb|Bd|Kap|\w*Str|env|pág|núm
    ) \Z""",
    regex.VERBOSE,
)
_NUMBER_OR_MONTH = regex.compile(rf"[\d$£€]|(?:{_MONTHS})\b")
_NUMBER = regex.compile(r"(?r)(?<![\w:,])\d{1,3}\Z")
# German capitalises nouns, so only the words around it tell "5. Januar" from "5. Danach".
_BEFORE_ORDINAL = regex.compile(
    r"""(?ri) \b (?: des|beim|zur|ins|ans|ab|seit|bis
        | (?:[dkms]?ein|ihr|unser|eur|jed|dies)e?[mnrs]?
    ) [ ] \d+ \Z""",
    regex.VERBOSE,
)
_AFTER_ORDINAL = regex.compile(
    rf"""[\d–-] | (?: {_MONTHS} | Januar|Jänner|Februar|März|April|Mai|Juni|Juli|August|Oktober
        | (?:Sept|Nov|Dez)ember | Jh|OG|FC|Mal|Tag|Akt|Teil|Satz|Gang|Rang
        | \w*(?i: jahrhundert|jahr|monat|woche|quartal|platz|preis|stock|etage|geschoss|klasse|liga
          | runde|minute|halbzeit|spieltag|auflage|kapitel|geburtstag|advent|weltkrieg|semester)e?s?
    ) \b""",
    regex.VERBOSE,
)
_FORMULA_EDGE = regex.compile(r"\$\$|\\[\[\]]")
_RULE = regex.compile(rf"{RULE}\r?")
_WHOLE_WORD = regex.compile(r"\w*+\W")
_OPERATORS = "=×÷/"  # after a factorial, or the dots of a series
# Not within "March 3, 2024" or a range of numbers.
_CLAUSE_END = r"(?: (?<!\d[ ]?)[,;:—–]\s++(?=\S) | [,;:—–]\s++(?=\D) | [，；：、](?<!\d.) )"
_FIRST_CLAUSE = regex.compile(_CLAUSE_END, regex.VERBOSE)
_LAST_CLAUSE = regex.compile(rf"(?r) {_CLAUSE_END} | [.!?]\s+(?=\D)", regex.VERBOSE)
_SHORTEST_CLAUSE = 10  # characters
_LONGEST_OPENING = 80  # characters, past which the first words are spoken without their clause
_LAST_SPACE = regex.compile(r"(?r)\s+")
_BETWEEN_WORDS = regex.compile(r"(?r)(?<=\p{L})\s+(?![\s\d\p{Sc}])")  # so a number keeps its unit


class SentenceSplitter:
    """The sentences' spans cover the whole text, in order."""

    def __init__(self, language: str = "", first_clause: bool = False) -> None:
        """With `first_clause`, that is given by itself, so that speech can start early."""
        self._german, self._first_clause = language.startswith("de"), first_clause
        self._held = ""
        self._offset = 0  # of the held text in the stream
        self._in_heading = False  # which has more than one sentence

    def feed(self, piece: Text) -> Iterator[Sentence]:
        text, start = self._held + piece.text, 0
        while start < len(text):
            view = text[start : start + MAX_CHARACTERS]
            early = self._first_clause and not self._offset
            length = self._opening_length(view) if early else self._sentence_length(view)
            length = length or (len(view) if piece.flush else 0)
            if not length:
                break
            heading = self._in_heading or bool(HEADING.match(view))
            self._in_heading = heading and "\n" not in view[:length]
            yield Sentence(view[:length], Span(self._offset, self._offset + length))
            start, self._offset = start + length, self._offset + length
        self._held = text[start:]

    def _opening_length(self, view: str) -> int:
        view = view[:_LONGEST_OPENING]
        clause = _FIRST_CLAUSE.search(view, _SHORTEST_CLAUSE)
        ends = (self._sentence_length(view), clause.end() if clause else 0)
        if any(ends):
            return min(filter(None, ends))
        if len(view) < _LONGEST_OPENING:
            return 0
        return _last_gap(view, _SHORTEST_CLAUSE)

    def _sentence_length(self, view: str) -> int:
        """Zero if it is too early to tell."""
        for candidate in _CANDIDATE.finditer(view):
            if self._ends_sentence(view, candidate):
                return candidate.end()
        if len(view) < MAX_CHARACTERS:
            return 0
        late = MAX_CHARACTERS // 4
        clause = _LAST_CLAUSE.search(view, late)
        return clause.end() if clause else _last_gap(view, late)

    def _ends_sentence(self, view: str, candidate: regex.Match[str]) -> bool:
        start, end = candidate.span()
        if candidate["wide"]:
            return True
        # A single line break is only wrapping, unless a heading, list or table is beside it.
        if breaks := candidate[0].count("\n"):
            line = view.rfind("\n", 0, start) + 1
            if breaks > 1 or self._in_heading or _RULE.fullmatch(view, line, start):
                return True
            if BLOCK_MARK.match(view, line) or BLOCK_MARK.match(view, end):
                return len(_FORMULA_EDGE.findall(view, 0, start)) % 2 == 0  # or it is a sign
        if not candidate["stop"] or view[end].islower() or view[end] in _OPERATORS:
            return False
        if candidate["stop"] != ".":
            return True
        if _ABBREVIATION.search(view, 0, start):
            return False
        # The next word decides these, once all of it has come.
        if _BEFORE_NUMBER.search(view, 0, start):
            return bool(_WHOLE_WORD.match(view, end)) and not _NUMBER_OR_MONTH.match(view, end)
        if self._german and _NUMBER.search(view, 0, start):
            ordinal = _BEFORE_ORDINAL.search(view, 0, start) or _AFTER_ORDINAL.match(view, end)
            return bool(_WHOLE_WORD.match(view, end)) and not ordinal
        return True


def _last_gap(view: str, earliest: int) -> int:
    gap = _BETWEEN_WORDS.search(view, earliest) or _LAST_SPACE.search(view, earliest)
    return gap.end() if gap else len(view)
