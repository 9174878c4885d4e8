"""How English says years, letters, fractions, dates and times."""

import re

from corestage.text.reading.language import Language

_IS_LETTER = "\N{WORD JOINER}"  # follows the letter A until the reading is finished
_PARTS = {2: ("half", "halves"), 4: ("quarter", "quarters")}
_ARTICLE = re.compile(r"\bthe $", re.IGNORECASE)


def plural_of(number: str) -> str:
    return (
        number[:-1] + "ies" if number.endswith("y") else number + "e" * number.endswith("x") + "s"
    )


class English(Language):
    @property
    def american(self) -> bool:
        return not self.region  # the table lists only the regions that differ

    def cardinal(self, value: int) -> str:
        return self._regional(super().cardinal(value))

    def ordinal(self, value: int) -> str:
        return self._regional(super().ordinal(value))

    def _regional(self, words: str) -> str:
        return words.replace(" and ", " ") if self.american else words

    def year(self, value: int) -> str:
        """In pairs, which is also how rooms and flights are said."""
        high, low = divmod(value, 100)
        if not high or (high % 10 == 0 and low < 10):
            return self.cardinal(value)
        return f"{self.cardinal(high)} {self.pair(low) if low else 'hundred'}"

    def pair(self, value: int) -> str:
        return f"oh {self.cardinal(value)}" if value < 10 else self.cardinal(value)

    def dated_year(self, written: str) -> str:
        value = int(written) or 2000
        return self.year(value) if value >= 100 else self.pair(value)

    def letters(self, written: str) -> str:
        return " ".join(letter + _IS_LETTER * (letter in "Aa") for letter in written)

    def finished(self, words: str, right: str) -> str:
        """eSpeak takes the letter A for the article, unless a hyphen or a comma follows it."""
        if words.endswith(_IS_LETTER):
            words = words[:-1] + ("," if right.isspace() else "-" * right.isalnum())
        words = words.replace(f"{_IS_LETTER} A", ", A").replace(f"{_IS_LETTER} ", "-")
        return words.replace(_IS_LETTER, "")

    def fraction(self, above: int, below: int) -> str:
        part = self.ordinal(below).removeprefix("one ")
        return f"{self.cardinal(above)} {_PARTS.get(below, (part, part + 's'))[above != 1]}"

    def day(self, day: int, before: str = "") -> str:
        return self.ordinal(day) if _ARTICLE.search(before) else f"the {self.ordinal(day)}"

    def date(self, day: int, month: int, year: str, before: str = "") -> str:
        name = self.months[month - 1]
        words = f"{name} {self.ordinal(day)}"
        if not self.american:
            words = f"{self.day(day, before)} of {name}"
        return self.join([words, year and self.dated_year(year)])

    def time(self, hour: int, minute: int) -> str:
        if minute:
            return f"{self.cardinal(hour)} {self.pair(minute)}"
        if hour % 24 == 0:
            return "midnight"
        return self.cardinal(hour) + (" o'clock" if hour <= 12 else " hundred")
