"""Amounts of money, whose sign is written first but said last."""

from corestage.text.reading.language import forms_of
from corestage.text.reading.rule import Found, rule
from corestage.text.reading.rules.measures import describes_noun

_SCALE = r"(?: (?P<scale>{scale})|(?: (?=\p{L}{2}|.{currencies}))?(?P<short>{magnitudes})(?!\w))?"
_NO_CENTS = r"(?:[,.][-–]{1,2})?"
# The start of a range that shares its sign or its scale with the end: "$5-10", "$2 to 3 million".
_LOW = (
    r"(?P<low>{number})(?P<low_short>{magnitudes})?"
    r"(?:[-–]|(?: to | [-–] )(?={number}(?: {scale}|{magnitudes}\b)))"
)


@rule(
    rf"(?P<sign>{{currencies}}) ?(?P<minus>[-−])?(?:{_LOW}(?:(?P=sign))?)?"
    rf"(?P<amount>{{number}}|\.\d\d\b){_NO_CENTS}{_SCALE}(?: (?P<code>{{currencies}})(?<=\w)\b)?"
)
def sign_first(found: Found) -> str:
    language = found.language
    words = _amount(found, found["code"] or found["sign"])
    if found["low"]:
        scale = language.section("magnitudes").get(found["low_short"], "")
        low = language.join([language.number(found["low"]), forms_of(scale)[-1]])
        if language.split(found["low"])[1] and not (found["scale"] or found["short"]):
            low = _with_cents(found, found["low"], found["sign"])
        words = language.join([low, language.words.get("to", "-"), words])
    return language.join([found["minus"] and language.signs.get("−", "-"), words])


@rule(rf"(?P<amount>{{number}}){_NO_CENTS}{_SCALE} ?(?P<sign>{{currencies}})(?!\w)(?! ?\d)")
def sign_last(found: Found) -> str:
    return _amount(found, found["sign"])


def _amount(found: Found, sign: str) -> str:
    language, amount = found.language, found["amount"]
    if amount.startswith("."):
        amount = f"0{language.decimal_mark}{amount[1:]}"
    singular, *_, plural = forms_of(language.currencies[sign][0])
    is_adjective = describes_noun(found)
    if scale := found["scale"] or language.section("magnitudes").get(found["short"]):
        noun = singular if is_adjective else plural
        if language.pattern("{takes_of}").match(scale):
            is_elided = language.code == "fr" and noun[0] in "aeiou"
            noun = f"d'{noun}" if is_elided else f"{language.words['of']} {noun}"
        return language.join([language.count(amount, scale, found.before), noun])
    if is_adjective and not language.split(amount)[1]:
        return language.join([language.number(amount), singular])
    return _with_cents(found, amount, sign)


def _with_cents(found: Found, amount: str, sign: str) -> str:
    language = found.language
    unit, *cent = language.currencies[sign]
    whole, decimals = language.split(amount)
    if not cent or len(decimals) > 2:
        return language.count(amount, unit, found.before)
    units, cents = language.count(whole, unit, found.before), decimals.ljust(2, "0").lstrip("0")
    if not cents:
        return units
    if not whole.strip("0"):
        return language.count(cents, cent[0], found.before)
    return language.words["money"].format(
        units=units, cents=language.count(cents, cent[0]), number=language.integer(cents)
    )
