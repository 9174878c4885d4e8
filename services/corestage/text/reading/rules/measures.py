"""Numbers with units. A unit that could be a word or a letter needs evidence."""

import re

from corestage.text.reading.language import Language, forms_of
from corestage.text.reading.rule import Found, rule

_END = r"(?:(?<=[%°‰])|(?![\p{Latin}\p{Cyrillic}\d_']))"
UNIT = r"(?P<unit>{units})(?P<power>[²³]|(?<=m)[23]|\^[23])?" + _END
_FEET, _INCHES = "['′]", "(?:''|[\"”″]|′′)"
_STOP = r"(?:\.(?= \p{Ll}| \d|,))?"  # an abbreviation's, which would end eSpeak's sentence


def describes_noun(found: Found) -> bool:
    """In `a 5 kg bag` and `the $5 bill`, English has the singular."""
    return (
        found.language.code == "en"
        and found.follows(
            r"{determiner} (?:(?!{function_word})\p{Ll}+,? )?(?:[\d.]+(?:-| ?[x×] ?))?"
        )
        and found.precedes(r" (?!{function_word}|{verb}|\p{Ll}{3,}ed\b)\p{L}")
    )


def unit_name(language: Language, unit: str, power: str = "") -> str:
    name = language.units[unit]
    if not power:
        return name
    template = language.words.get("square" if power[-1] in "2²" else "cubic", "{}" + power)
    forms = [template.format(form) for form in forms_of(name)]
    if language.code == "de":
        return "|".join(form.capitalize() for form in forms)
    return "|".join(forms_of(form)[index > 0] for index, form in enumerate(forms))


@rule(rf"(?P<number>{{number}})(?P<gap>[ -]?){UNIT}{_STOP}")
def measure(found: Found) -> str | None:
    language, unit = found.language, _meant_unit(found)
    if unit is None:
        return None
    name = unit_name(language, unit, found["power"])
    if language.code == "en" and (found["gap"] == "-" or describes_noun(found)):
        name = forms_of(name)[0]
    return language.count(found["number"], name, found.before)


def _meant_unit(found: Found) -> str | None:
    language, unit = found.language, found["unit"]
    if found["power"] or found.precedes(r"/{units}\b"):
        return unit
    if len(unit) == 1 and unit.isalpha() and found.follows(r"\b\p{Lu}-"):  # B-29s
        return None
    if len(unit) == 1 and unit.isalpha() and found.precedes(r"-\p{Lu}|\. ?\p{L}\.|&"):
        return None
    if language.code == "en" and unit in _ENGLISH_DOUBTS:
        return _ENGLISH_DOUBTS[unit](found)
    if f"near_{unit}" not in language.section("cues"):
        return unit
    is_measured = language.split(found["number"])[1] or found.follows(r"(?<!\w)[-−]")
    has_cue = found.near(f"{{near_{unit}}}") and not found.near("{lettered}")
    return unit if is_measured or has_cue else None


def _inches(found: Found) -> str | None:
    is_sized = found.precedes(r" (?:{sized}(?: and| by|[.,;)]|$)|[x×] ?\d|by \d+ ?in\b)")
    continues = found.follows(r"\d ?(?:ft\.?|feet|foot|in\.? (?:[x×]|by)) ")
    is_measured = found.follows(r"{extent}(?::| is| of| was) ") and found.precedes(r"$|[.,)]")
    is_glued = not found["gap"] and not found.precedes(r"-?\d")
    is_sure = is_glued or is_sized or continues or is_measured or found[0].endswith(".")
    return "in" if is_sure else None


def _meters_or_minutes(found: Found) -> str | None:
    is_length = found.precedes(r" {dimension}| ?[x×] ?\d") or found.near("{distance}")
    if found.precedes(" {of_time}") or found.follows("{taking} (?:{roughly} )?"):
        return "min" if not is_length else "m"
    is_length = is_length or found.near("{dimension}")
    return "m" if found["gap"] or is_length else None


def _seconds(found: Found) -> str | None:
    is_plural = found.follows(r"{several} |\b[01]s and |(?<!^)\b\p{L}*\p{Lu}\p{L}* ")
    is_plural = is_plural or found.precedes(r" and [01]s")
    is_time = found["gap"] or "." in found["number"] or found.follows("{lasting} ")
    return "s" if is_time or not is_plural else None


def _days(found: Found) -> str | None:
    return "d" if found.precedes(" {of_time}") or found.follows("{taking} |every ") else None


_ENGLISH_DOUBTS = {"in": _inches, "m": _meters_or_minutes, "s": _seconds, "d": _days}


@rule(UNIT, only="en de es fr")
def bare_unit(found: Found) -> str | None:
    """A unit that no plain number stands before, as in `140/90 mmHg` and `speeds in km/h`."""
    follows_amount = found.after_reading and found.follows(r"[\d+] ?")
    follows_amount = follows_amount or found.follows(r"\d {scale} ")
    if len(found[0]) == 1 or found["unit"] in ("in", "ha"):
        return None
    if not (follows_amount or (found["unit"] != "min" and found.precedes(r"/{units}\b"))):
        return None
    return forms_of(unit_name(found.language, found["unit"], found["power"]))[-1]


@rule(
    rf"(\d{{1,3}})° ?(?:(\d\d?(?:\.\d+)?){_FEET} ?(?:(\d\d?(?:\.\d+)?){_INCHES} ?)?)([NSEW]\b)?"
    r"|(\d{1,3}(?:\.\d+)?)° ?([NSEW])\b",
    only="en",
)
def coordinate(found: Found) -> str:
    parts = zip((found[1] or found[5], found[2], found[3]), ("°", "min", "s"), strict=True)
    words = [found.language.count(n, found.language.units[unit]) for n, unit in parts if n]
    direction = {"N": "north", "S": "south", "E": "east", "W": "west"}.get(found[4] or found[6])
    return found.language.join([*words, direction or ""])


def closes_quotation(found: Found, mark: str) -> bool:
    if mark in ("'", "''"):
        opening, closing = r"(?<!\w)'(?=\w)|‘", r"(?<=[^\s\d])'(?!\w)"
    elif mark in ('"', "”"):
        opening, closing = r'(?<![^\s(\[—])"(?=\S)|[“„]', r'(?<=[^\s\d(\[—])["”]|(?<=\S)“'
    else:
        return False
    is_open = len(re.findall(opening, found.before)) > len(re.findall(closing, found.before))
    closes_later = found.precedes(rf"[^{mark[0]}“‘]*[^\s\d(]{mark[0]}(?!\w)")
    return is_open and not closes_later


@rule(
    rf"(?P<feet>\d{{1,2}})(?:{_FEET}[ -]?|ft)"
    rf"(?P<inches>(?:1[01]|\d)(?:\.\d)?)(?!\d)(?:{_INCHES}|in\b)?"
    rf"|(?P<number>{{number}})(?:(?P<inch_mark>{_INCHES})|(?P<foot_mark>{_FEET}))(?![^\Wx])",
    only="en de",
)
def feet_and_inches(found: Found) -> str | None:
    language = found.language
    if found["feet"]:
        foot = forms_of(language.units["ft"])[0]
        return f"{language.number(found['feet'])} {foot} {language.number(found['inches'])}"
    if closes_quotation(found, found["inch_mark"] or found["foot_mark"]):
        return None
    if found.precedes(r",? (?:\w+ )?{said}"):  # the quotation opened in an earlier sentence
        return None
    name = (language.units.get("in") or "Zoll") if found["inch_mark"] else language.units["ft"]
    if found.precedes(r"-\p{L}| (?!{function_word}|{dimension}|x )\p{L}") or describes_noun(found):
        name = forms_of(name)[0]
    return language.count(found["number"], name)
