"""Ordinals: `3rd`, `3.`, `3e` and `3.º`."""

import re

from corestage.text.reading.german import German
from corestage.text.reading.rule import Found, rule


@rule(r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?i:st|nd|rd|th)(s?)\b", only="en")
def english(found: Found) -> str:
    return found.language.ordinal(int(found[1].replace(",", ""))) + found[2]


# The noun may stand after further ordinals and adjectives: "der 2. und 3. große Preis".
_NOUN = r"(?:(?: ?[-–/] ?|, | und | oder | bis (?:zum )?)\d+\.)* ?(?:\p{Ll}+ ){0,2}(\p{Lu}\p{L}*)"


@rule(r"([1-9]\d{0,2}|0[1-9])(?:\.(?!\d)|(?:s?te[mnrs]?)\b)", only="de")
def german(found: Found) -> str | None:
    """A stop after a number may also end the sentence."""
    language, value = found.language, int(found[1])
    assert isinstance(language, German)
    if not found[0].endswith("."):
        return language.ordinal(value) + found[0].partition("te")[2]
    noun = found.ahead(_NOUN)
    if found.follows(r"(?:{inflected_article}|{plain_article}|\b[Dd]er) "):
        return language.ordinal_for(value, noun[1] if noun else "Tag", found.before)
    if found.precedes(r"\W*$") or found.precedes(r" (?=\p{Lu}){function_word}"):
        return language.ordinal(value) + "ns" if found.follows("^") and value < 20 else None
    if found.follows("^") and not (noun and language.pattern("{month}|{ranked}").match(noun[1])):
        return language.ordinal(value) + "ns,"
    return language.ordinal_for(value, noun[1] if noun else "Tag", found.before)


@rule(r"(\d{1,4})({ordinal_mark})(?!\p{L})", only="es fr it pt")
def romance(found: Found) -> str | None:
    language, mark = found.language, found[2].lstrip(".")
    if not int(found[1]) or (mark == "°" and not found.precedes(r" (?!{function_word})\p{Ll}")):
        return None
    words = language.ordinal(int(found[1]))
    if language.code == "fr":
        if mark.startswith("nd"):
            return "seco" + mark
        return "première" if words == "premier" and "re" in mark else words
    if mark in ("ª", "a", "ra", "da", "ta"):
        return re.sub(r"o\b", "a", words)
    is_short = language.code == "es" and found.precedes(r" (?!{function_word})\p{Ll}")
    return re.sub("(?<=primer|tercer)o$", "", words) if is_short else words
