"""Roman numerals. eSpeak puts the word "roman" in front of any that it finds."""

import re
from itertools import pairwise

from corestage.text.reading.german import German
from corestage.text.reading.rule import Found, rule

_WELL_FORMED = re.compile("M{0,3}(C[MD]|D?C{0,3})(X[CL]|L?X{0,3})(I[XV]|V?I{0,3})")
_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_EARLIER = r"(?:[IVXL]+(?: ?[-–/&] ?|, |,? (?:and|or|to|through|und|bis|et|y) ))*"


def roman_value(written: str) -> int:
    """0 if it is no numeral."""
    if not _WELL_FORMED.fullmatch(written):
        return 0
    values = [_VALUES[letter] for letter in written]
    return sum(-value if value < after else value for value, after in pairwise([*values, 0]))


@rule(r"([IVX]+)(?:e|ème|ᵉ|(?<=\bI)(?:er|re|ère))\b", only="fr")
def century(found: Found) -> str | None:
    value = roman_value(found[1])
    if not value or (found[0] in ("Ve", "Xe", "Ire", "Ie") and not found.precedes(r" \p{L}")):
        return None
    return "première" if found[0].endswith("re") else found.language.ordinal(value)


@rule(r"([IVXLCDM]+|[ivx]{2,})\b(?!-\p{Ll}|\.\p{L}|&)(\.(?=[ ,]|$))?", only="en de es fr it pt")
def numeral(found: Found) -> str | None:
    written, value = found[1], roman_value(found[1].upper())
    if not value or (found.follows(r"[\d'./]") and not found.follows(r"[IVX]/")):
        return None
    stop = "." if found[2] and not found.precedes("$") else ""
    if written.islower():
        is_item = found.follows(r"\(|^") and (found.precedes(r"\)") or stop)
        is_number = is_item or found.follows("{numbered} ") or written in ("ii", "iii")
        return found.language.cardinal(value) + stop if is_number else None
    if words := _ruler(found, value):
        return words if found.language.code == "de" else words + stop
    if isinstance(found.language, German) and stop and (noun := found.ahead(" ({ranked})")):
        return found.language.ordinal_for(value, noun[1], found.before)
    if _is_number(found, written):
        return found.language.cardinal(value) + stop
    is_misread = len(written) > 1 and set(written) <= set("IVX")
    return found.language.letters(written) + stop if is_misread else None


def _ruler(found: Found, value: int) -> str | None:
    language, written = found.language, found[1]
    is_named = found.follows(r"(?=\p{Lu}){ruler} (?:\p{Lu}\p{Ll}+ (?=II|IV))?")
    if language.code == "de" and found[2] and found.precedes(r",| \p{Ll}"):  # an ordinal's stop
        is_named = found.follows(r"\p{Lu}\p{Ll}+(?<!{numbered}) ") and (is_named or value > 1)
    if value > 39 or not is_named:
        return None
    if language.code == "en":
        is_titled = found.follows(r"(?:{royal} |^|, (?:and |but )?|\b(?:of|under|by) )\w+ ")
        is_word = written == "I" and not (is_titled or found.precedes(r"$|[,;)]|'s| of "))
        is_initial = len(written) == 1 and found[2] and found.precedes(r" \p{Lu}")
        is_pronoun = written == "I" and found.precedes(r"'[mdlv]| {after_pronoun}")
        is_pronoun = is_pronoun and not found.follows(r"(?:^|[;,] ){royal} \w+ ")
        if is_word or is_initial or is_pronoun:
            return None
        return f"the {language.ordinal(value).title()}"
    is_queen = found.follows("{queen} ")
    if language.code == "de":
        ordinal = language.ordinal(value).capitalize()
        if found.follows(r"{dative} (?:\p{Lu}\p{L}+ ){1,2}"):
            return f"{'der' if is_queen else 'dem'} {ordinal}n"
        return f"{'die' if is_queen else 'der'} {ordinal}"
    if value > {"fr": 1, "it": 39}.get(language.code, 10):
        return language.cardinal(value)
    return re.sub("o$", "a", language.ordinal(value)) if is_queen else language.ordinal(value)


def _is_number(found: Found, written: str) -> bool:
    if found.follows(rf"{{numbered}}\.? {_EARLIER}"):
        if written == "I" and found.language.code == "en":
            return _is_no_pronoun(found)
        return written[0] in "IVX" or (len(written) > 1 and written not in ("CD", "DC", "MD", "MC"))
    is_heading = found.follows("^") and (found[2] or found.precedes(r"$|:| [-–—]"))
    if is_heading and set(written) <= set("IVX") and len(written) > 1:
        return True
    if written == "IV":
        is_titled = found.follows(r"\b(?!{function_word})\p{Lu}\w+ ")
        return is_titled and not found.precedes(" {medical}")
    if written in ("XX", "XXX"):
        return False
    return len(written) > 1 and set(written) <= set("IVX")


def _is_no_pronoun(found: Found) -> bool:
    """`Part I is short`, but `the part I like`."""
    if found.precedes(r"'[mdlv]| {after_pronoun}") and not found.follows("World War "):
        return False
    is_title = found.follows(r"\b\p{Lu}\p{L}+\.? ")
    return is_title or found.precedes(r"$|[,:;)/–-]| (?:and|or|to) [IVX]+\b| {of_stage}")
