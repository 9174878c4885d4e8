"""How German inflects "ein" and ordinals, by the noun that follows and the words before."""

from corestage.text.reading.language import Language

_ONE = {
    "nominative": {"m": "ein", "f": "eine", "n": "ein"},
    "accusative": {"m": "einen", "f": "eine", "n": "ein"},
    "dative": {"m": "einem", "f": "einer", "n": "einem"},
    "genitive": {"m": "eines", "f": "einer", "n": "eines"},
}
_STRONG_ENDINGS = {
    "nominative": {"m": "r", "f": "", "n": "s"},
    "accusative": {"m": "n", "f": "", "n": "s"},
    "dative": {"m": "m", "f": "r", "n": "m"},
    "genitive": {"m": "n", "f": "r", "n": "n"},
}
# An earlier number of the same phrase, as in "vom 3. bis 5. Mai" or "am Montag, 5. Mai".
_SAME_PHRASE = r"(?:{weekday},? |\d+\.(?: {month})?(?: ?[-–/] ?|, | und | oder | bis ))*"
_LISTED = r"\d+ (?:\p{Ll}+ )?\p{Lu}[\p{L}-]*(?:,| und| oder) "  # an earlier item of the same list


class German(Language):
    def year(self, value: int) -> str:
        if not 1100 <= value < 2000:
            return self.cardinal(value)
        high, low = divmod(value, 100)
        return f"{self.cardinal(high)}hundert{self.cardinal(low) if low else ''}"

    def _ends(self, before: str, pattern: str) -> bool:
        return bool(self.pattern(f"(?<={pattern})").match(before, len(before)))

    def gender(self, noun: str) -> str:
        for gender, shape in (("n", "{neuter}"), ("m", "{masculine}"), ("f", "{feminine}")):
            if self.pattern(shape).match(noun):
                return gender
        return "m"

    def case(self, before: str) -> str:
        for case in ("dative", "accusative", "genitive"):
            if self._ends(before, f"{{{case}}} (?:{{roughly}} |{_LISTED})*"):
                return case
        return "nominative"

    def agreeing(self, written: str, noun: str, before: str = "") -> str:
        """`noun` may have adjectives in front, whose ending says more than our guess."""
        if written != "1":
            return self.number(written)
        *adjectives, noun = noun.split()
        case, gender = self.case(before), self.gender(noun.rpartition("-")[2])
        ending = adjectives[-1][-2:] if adjectives else ""
        if ending.endswith("e"):
            return "eine"
        if ending in ("er", "es"):
            return "ein"
        if ending == "en" and case in ("nominative", "accusative"):
            return "einen"
        return _ONE[case][gender]

    def count(self, written: str, noun: str, before: str = "") -> str:
        if written == "1" and " " in noun:  # "Grad Celsius" agrees with its first word
            head, _, rest = noun.partition(" ")
            return f"{super().count(written, head, before)} {rest}"
        return super().count(written, noun, before)

    def ordinal_for(self, value: int, noun: str, before: str) -> str:
        """The ordinal with the ending that it takes in front of `noun`."""
        stem, gender = self.ordinal(value), self.gender(noun)
        if self._ends(
            before, r"(?:{inflected_article}|\bder \p{Ll}+en) (?:\p{Ll}+en )?" + _SAME_PHRASE
        ):
            return stem + "n"
        if self._ends(before, r"\b(?i:der) " + _SAME_PHRASE):
            return stem + "n" * (gender != "m" or self._ends(before, "{dative} der "))
        if self._ends(before, r"(?:{plain_article}|\bder) (?:\p{Ll}+e )?" + _SAME_PHRASE):
            return stem
        return stem + _STRONG_ENDINGS[self.case(before)][gender]

    def fraction(self, above: int, below: int) -> str:
        count = "ein" if above == 1 else self.cardinal(above)
        return f"{count} halb" if below == 2 else f"{count} {self.ordinal(below).capitalize()}l"

    def day(self, day: int, before: str = "") -> str:
        return self.ordinal_for(day, "Tag", before)

    def date(self, day: int, month: int, year: str, before: str = "") -> str:
        words = [self.day(day, before), self.months[month - 1], year and self.dated_year(year)]
        return self.join(words)

    def time(self, hour: int, minute: int) -> str:
        hours = "ein" if hour == 1 else self.cardinal(hour)
        return self.join([hours, "Uhr", self.cardinal(minute) if minute else ""])
