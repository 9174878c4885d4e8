"""Signs between and beside words and numbers."""

from corestage.text.reading.language import forms_of
from corestage.text.reading.rule import Found, rule
from corestage.text.reading.rules.measures import UNIT, unit_name

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_AMOUNT = r"(?:{currencies} ?)?[-−]?\.?\d"
_DATE_NAME = r"(?:{month}|{weekday}|\b(?:{short_months}|{short_weekdays})\b\.?)"
_VARIABLE = r"(?<![\p{L}'])\p{L}(?![\p{L}'])"


def _in_sum(found: Found) -> bool:
    operand = r"(?:[\d.,()^²³ +*/×÷−-]|\b\p{L}\b|(?<=\d)\p{L}\b)+"
    return found.precedes(rf"{operand}(?:=|equals|ergibt)") or found.follows(
        rf"(?:=|{{calculate}} ){operand}"
    )


@rule(
    r"(?<![^\s(\[=<>~≈:/*×^，、：\p{Han}\p{Hiragana}])[-–−](?={currencies}?\.?\d)(?!\d\d?:\d\d)|−|(?<=\d[-–])-(?=\d)"
)
def minus(found: Found) -> str | None:
    """Only a dash that touches its number, and nothing on its left, is a minus."""
    return found.language.signs.get("−")


@rule(r"[-–]|(?<=\d)[~〜～](?=\d)")
def dash(found: Found) -> str | None:
    """A dash is "to" in a range and "minus" in a sum. Elsewhere it is a pause or a hyphen."""
    language = found.language
    to = language.words.get("to")
    if found.follows(rf"{_DATE_NAME} ?") and found.precedes(rf" ?{_DATE_NAME}"):
        return to
    if found.follows(rf"(?:[\d)²³]|{_VARIABLE}) ?") and found.precedes(rf" ?(?:[\d(]|{_VARIABLE})"):
        is_spaced = found.follows(" ")
        if _in_sum(found) and (is_spaced or not found.follows(r"=[ \d.]+")):
            return language.signs.get("−")
    ends_date = found.follows(r"\d(?:th|st|nd|rd|\.)? " + _DATE_NAME + " ?")
    if not (found.after_reading or ends_date or found.follows(r"\d ?")):
        return None
    if found.precedes(rf" ?(?:{_DATE_NAME} \d|{{open_end}})") or (
        found.follows(r"\b[IVX]+") and found.precedes(r"[IVX]+\b")
    ):
        return to
    if not found.precedes(rf" ?{_AMOUNT}"):
        return None
    return to if ends_date or _is_range(found) else None


def _is_range(found: Found) -> bool:
    if found.follows(r"(?:{serial}\.?:? #?|\p{L}-?|#|(?<![\d,.:])0|\d\.\d+\.)\d+"):
        return False
    if found.follows(r"(?<![:.\d])\d+-\d+") or found.precedes(r"\d+-\d"):  # 4-4-2
        return found.follows(r"\d{4}-\d\d-\d\d ?") and found.precedes(r" ?\d{4}-\d\d-")
    low = found.behind(r"(?<![\d.,:])([\d.,]*\d)(?: ?{units}|\.)? ?")
    high = found.ahead(r" ?{currencies}?[-−]?([\d.,]*\d)")
    pair = (low[1] if low else "", high[1] if high else "")
    if (pair[0] == pair[1] and not found.precedes(r" ?\d+:")) or pair == ("24", "7"):
        return False
    if not found.follows(" "):
        return True
    # With spaces around it, the dash may part a label from an amount: "Day 1 - 20 degrees".
    if found.follows(r"(?:\d:\d\d|\d ?(?i:[ap]\.?m)\.?|Uhr) "):
        return found.precedes(r" ?\d\d?(?:[:.]\d\d| ?(?i:[ap]\.?m)\b| Uhr)")
    if found.follows(r"{month} \d+(?:st|nd|rd|th)? "):
        return found.precedes(r" \d\d?(?:st|nd|rd|th|\W*$|,| {function_word})")
    if found.follows(r"(?:{label}|{numbered})(?<!s)\.? \d+\w? ") or not all(pair):
        return False
    first, last = (found.language.split(number)[0] for number in pair)
    return (len(first), first) <= (len(last), last)


@rule(
    rf"/ ?(?:(?!in ){UNIT}|(?P<noun>{{rate_nouns}})\b"
    r"|(?=\p{L}{3}|\d+ ?(?:{units}|{magnitudes})\b))"
)
def per(found: Found) -> str | None:
    """The slash of `$15/month` and `3 mm/h`."""
    language = found.language
    is_counted = found.follows(r"\d \p{L}+") and (found["unit"] or found.precedes("{period}"))
    is_name = found.follows(rf"(?:{_DATE_NAME}|\b[IVX]+|\p{{L}}\d+) ?")
    is_amount = found.after_reading and found.follows(r"\d.{0,12}|{units}") and not is_name
    if "per" not in language.words or not (is_amount or is_counted or found.follows(r"/{period}")):
        return None
    if found.follows(r"(?<!{currencies}[\d.,]*)\d ?") and not (
        found["unit"] or found["noun"] or found.precedes("{period}")
    ):
        return None
    noun = language.section("rate_nouns").get(found["noun"], "")
    if found["unit"]:
        noun = forms_of(unit_name(language, found["unit"], found["power"]))[0]
    if found["unit"] == "s" and found["power"] and "squared" in language.words:
        noun = f"{forms_of(language.units['s'])[0]} {language.words['squared']}"
    return language.join([language.words["per"], noun])


@rule(r"(?<=[\w)] ?)(?:\^ ?([-−]?\d+|\(-?\d+\)|\p{L}\b|(?=\())(?!\.\d)|([⁻]?[⁰¹²³⁴-⁹]+))", "en de")
def power(found: Found) -> str | None:
    language = found.language
    if found[2] and not found.follows(rf"[\d)]|{_VARIABLE}|\b(?:{{units}}|\p{{L}}\p{{L}}|sin|cos)"):
        return language.digits(found[2].translate(_SUPERSCRIPTS))  # a footnote's
    exponent = (found[1] or found[2]).translate(_SUPERSCRIPTS).replace("−", "-").strip("()")
    if exponent in ("2", "3"):
        return language.words["squared" if exponent == "2" else "cubed"]
    digits = exponent.lstrip("-")
    words = language.integer(digits) if digits.isdecimal() else digits
    return language.join([language.words["power"], language.signs["−"] * ("-" in exponent), words])


@rule(r"<=|>=|=<|<(?![-=<])|>(?![>])", only="en de es fr it pt")
def comparison(found: Found) -> str | None:
    """Not the brackets of `<name>`, nor the steps of `File > Save`."""
    language = found.language
    if found[0] == "<" and found.precedes(r"3(?: (?:you|u|dich)\b|3*$)"):
        return language.words.get("heart")
    if found[0] == ">" and found.follows(r"<[^\s\d<>][^<>]*(?<! )|>"):
        return None
    is_spaced = found.follows(r"^| ") and found.precedes(" ")
    is_tight = found.follows(_VARIABLE + r"|\d") and found.precedes(_VARIABLE + "(?!>)")
    if not (is_spaced or is_tight or len(found[0]) == 2 or found.precedes(rf" ?{_AMOUNT}")):
        return None
    is_menu = found.follows(r"\p{Lu}[\p{L}-]+(?: \p{L}+)? ") and found.precedes(r" \p{Lu}[\p{L}-]")
    if found[0] == ">" and is_menu:
        return language.words.get("then")
    return language.signs.get({"<=": "≤", "=<": "≤", ">=": "≥"}.get(found[0], found[0]))


@rule("#", only="en de es fr")
def hash_sign(found: Found) -> str | None:
    words = found.language.words
    if found.follows(r"\b[A-G]"):
        return words.get("sharp")
    if found.precedes(r" ?\d+(?!\w)| of\b"):
        return words["number"]
    is_tag = found.follows(r"^|[ (]") and found.precedes(r"\p{L}+\b")
    return "hashtag" if is_tag else found.language.section("characters").get("#")


@rule(r"[xX×*·](?!\p{L})", only="en de es fr")
def times(found: Found) -> str | None:
    """`3 x 4` is a size or a product, and `3x` is three times."""
    words, has_left = found.language.words, found.after_reading or found.follows(r"[\d)] ?")
    is_between = has_left and found.precedes(rf" ?(?:{_AMOUNT}|\(|[¼-¾])")
    if found[0] in "xX" and found.follows(r"\b0"):
        return None
    if found[0] in "*·":
        is_product = found.near("=") and found.follows(r"\w ?") and found.precedes(r" ?\w")
        is_bullet = found[0] == "·" and found.follows(" ")
        return words["times"] if is_product or (is_between and not is_bullet) else None
    if is_between:
        is_product = _in_sum(found) or found.precedes(r" ?10[\^⁰¹²³⁴-⁹⁻]| ?{currencies}")
        return words["times" if is_product else "by"]
    if found[0] == "×":
        return words["times"]
    is_algebra = found.near(r"=|\^|²") or found.precedes(r" ?[-+] ?\d")
    is_factor = found.follows(r"(?<![\p{L}.][\d.]*)\d[\d.,]*") and not is_algebra
    return words["times"] if is_factor else None


@rule(r"{signs}|{currencies}(?<!\w)")
def symbol(found: Found) -> str | None:
    language, sign = found.language, found[0]
    if sign in language.currencies:
        is_name = found.precedes(r"[\w{(]") or found.follows(r"\p{L}")
        return forms_of(language.currencies[sign][0])[0 if is_name else -1]
    if sign in ("<", ">", "−") or (sign.isalpha() and found.precedes(r"\p{L}{2}")):
        return None
    if sign == "=" and found.precedes(r"[)(D](?: |$)"):  # a smiley
        return ""
    if sign == "~" and not found.precedes(rf" ?{_AMOUNT}"):
        return None
    if sign in ("→", "->", "=>") and found.follows("^"):
        return ""
    return language.signs[sign]
