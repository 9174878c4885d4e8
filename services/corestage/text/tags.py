"""Read what may span sentences, as it arrives: SSML, HTML, pauses, IPA and terminal codes."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import regex

from corestage.text import phonemes
from corestage.text.characters import plain_characters
from corestage.text.pauses import STRENGTHS, parse_pause
from corestage.text.reading import say_as
from corestage.text.traced import Traced
from corestage_stages import InvalidRequest, Span, not_found

LONGEST_TAG = 2000  # characters, past which it is text. Also of what SSML's elements enclose

_OPENING = regex.compile(r"[<\[&\x1b␛]")
# No match is the start of another, so none depends on how much text has arrived.
_MARK = regex.compile(
    r"""< (?P<closing>/)? (?P<name>[A-Za-z][A-Za-z0-9:_-]*+)
          (?: \s++ (?: (?P<key>[\w:.-]++) \s*+ = \s*+
                       (?P<value>"[^"<]*+" | '[^'<]*+' | “[^”<]*+” | (?:[^\s"'“<>/]|/[^\s<>])++)
                     | async | autoplay | checked | controls | defer | disabled | hidden | loop
                     | muted | open | required | selected ) )*
          \s*+ (?P<empty>/)? >
      | <!-- (?s:.*?) --> | <\?xml [^<>]*+ > | <!(?i:doctype) [^<>]*+ > | <\| \w++ \|>
      | \[ (?i:pause) [ ]*+ : [ ]*+ (?P<pause> [^\s\[\]]*+ (?:(?<=\d)[ ]\w++)? ) [ ]*+ \]
      | \[\[ (?P<ipa>[^\[\]A-Z"$|=<>\n]++) \]\]
      | (?P<entity> & (?: [A-Za-z][A-Za-z0-9]{1,30}+ | \#[0-9]{1,7}+ | \#[xX][0-9A-Fa-f]{1,6}+ ) ; )
      | [\x1b␛] (?: \[ [0-?]*+ [ -/]*+ [@-~] | \] [^\x07\x1b]*+ (?:\x07|\x1b\\) | [()][0-B] )
    """,
    regex.VERBOSE,
)
# Unlike [[1, 2]] or a wiki's [[link]].
_LIKE_IPA = regex.compile(r"[ ][a-z ]+[ ]|.*[\p{InIPAExtensions}æçðøŋœθβχˈˌː].*")
_UNSPOKEN = {
    name: regex.compile(rf"</{name} ?>", regex.IGNORECASE)
    for name in ("think", "thinking", "script", "style")
}
_ENCLOSING = {
    name: regex.compile(rf"([^<]*+)</{name}\s*+>", regex.IGNORECASE)
    for name in ("sub", "sup", "say-as", "phoneme")
}
_CLOSED_SOON = regex.compile(r"[^<.!?\n]*+[.!?]*+[ ]*+</")
_BRACKETS = regex.compile("</?|/?>")
_LONGEST_CLOSING = len("</thinking >")
_WITHIN_WORDS = "a abbr b code del em emphasis font i ins kbd mark small span strong sub sup u wbr"
_BETWEEN_WORDS = "audio img lang prosody speak voice w"
_PARAGRAPHS = "article blockquote details div ol p pre section summary table ul"
_REPLACEMENTS = {
    **dict.fromkeys(_WITHIN_WORDS.split(), ""),
    **dict.fromkeys(_BETWEEN_WORDS.split(), " "),
    **dict.fromkeys(_PARAGRAPHS.split(), "\n\n"),
    **dict.fromkeys(["h1", "h2", "h3", "h4", "h5", "h6"], "\n\n# "),
    **dict.fromkeys(["td", "th"], " | "),
    "hr": "\n\n***\n\n",
}
_LINES = ("br", "dd", "dt", "li", "s", "tr")
_KNOWN = {*_REPLACEMENTS, *_LINES, *_ENCLOSING, "break", "think", "thinking"}
_EXPONENT = regex.compile(r"[i-npqtxyz]")  # and not the end of an ordinal
_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")


@dataclass(frozen=True)
class Break:
    """The text before this is spoken by itself."""

    seconds: float | None = None


class _TooEarly(Exception):
    """The text that has arrived does not tell what a mark is."""


class TagReader:
    """How the text was cut into pieces makes no difference."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._text, self._at, self._flush = "", 0, False
        self._offset = 0  # of `_text` in the source
        self._unspoken_until: regex.Pattern[str] | None = None
        self._last, self._line_is_blank = "\n", True

    def feed(self, piece: str, flush: bool) -> Iterator[Traced | Break]:
        self._offset += self._at
        self._text, self._at, self._flush = self._text[self._at :] + piece, 0, flush
        for is_text, parts in groupby(self._parts(), lambda part: isinstance(part, Traced)):
            if is_text:
                yield Traced.joined(part for part in parts if isinstance(part, Traced))
            else:
                yield from parts

    def _parts(self) -> Iterator[Traced | Break]:
        while self._at < len(self._text):
            try:
                part = self._next()
            except _TooEarly:
                return
            if isinstance(part, Traced) and part.text:
                _, line_break, line = part.text.rpartition("\n")
                self._line_is_blank = (self._line_is_blank or bool(line_break)) and not line.strip()
                self._last = part.text[-1]
            yield part

    def _next(self) -> Traced | Break:
        if self._unspoken_until:
            return self._skip(self._unspoken_until)
        opening = _OPENING.search(self._text, self._at)
        if not opening or opening.start() > self._at:
            return self._keep(opening.start() if opening else len(self._text))
        if not (mark := self._match(_MARK, self._at)):
            return self._keep(self._at + 1)
        if mark["name"]:
            return self._tag(mark)
        if mark["pause"] is not None:
            self._at = mark.end()
            return Break(parse_pause(mark["pause"]))
        if mark["ipa"] and _LIKE_IPA.fullmatch(mark["ipa"]):
            return self._replace(mark.end(), phonemes.hidden(mark["ipa"]))
        if mark["ipa"]:
            return self._keep(self._at + 1)
        return plain_characters(self._replace(mark.end(), html.unescape(mark["entity"] or "")))

    def _tag(self, tag: regex.Match[str]) -> Traced | Break:
        name = tag["name"].lower()
        opens = not tag["closing"] and not tag["empty"]
        if tag.end() == len(self._text) and not self._flush:
            raise _TooEarly
        following = self._text[tag.end() : tag.end() + 1]
        if self._last == following == "`":
            return self._keep(tag.end()).sub(_BRACKETS, " ")
        if self._is_doubtful(tag):
            if following in " .,:;!?)>'\"":  # as in "press <Enter> now" and "List<String>"
                return self._keep(tag.end()).sub(_BRACKETS, " ")
            if self._last.isalnum() and following.isalnum():  # as in "x<y>z"
                return self._keep(tag.end())
        if name == "break" and not tag["closing"]:
            self._at = tag.end()
            return Break(_break_seconds(_attributes(tag)))
        if name in _LINES:
            self._at = tag.end()
            return Break()
        if opens and name in _ENCLOSING and (rest := self._match(_ENCLOSING[name], tag.end())):
            self._at = rest.end()
            said = self._spoken_as(name, _attributes(tag), rest[1])
            return self._standing_for(said, *rest.span(1))
        if opens:
            self._unspoken_until = _UNSPOKEN.get(name)
        new = _REPLACEMENTS.get(name, " ")
        if tag["closing"]:
            new = "\n\n" if "\n" in new else new.replace("|", "")
        if self._line_is_blank and not new.strip(" "):
            new = "\u200b"  # so that a tag on a line of its own leaves no blank line behind
        return self._replace(tag.end(), new)

    def _is_doubtful(self, tag: regex.Match[str]) -> bool:
        """It is unknown and bare, stands within a line, and is not closed in its sentence."""
        if tag["name"].lower() in _KNOWN or self._line_is_blank or tag[0] != f"<{tag['name']}>":
            return False
        return not self._match(_CLOSED_SOON, tag.end())

    def _spoken_as(self, element: str, attributes: dict[str, str], content: str) -> str:
        content = plain_characters(Traced.at(html.unescape(content))).text
        match element:
            case "sub":
                return plain_characters(Traced.at(attributes.get("alias", content))).text
            case "sup":
                if _EXPONENT.fullmatch(content):
                    return f"^{content}"
                raised = content.translate(_SUPERSCRIPTS)
                return content if any(map(str.isalpha, content)) else raised
            case "say-as":
                kind, form = attributes.get("interpret-as", ""), attributes.get("format", "")
                return say_as(content.strip(), kind, self._language, form)
        if (alphabet := attributes.get("alphabet", "ipa")).lower() != "ipa":
            raise InvalidRequest(f"a phoneme's alphabet must be ipa, not {alphabet[:40]!r}")
        return phonemes.hidden(attributes.get("ph", "")) or content

    def _match(self, pattern: regex.Pattern[str], at: int) -> regex.Match[str] | None:
        end = at + LONGEST_TAG
        more_may_come = not self._flush and len(self._text) < end
        found = pattern.match(self._text, at, end, partial=more_may_come)
        if found and found.partial:
            raise _TooEarly
        return found

    def _skip(self, closing: regex.Pattern[str]) -> Traced:
        if not (found := closing.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _LONGEST_CLOSING)
            raise _TooEarly
        self._at, self._unspoken_until = found.end(), None
        return Traced()

    def _keep(self, end: int) -> Traced:
        start, self._at = self._at, end
        return plain_characters(Traced.at(self._text[start:end], self._offset + start))

    def _replace(self, end: int, new: str) -> Traced:
        start, self._at = self._at, end
        return self._standing_for(new, start, end)

    def _standing_for(self, new: str, start: int, end: int) -> Traced:
        return Traced.standing_for(new, Span(self._offset + start, self._offset + end))


def _attributes(tag: regex.Match[str]) -> dict[str, str]:
    pairs = zip(tag.captures("key"), tag.captures("value"), strict=True)
    return {k.lower(): html.unescape(v[1:-1] if v[0] in "\"'“" else v) for k, v in pairs}


def _break_seconds(attributes: dict[str, str]) -> float:
    if "time" in attributes:
        return parse_pause(attributes["time"])
    if (strength := attributes.get("strength", "medium")) not in STRENGTHS:
        raise not_found("break strength", strength, STRENGTHS)
    return STRENGTHS[strength]
