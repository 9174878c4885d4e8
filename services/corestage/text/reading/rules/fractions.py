"""What a slash between numbers means: a fraction, a score, a blood pressure or a plain pair."""

import unicodedata

from corestage.text.reading.language import forms_of
from corestage.text.reading.rule import Found, rule
from corestage.text.reading.rules.measures import UNIT, closes_quotation, describes_noun, unit_name

_USUAL_DENOMINATORS = (2, 3, 4, 5, 6, 8, 16, 32, 64)
_IDIOMS = ("24/7", "24/7/365", "9/11", "7/7", "7/11", "20/20")


@rule(
    r"(?:(?P<whole>\d{1,3})(?:[ -](?=\d)| ?(?=[¼-¾⅐-⅞])))?"
    r"(?:(?P<above>[1-9]\d{0,2})/(?P<below>[1-9]\d{0,3})(?P<th>(?:th|rd|nd)s?\b)?(?![.,/]?\d)"
    r"|(?P<sign>[¼-¾⅐-⅞]))"
    rf"(?:[ -]?(?!in )(?:{UNIT}|(?P<noun>{{measure_word}}))|(?P<inches>[\"”″]))?",
    only="en de es fr it pt zh",
)
def fraction(found: Found) -> str | None:
    written = unicodedata.normalize("NFKD", found["sign"]).split("⁄")
    above, below = map(int, written if found["sign"] else (found["above"], found["below"]))
    if not (found["sign"] or _is_fraction(found, above, below)):
        return None
    language, noun = found.language, found["noun"]
    if found["unit"]:
        noun = unit_name(language, found["unit"], found["power"])
    elif found["inches"] and "in" in language.units and not closes_quotation(found, '"'):
        noun = language.units["in"]
    if language.code == "en":
        return _in_english(found, above, below, noun)
    if language.code == "de":
        return _in_german(found, above, below, noun)
    whole = (
        [language.integer(found["whole"]), language.signs.get("&", "")] if found["whole"] else []
    )
    return language.join([*whole, language.fraction(above, below), forms_of(noun)[bool(whole)]])


def _is_fraction(found: Found, above: int, below: int) -> bool:
    if above >= below or found.follows(r"\d/"):
        return False
    if found["unit"] or found["noun"] or found["inches"] or found["th"]:
        return True
    if found.precedes(" {of_whole}"):
        return below <= 20 or below in (*_USUAL_DENOMINATORS, 100, 1000) or above == 1
    is_other = found.follows("(?:{dated}|{weekday},?|{label}) ") or found.near("{score}")
    is_other = is_other or found.precedes(" (?:time|Takt)\\b|-Takt")
    is_reduced = above % 2 == 1 or below % 2 == 1
    is_usual = below in _USUAL_DENOMINATORS or (below < 10 and found.near("[=+×]"))
    return is_usual and is_reduced and not is_other


def _in_english(found: Found, above: int, below: int, noun: str) -> str:
    language, singular = found.language, forms_of(noun)[0]
    words = language.fraction(above, below)
    is_adjective = describes_noun(found) or found.follows(r"\b[Aa]n? ")
    if singular == "inch" and found.precedes(r" (?!{function_word}|{dimension})\p{L}"):
        is_adjective = True
    if found["whole"]:
        part = f"a {words[4:]}" if above == 1 and below != 8 else words
        name = singular if is_adjective else forms_of(noun)[1]
        return language.join([language.integer(found["whole"]), "and", part, name])
    if found.follows(r"\b[Aa] ") or (below == 2 and (noun or found.precedes(" (?:of|an?|the) "))):
        words = words.removeprefix("one ")
    if not noun or is_adjective or found["noun"].endswith("s"):
        return language.join([words, singular])
    article = "an" if singular.startswith(("a", "e", "i", "o", "hour")) else "a"
    return language.join([words, "of" * (below != 2), article, singular])


def _in_german(found: Found, above: int, below: int, noun: str) -> str:
    language, (singular, *_, plural) = found.language, forms_of(noun)
    if found["whole"]:
        whole = "ein" if found["whole"] == "1" else language.integer(found["whole"])
        words = language.fraction(above, below)
        return language.join([f"{whole}einhalb" if below == 2 else f"{whole} {words}", plural])
    following = found.ahead(r" (\p{Lu}\p{L}+)")
    head = singular or (following[1] if following else "")
    if below != 2 or not head:
        return language.join([language.fraction(above, below), singular])
    one = language.agreeing("1", head, found.before)
    ending = {"eine": "e", "ein": "es" if language.pattern("{neuter}").match(head) else "er"}
    return language.join([one, "halb" + ending.get(one, "en"), singular])


@rule(r"({number})(?: ?/ ?({number})){1,3}(?![\w/]|[.,]\d)", only="en de es fr")
def slashed_pair(found: Found) -> str | None:
    language, written = found.language, [found[1], *found.match.captures(2)]
    if any(len(number) > 9 for number in written):
        return None
    values = [int(language.split(number)[0]) for number in written]
    first, second = values[:2]
    words = [language.number(number) for number in written]
    if 1000 < first < 2100 and second in (first + 1, (first + 1) % 100):
        return " ".join(map(language.year, values))
    if found[0] in _IDIOMS and not found.near("{score}"):
        return " ".join(words)
    link = _link(found, first, second) if len(written) == 2 else ""
    if link == "pressure" and language.code == "en" and first % 100:
        words[0] = language.year(first)
    if link:
        return f" {language.words[link]} ".join(words)
    is_date = max(values[:2]) <= 31 and found.follows("(?:{dated}|{weekday},?) ")
    if is_date:
        return " ".join(map(language.cardinal, values))
    is_pair = first == second or sum(values) == 100 or found.precedes(" time\\b|-Takt")
    is_pair = is_pair or (first == 20 and found.near("vision|eyesight"))
    return (" " if is_pair else f" {language.words['slash']} ").join(words)


def _link(found: Found, first: int, second: int) -> str:
    """The name of the word that the slash stands for, if the evidence is clear."""
    if found.precedes(r" ?[=+×*]") or found.follows(r"(?:[=+×*]|{calculate}) ?"):
        return "divided"
    if first > second and (found.near("{pressure}") or found.precedes(" ?mm ?Hg")):
        return "pressure"
    if first <= second and found.follows("{label} "):
        return "page_of"
    if (first <= second or second == 10) and found.near("{score}"):
        return "out_of"
    if first <= second:
        if found.follows("(?:{dated}|{weekday},?) ") or found.precedes(" vision"):
            return ""
        is_share = first + second != 100 and first != second and found.precedes(" {plural}")
        return "out_of" if second in (5, 10, 100) or is_share else ""
    return "pressure" if 90 <= first <= 220 and 50 <= second <= min(120, first - 20) else ""
