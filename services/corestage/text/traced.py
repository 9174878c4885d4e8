"""Text that remembers, through any edit, where in the caller's text each character came from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import regex

from corestage_stages import Span


@dataclass(frozen=True)
class Traced:
    text: str = ""
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    """`text[i]` stands for `source[starts[i]:ends[i]]`. Neither list ever falls."""

    @classmethod
    def at(cls, text: str, offset: int = 0) -> "Traced":
        """A stretch of the source itself."""
        end = offset + len(text)
        return cls(text, list(range(offset, end)), list(range(offset + 1, end + 1)))

    @classmethod
    def standing_for(cls, text: str, source: Span) -> "Traced":
        return cls(text, [source.start] * len(text), [source.end] * len(text))

    @classmethod
    def joined(cls, parts: Iterable["Traced"]) -> "Traced":
        texts, starts, ends = [], [], []
        for part in parts:
            texts.append(part.text)
            starts += part.starts
            ends += part.ends
        return cls("".join(texts), starts, ends)

    def __getitem__(self, cut: slice) -> "Traced":
        return Traced(self.text[cut], self.starts[cut], self.ends[cut])

    def source(self, start: int, end: int) -> Span:
        """Where `text[start:end]` came from."""
        if start < end:
            return Span(self.starts[start], self.ends[end - 1])
        return self.source(start - 1, start) if start else Span(*self.starts[:1] * 2)

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> "Traced":
        """Each edit is a start, an end and a new text. They come in order, without overlaps."""
        parts, done = [], 0
        for start, end, new in edits:
            parts += [self[done:start], Traced.standing_for(new, self.source(start, end))]
            done = end
        return Traced.joined([*parts, self[done:]]) if parts else self

    def sub(self, pattern: regex.Pattern[str], new: str | Callable[[str], str]) -> "Traced":
        return self.edited(
            (*found.span(), new if isinstance(new, str) else new(found[0]))
            for found in pattern.finditer(self.text)
        )
