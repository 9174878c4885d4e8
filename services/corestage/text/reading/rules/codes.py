"""Digits that name something and count nothing: phones, flights, seats, versions, addresses."""

import re

from corestage.text.reading.language import Language
from corestage.text.reading.rule import Found, rule

_NOT_COUNTING = r"(?![.,]\d|[%°]| (?:{plural}|{scale}|{units}(?<! in)(?!\w)))"
_FLIGHT = "{flight}(?: is| number)?:? "
_EMERGENCY = r"(?:911|999|112|110|111|988|000|[2-8]11|101|119|116117)"


def _in_groups(language: Language, written: str) -> str:
    groups = re.findall("[0-9]+", written)
    if language.code == "fr":  # whose phone numbers are said in pairs
        return ", ".join(language.integer(g) if len(g) == 2 else language.digits(g) for g in groups)
    return ", ".join(map(language.digits, groups))


def _in_name(language: Language, written: str) -> str:
    """`83` is eighty three and `400` is four hundred, but `212` is two one two."""
    is_round = len(written) <= 4 and written.endswith("00")
    if len(written) <= 2 or is_round or (language.code != "en" and len(written) == 3):
        return language.integer(written)
    if re.fullmatch(r"(19|20)\d\d", written):
        return language.year(int(written))
    return language.digits(written)


@rule(
    r"(?:(?<!\w)|(?=\())(?:\+\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ ./-]?\d){6,13}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[./-])\d{3}[.-]\d{4}|\d{5}-\d{3}[1-9]"
    r"|1-8\d\d(?=-)|\d{3}-\d\d-\d{4}|\d{4}(?:[ -]\d{4}){3}|97[89](?:-?\d){10}"
    r"|(?:\(0\d{1,4}\)|0\d{1,4})(?:(?: ?[/-] ?|[ .])?\d){6,10}"
    r"|(?P<local>[2-9]\d\d-\d{4}))(?!\d|,\d)"
)
def phone_number(found: Found) -> str | None:
    could_be_range = found["local"].endswith("0") and found["local"][2:5] != "5-0"
    if could_be_range and found["local"][2] in "05" and not found.near("{phone}"):
        return None
    if found["local"] and not (found.near("{phone}") or found.precedes(_NOT_COUNTING)):
        return None
    if re.fullmatch(r"((1[5-9]|20)\d\d ?){4}|\+\d{1,3}([ .]\d00)+", found[0]):  # years, or a gain
        return None
    plus = found.language.signs.get("+", "+") if found[0].startswith("+") else ""
    return found.language.join([plus, _in_groups(found.language, found[0])])


@rule(r"(?:\d{3,}|\d\d(?=-\d{4}))(?:[ -]\d{2,})*+(?!\w)", only="en de es fr")
def announced(found: Found) -> str | None:
    """A code or a phone number that the words before it announce."""
    link = r"(?:[.:]? (?:{code_link}:? ){0,4}|: ?| ?#)#?"
    if found.language.pattern(_EMERGENCY).fullmatch(found[0]):
        is_called = found.follows(rf"{{phone}}{link}(?:\d+,? (?:{{code_link}} )*)?")
        if found.precedes(" {of_emergency}") or (is_called and found.precedes(_NOT_COUNTING)):
            return found.language.digits(found[0])
    is_long = len(found[0]) >= 5 and not found[0].endswith("000")
    is_code = found.follows(rf"{{code}}{link}") and not re.fullmatch(r"(19|20)\d\d", found[0])
    is_code = is_code or found.follows(rf"{{secret}}{link}")
    if is_long and not is_code:
        is_code = found.follows(rf"(?:{{phone}}(?: \p{{Lu}}+)?|{{reference}}){link}|#")
        is_code = is_code or found.precedes(r" is (?:your|the|my) (?:\w+ ){0,2}(?:{code}|{secret})")
    is_postcode = len(found[0]) == 5 and found.follows("{before_postcode}")
    if is_postcode or (is_code and found.precedes(_NOT_COUNTING)):
        return _in_groups(found.language, found[0])
    return None


@rule(r"(?<=[A-Za-z])(?<!\d[xX]|\d\d?T)\d+(?![.,]?\d|st\b|nd\b|rd\b|th\b)")
def part_of_name(found: Found) -> str | None:
    """The digits of `UA212` and `mp3`."""
    if found.follows(r"\b[x×]"):
        return None
    return _in_name(found.language, found[0])


@rule(
    r"[A-Z]{1,3}(?=\d)|(?<=\b[A-Z]{2}\d\d )[A-Z]{3}\b|(?<=" + _FLIGHT + r")[A-Z]{2}(?= \d)",
    "en de",
)
def letters(found: Found) -> str:
    """The letters of `UA212`, and of the plate `AB12 CDE`."""
    return found.language.letters(found[0])


@rule(
    r"(?<={label}\.?:? #?|" + _FLIGHT + r"[A-Z][A-Z\d] )"
    r"(\d{1,4})(?:( ?)([A-Za-z])\b(?!'))?(?![\w%°]|[.,]\d)"
)
def labelled(found: Found) -> str | None:
    """After `seat` or `room`, a letter is a letter."""
    language, letter = found.language, found[3]
    if letter and found[2] and (letter.islower() or letter == "I"):
        return language.integer(found[1]) + f" {letter}" if letter in "aI" else None
    if found.follows(_FLIGHT + r"(?:[A-Z][A-Z\d] )?"):
        number = _in_name(language, found[1])
    elif language.code == "en" and found.follows("{paired} #?") and found[1][0] != "0":
        number = language.year(int(found[1]))
    elif letter:
        number = language.integer(found[1])
    else:
        return None
    return language.join([number, language.letters(letter.upper())])


@rule(r"(\d+)(?:([A-Z]{1,2}|[km])(?!\p{L})|\(([a-z])\)|(?<=720|1080|1440|2160)([pi])\b)", "en de")
def with_letters(found: Found) -> str:
    """`14C`, `4k`, `401(k)` and `1080p`."""
    language, letters = found.language, found[2] or found[3] or found[4]
    is_paired = language.code == "en" and (found[3] or found[4] or found[0].lower() == "401k")
    if is_paired and len(found[1]) <= 4:
        return f"{language.year(int(found[1]))} {language.letters(letters.upper())}"
    return f"{language.integer(found[1])} {language.letters(letters.upper())}"


@rule(r"\d+(?:\.\d+)+", only="en de es fr it pt")
def dotted(found: Found) -> str | None:
    """Versions, sections and network addresses."""
    language, parts = found.language, found[0].split(".")
    is_version = found.follows("{version} ?")
    is_address = len(parts) == 4 and found.near(r"\bIP")
    if language.pattern("{number}").fullmatch(found[0]) and not (is_version or is_address):
        return None
    dot = language.words["dot" if len(parts) == 4 or language.code != "en" else "point"]
    return f" {dot} ".join(map(language.integer, parts))


@rule(
    r"(?<![\w.@/])(?:(?:https?://|(?=www\.))(?P<rest>[\w-]+(?:[.:/?=&#%~+@-]+[\w]+)*)/?"
    r"|(?P<rest>[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+))",
    only="en de es fr",
)
def address(found: Found) -> str:
    """A web or mail address, whose signs are all named."""
    language = found.language
    names = language.signs | language.section("characters")

    def say(piece: str) -> str:
        if piece.isascii() and piece.isdecimal():
            return _in_name(language, piece)
        return language.letters("WWW") if piece == "www" else names.get(piece, piece)

    return " ".join(map(say, re.findall(r"[0-9]+|[^\W0-9_]+|.", found["rest"])))
