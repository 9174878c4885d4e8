"""A rule is a pattern, and a function that gives the words for a match or declines it."""

from collections.abc import Callable
from dataclasses import dataclass

import regex

from corestage.text.reading.language import Language


@dataclass(frozen=True)
class Found:
    """A rule's match, and questions about the text around it."""

    match: regex.Match[str]
    language: Language
    after_reading: bool  # whether only a space, at most, parts it from the last reading

    def __getitem__(self, group: int | str) -> str:
        return self.match[group] or ""

    @property
    def before(self) -> str:
        return self.match.string[: self.match.start()]

    def follows(self, pattern: str) -> bool:
        return bool(self.behind(pattern))

    def behind(self, pattern: str) -> regex.Match[str] | None:
        return self.language.pattern(f"(?<={pattern})").match(self.match.string, self.match.start())

    def precedes(self, pattern: str) -> bool:
        return bool(self.ahead(pattern))

    def ahead(self, pattern: str) -> regex.Match[str] | None:
        return self.language.pattern(pattern).match(self.match.string, self.match.end())

    def near(self, pattern: str) -> bool:
        """Whether the pattern occurs within a dozen words or so."""
        start, end = self.match.span()
        nearby = self.language.pattern(pattern)
        return bool(nearby.search(self.match.string, max(0, start - 80), end + 60))


Say = Callable[[Found], str | None]


@dataclass(frozen=True)
class Rule:
    pattern: str
    say: Say
    only: tuple[str, ...]  # the languages that it is for; empty for all


def rule(pattern: str, only: str = "") -> Callable[[Say], Rule]:
    return lambda say: Rule(pattern, say, tuple(only.split()))
