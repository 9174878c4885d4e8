"""A language: the words in its table, and how it says a number, a count, a date and a time."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import regex

_LONGEST_NUMBER = 15  # digits; a longer one is read digit by digit
# Found in any language, where it cannot be mistaken: 3.5, 1,500.50 and 1,000,000.
_ENGLISH_STYLE = r"\d+(?:,\d{3})*\.\d\d?(?!\.?\d)|\d{1,3}(?:,\d{3}){2,}(?!\d)"
_SLOT = re.compile(r"\{([a-z]\w*)\}")
_PLURAL_ENDING = re.compile(r"\((\w+)\)")


class Language:
    """`tables/en.toml` explains the sections of a table."""

    spaced = True  # whether spaces stand between words

    def __init__(self, code: str, region: str, table: dict[str, Any]) -> None:
        self.code = code
        self.region = region
        self.table = table
        self.words: dict[str, str] = table.get("words", {})
        self.signs: dict[str, str] = table.get("signs", {})
        self.units: dict[str, str] = table.get("units", {})
        self.currencies: dict[str, list[str]] = table.get("currencies", {})
        self.months: list[str] = table.get("months", "").split()
        self.decimal_mark: str = table.get("decimal_mark", ",")
        self._patterns: dict[str, regex.Pattern[str]] = {}

    def section(self, name: str) -> dict[str, str]:
        section: dict[str, str] = self.table.get(name, {})
        return section

    def pattern(self, source: str) -> regex.Pattern[str]:
        """`source`, with each `{slot}` filled from the table. A slot it lacks matches nothing."""
        if source not in self._patterns:
            ascii_digits = self._filled(source).replace(r"\d", r"\p{Posix_Digit}")
            self._patterns[source] = regex.compile(ascii_digits)
        return self._patterns[source]

    def _filled(self, source: str) -> str:
        return _SLOT.sub(lambda slot: f"(?:{self._slot(slot[1]) or '(?!)'})", source)

    def _slot(self, name: str) -> str:
        if name == "number":
            return self._number_pattern()
        if name == "month":
            return "|".join(self.months) and rf"\b(?:{'|'.join(self.months)})\b"
        if shape := self.section("shapes").get(name):
            return self._filled(shape)
        if cue := self.section("cues").get(name):
            return rf"(?<!\p{{L}})(?i:{'|'.join(cue.split()).replace('_', ' ')})(?!\p{{L}})"
        return _any_of(self.section(name))

    def _number_pattern(self) -> str:
        separator = self.table.get("group_marks", "[. ]")
        grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+(?!\d)"
        native = rf"(?:{grouped}|\d+)(?:[{self.decimal_mark}]\d+)?"
        return f"(?>{native})" if self.decimal_mark == "." else f"(?>{_ENGLISH_STYLE}|{native})"

    @cached_property
    def abbreviations(self) -> frozenset[str]:
        """Those that may stand anywhere, without their stops."""
        return frozenset(short.rstrip(".") for short in self.section("anywhere"))

    def cardinal(self, value: int) -> str:
        """Where the table names no speller the digits stay, since eSpeak reads them well."""
        speller = self.table.get("speller")
        return self._corrected(_spell(value, speller, "cardinal")) if speller else str(value)

    def ordinal(self, value: int) -> str:
        return self._corrected(_spell(value, self.table["speller"], "ordinal"))

    def _corrected(self, words: str, section: str = "corrections") -> str:
        for wrong, right in self.section(section).items():
            words = self.pattern(wrong).sub(right, words)
        return words

    def year(self, value: int) -> str:
        return self.cardinal(value)

    def digits(self, written: str) -> str:
        return self.join(self.cardinal(int(digit)) for digit in written if digit.isdecimal())

    def letters(self, written: str) -> str:
        return " ".join(written)

    def finished(self, words: str, right: str) -> str:
        """The last touch to a reading, which the character `right` follows."""
        return words

    def join(self, words: Iterable[str]) -> str:
        return (" " if self.spaced else "").join(word for word in words if word)

    def integer(self, written: str) -> str:
        if len(written) > _LONGEST_NUMBER or written.startswith("0"):
            return self.digits(written)
        return self.cardinal(int(written))

    def split(self, written: str) -> tuple[str, str]:
        """The digits before and after the decimal mark."""
        whole, decimals = written, ""
        if parts := re.fullmatch("(.*)([.,])([0-9]+)", written):
            is_only_mark = parts[2] == self.decimal_mark and parts[2] not in parts[1]
            if is_only_mark or len(parts[3]) != 3:
                whole, decimals = parts[1], parts[3]
        return "".join(filter(str.isdecimal, whole)), decimals

    def number(self, written: str) -> str:
        whole, decimals = self.split(written)
        if not decimals:
            return self.integer(whole)
        if "point" not in self.words:
            return whole + self.decimal_mark + decimals
        return self.join([self.integer(whole), self.words["point"], self.decimals(decimals)])

    def decimals(self, written: str) -> str:
        return self.digits(written)

    def is_feminine(self, noun: str) -> bool:
        return bool(self.pattern("{feminine}").match(noun))

    def agreeing(self, written: str, noun: str, before: str = "") -> str:
        """The number as it is said in front of `noun`, and after the text `before`."""
        words = self.number(written)
        if self.split(written)[1]:
            return words
        return self._corrected(words, "as_feminine" if self.is_feminine(noun) else "as_masculine")

    def plural_form(self, written: str) -> int:
        """Which of a noun's forms follows this number: 0 is the singular."""
        return 0 if written == "1" else 1

    def count(self, written: str, noun: str, before: str = "") -> str:
        """A number with a noun from the table, such as `meter(s)` or `foot|feet`."""
        forms = forms_of(noun)
        form = forms[min(self.plural_form(written), len(forms) - 1)]
        return self.place(self.agreeing(written, forms[0], before), form)

    def place(self, number: str, noun: str) -> str:
        """The noun follows the number, unless it shows another place with `{}`."""
        return noun.format(number) if "{}" in noun else self.join([number, noun])

    def fraction(self, above: int, below: int) -> str:
        if (above, below) == (1, 2) and "half" in self.words:
            return self.words["half"]
        if part := self.section("parts").get(str(below)):
            return self.count(str(above), part)
        if "fraction" in self.words:
            return self.words["fraction"].format(self.cardinal(above), self.cardinal(below))
        return f"{self.cardinal(above)}/{self.cardinal(below)}"

    def day(self, day: int, before: str = "") -> str:
        """A day of the month, as it is said in front of the month's name."""
        days = self.table.get("days", [])
        return days[day - 1] if day <= len(days) else self.cardinal(day)

    def date(self, day: int, month: int, year: str, before: str = "") -> str:
        return self.words["date"].format(
            day=self.day(day, before), month=self.months[month - 1], year=self.dated_year(year)
        )

    def dated_year(self, written: str) -> str:
        return self.year(int(written)) if len(written) == 4 else self.integer(written)

    def time(self, hour: int, minute: int) -> str:
        hours = self.agreeing(str(hour), forms_of(self.units["h"])[0])
        template = self.words["time" if minute else "full_hour"]
        unit = self.count(str(hour), self.units["h"])
        return template.format(hour=hours, hours=unit, minute=self.cardinal(minute))


def forms_of(noun: str) -> list[str]:
    """The singular and the plurals."""
    if "|" in noun:
        return noun.split("|")
    return [_PLURAL_ENDING.sub("", noun), _PLURAL_ENDING.sub(r"\1", noun)]


def _any_of(choices: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))


@lru_cache(maxsize=4096)
def _spell(value: int, speller: str, form: str) -> str:
    from num2words import num2words  # takes 50 ms, which text without numbers need not pay

    return str(num2words(value, lang=speller, to=form))
