"""SSML's `say-as`, where the author says what kind of thing a text is."""

import re
from collections.abc import Callable

from corestage.text.reading.language import Language
from corestage.text.reading.languages import language_for
from corestage.text.reading.rules.dates import is_date
from corestage.text.reading.rules.romans import roman_value
from corestage.text.reading.scan import read


def say_as(text: str, kind: str, language: str, format: str = "") -> str:
    """A kind that is unknown, or a text that is not of its kind, is read as ordinary text."""
    text, known, say = text.strip(), language_for(language), _KINDS.get(kind.strip().lower())
    if known is None:
        return " ".join(text) if say in (_characters, _digits, _telephone) else text
    words = say and say(text, known, format.lower())
    return known.finished(words, "") if words else read(text, language)


def _characters(text: str, language: Language, _: str) -> str:
    def name(character: str) -> str:
        if character.isdecimal():
            return language.digits(character)
        if character.isalpha():
            return language.letters(character.upper())
        return language.section("characters").get(character) or language.signs.get(character, "")

    return " ".join(name(c) or c for c in text if not c.isspace())


def _digits(text: str, language: Language, _: str) -> str:
    spelled = re.sub("[0-9]+", lambda run: f" {language.digits(run[0])} ", text)
    return " ".join(spelled.split())


def _telephone(text: str, language: Language, _: str) -> str:
    return ", ".join(_characters(group, language, "") for group in re.findall(r"[+*#\w]+", text))


def _cardinal(text: str, language: Language, _: str) -> str | None:
    if value := roman_value(text):
        return language.cardinal(value)
    found = language.pattern("([-−]?)0*(?=[0-9])({number})").fullmatch(text)
    if not found:
        return None
    return language.join([found[1] and language.signs.get("−", "-"), language.number(found[2])])


def _ordinal(text: str, language: Language, _: str) -> str | None:
    found = re.fullmatch(r"([0-9]{1,12})\D{0,3}", re.sub(r"[,. ](?=[0-9]{3})", "", text))
    value = int(found[1]) if found else roman_value(text)
    return language.ordinal(value) if value and language.table.get("ordinals") else None


def _fraction(text: str, language: Language, _: str) -> str | None:
    found = re.fullmatch(r"(?:([0-9]{1,9})[+ ])?([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or int(found[3]) < 2:
        return None
    whole = [language.integer(found[1]), language.signs.get("&", "")] if found[1] else []
    return language.join([*whole, language.fraction(int(found[2]), int(found[3]))])


def _date(text: str, language: Language, format: str) -> str | None:
    """`format` orders the fields, as in `dmy`, `md` or `y`."""
    order, values = "".join(dict.fromkeys(re.findall("[dmy]", format))), re.split(r"[-./ ]", text)
    if len(order) == 3 and re.fullmatch("[0-9]{8}", text):
        fields = re.fullmatch("".join("(....)" if f == "y" else "(..)" for f in order), text)
        values = list(fields.groups()) if fields else []
    if len(order) != len(values) or not all(re.fullmatch("[0-9]{1,4}", v) for v in values):
        return None
    date = dict(zip(order, values, strict=True))
    day, month, year = int(date.get("d", 1)), int(date.get("m", 1)), date.get("y", "")
    if not (language.months and is_date(day, month)):
        return None
    if len(date) == 3 or (order in ("dm", "md") and language.code in ("en", "de")):
        return language.date(day, month, year)
    words = [language.day(day) * ("d" in date), language.months[month - 1] * ("m" in date)]
    return language.join([*words, year and language.dated_year(year)])


def _time(text: str, language: Language, _: str) -> str | None:
    found = re.fullmatch(r"([01]?[0-9]|2[0-4])[.h]?([0-5][0-9])", text)
    if not found or not {"time", "clock"} & language.words.keys():
        return None
    return language.time(int(found[1]), int(found[2]))


def _unit(text: str, language: Language, _: str) -> str | None:
    found = language.pattern(r"({number}) ?({units})\.?").fullmatch(text)
    return language.count(found[1], language.units[found[2]]) if found else None


_KINDS: dict[str, Callable[[str, Language, str], str | None]] = {
    **dict.fromkeys(("characters", "spell-out", "verbatim"), _characters),
    **dict.fromkeys(("cardinal", "number"), _cardinal),
    "digits": _digits,
    "telephone": _telephone,
    "ordinal": _ordinal,
    "fraction": _fraction,
    "date": _date,
    "time": _time,
    "unit": _unit,
}
