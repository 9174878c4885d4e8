"""Numbers that no other rule has a claim to."""

from corestage.text.reading.english import plural_of
from corestage.text.reading.rule import Found, rule


@rule(r"{number}")
def plain(found: Found) -> str:
    language = found.language
    is_code = found[0].isdecimal() and len(found[0]) >= 10 and not found[0].endswith("000")
    if is_code and not found.precedes(" {plural}"):
        return language.digits(found[0])
    return language.number(found[0])


@rule(r"\d+(?:[:.,/]\d+)+|\d+-\p{Cyrillic}{1,3}\b")
def left_to_the_model(found: Found) -> str | None:
    """In a language with few rules, a time or a date is better whole than in pieces."""
    language = found.language
    has_rules = "date" in language.words or language.code in ("en", "de")
    is_ours = language.pattern(r"{number}|\d+/\d+").fullmatch(found[0])
    is_time = "time" in language.words and language.pattern(r"\d\d?:\d\d").fullmatch(found[0])
    return None if has_rules or is_ours or is_time else found[0]


@rule(r"(\d{1,4})'?s\b", only="en")
def plural(found: Found) -> str:
    """`two 7s`, and `747s`."""
    words = found.language.year(int(found[1]))
    return plural_of(words)


@rule(r"(?<![^ (<>=~])\.(\d+)(?!\.\d)", only="en")
def bare_decimals(found: Found) -> str:
    return f"point {found.language.digits(found[1])}"


@rule(r"({number})( ?)({magnitudes})(?![\w/²³])")
def magnitude(found: Found) -> str | None:
    """`5M users` are five million, but `3M`, `4k` and `10k` are said as they are written."""
    language, mark = found.language, found[3]
    if len(mark) == 1:
        counts = found.precedes(r"(?:[-–][\d.]+\w)?\+? (?:(?!{function_word})\p{Ll}+ )?{counted}")
        counts = counts and found[0].lower() not in ("4k", "8k", "401k")
        is_rounded = "." in found[1] and mark in "kM" and not found[2]
        if not (counts or is_rounded or found.follows("{population} (?:of |is |to )?")):
            return None
    return language.count(found[1], language.section("magnitudes")[mark], found.before)


@rule(r"(\d\.\d+|\d(?=[eE][-+]|e\d\b))[eE]([-+]?)(\d{1,3})\b", only="en")
def scientific(found: Found) -> str:
    power = "minus " * (found[2] == "-") + found.language.cardinal(int(found[3]))
    return f"{found.language.number(found[1])} times ten to the power of {power}"


@rule(r"({number})(?= ?({counters})|(\p{Han}|\p{Hiragana}|\p{Hangul}))", only="ja ko zh")
def with_counter(found: Found) -> str | None:
    """A counter changes how its number sounds. The model knows how, if the digits stay."""
    language = found.language
    if language.code != "ko":
        return "".join(language.split(found[1])) if "." not in found[1] else None
    if not (found[2] and found[1].isdecimal() and 0 < int(found[1]) < 100):
        return None
    tens, ones = divmod(int(found[1]), 10)
    native = language.table["native_tens"][tens] + language.table["native_ones"][ones]
    return "스무" if found[1] == "20" else str(native)


@rule(
    r"1(?= ((?:(?!{function_word})\p{Ll}+e[mnrs]? ){0,2}\p{Lu}[\p{L}-]*)"
    r"|(?: bis |[-–])\d+ \p{Lu}|x\b|-\p{L})",
    only="de",
)
def german_one(found: Found) -> str | None:
    if found.follows(r"{label} |\d[-–:/]"):
        return None
    if found[1] in ("", "Uhr"):
        return "ein"
    return found.language.agreeing("1", found[1], found.before)


@rule(r"({number})(?= (?!{function_word}|{month})(\p{Ll}{2,}))", only="es fr it pt ru")
def before_noun(found: Found) -> str | None:
    return None if found.follows("{label} ") else found.language.agreeing(found[1], found[2])
