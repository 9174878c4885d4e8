"""Dates, years and decades, and the short names of months and weekdays."""

from corestage.text.reading.english import English, plural_of
from corestage.text.reading.rule import Found, rule

_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_TH = r"(?:st|nd|rd|th)?"
_ANY_MONTH = r"(?:{month}|\b{short_months}\b\.?)"
_ANY_WEEKDAY = r"(?:{weekday}|\b{short_weekdays}\b\.?)"
_LINK = r"(?: ?[-–/&] ?|, | (?:to|through|thru|until|and|or|bis|und|oder) )"
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def is_date(day: int, month: int) -> bool:
    return 1 <= month <= 12 and 1 <= day <= _DAYS_IN_MONTH[month - 1]


def _date(found: Found, day: int, month: int, year: str) -> str | None:
    if not (found.language.months and is_date(day, month)):
        return None
    return found.language.date(day, month, year, found.before)


@rule(r"([12]\d{3})([-/.])(\d\d?)\2(\d\d?)(?![-/.]?\d)(T(?=\d\d:\d\d))?")
def year_first(found: Found) -> str | None:
    if found[2] == "." and len(found[3] + found[4]) < 4:  # more likely a version
        return None
    words = _date(found, int(found[4]), int(found[3]), found[1])
    return f"{words} {found.language.words.get('at', '')}" if words and found[5] else words


@rule(r"(\d\d?)(\. ?|[-/])(\d\d?)\2([12]\d{3}|\d\d)(?![-/.]?\d)")
def year_last(found: Found) -> str | None:
    language, day, month = found.language, int(found[1]), int(found[3])
    has_stops = found[2].startswith(".")
    if found.follows("{version} ?"):
        return None
    if len(found[4]) == 2 and found[2] != "/":
        in_full = len(found[1] + found[3]) == 4
        is_dated = found.follows(r"{dated}(?<!the) ")
        if not (is_dated or (in_full and has_stops and language.code != "en")):
            return None
    month_first = isinstance(language, English) and language.american and not has_stops
    if month > 12 or (month_first and day <= 12):
        day, month = month, day
    return _date(found, day, month, found[4])


@rule(r"(\d\d?)-({short_months}|{month})-(\d{4}|\d\d)\b", only="en de")
def month_by_name(found: Found) -> str | None:
    name = found.language.section("short_months").get(found[2], found[2])
    return _date(found, int(found[1]), found.language.months.index(name) + 1, found[3])


@rule(r"(\d\d?)\.(\d\d?)\.(?!\d)", only="de")
def german_day_and_month(found: Found) -> str | None:
    if found.follows("(?:{label}|{version}) ") or not (
        found.follows(r"(?:{dated}|{weekday},?) |[-–] ?") or found.precedes(r" \p{Ll}| ?[-–,]")
    ):
        return None
    return _date(found, int(found[1]), int(found[2]), "")


@rule(rf"(?<={_ANY_MONTH} (?:{_DAY}{_TH}{_LINK})*)({_DAY}){_TH}(?![\w%°]|[.,:/]\d)", only="en")
def day_after_month(found: Found) -> str | None:
    """Not the number in `In March 5 people left`, nor the hour in `March 5, 9 am`."""
    is_first = found.follows(rf"{_ANY_MONTH} ")
    if found.precedes(r" ?(?i:[ap]\.?m)\b| o'clock| {scale}| {units}(?<! in)(?!\w)| percent"):
        return None
    if found.precedes(" {plural}") and not (is_first and found.follows(r"{dated} \S+ ")):
        return None
    if found.follows(", ") and not found.precedes(rf"{_LINK}{_DAY}\b|,? (?:and|or) \d"):
        return None
    if found.follows(" [-–] ") and found.precedes(r" (?!{function_word})\p{Ll}"):
        return None
    if found.precedes(rf" {_ANY_MONTH}") and not is_first:
        return None
    return found.language.ordinal(int(found[1]))


@rule(rf"({_DAY}){_TH}(?=((?:{_LINK}{_DAY}{_TH}){{0,4}})( of)?[ -]{_ANY_MONTH})", only="en")
def english_day(found: Found) -> str | None:
    if found.follows("{label} ") or (found[3] and found[0].isdecimal()):
        return None
    words = found.language.day(int(found[1]), found.before)
    return words if found[2] or found[3] else f"{words} of"


@rule(rf"({_DAY})\.?(?= (?:de )?{{month}})", only="cs fr it pt")
def day(found: Found) -> str:
    return found.language.day(int(found[1]))


@rule(r"(\d{4})[年년]|(\d\d?)([月월])|(?<=[月월] ?)(\d\d?)(?=[日号일])", only="ja ko zh")
def east_asian(found: Found) -> str:
    language = found.language
    if found[1]:
        return language.year(int(found[1])) + found[0][-1]
    words = language.cardinal(int(found[2] or found[4])) + found[3]
    return {"육월": "유월", "십월": "시월"}.get(words, words)


@rule(r"(1\d{3}|20\d\d)(?![\d%°]|[.,]\d)", only="en de")
def year(found: Found) -> str | None:
    counts = found.precedes(
        r"(?:(?: ?[-–] ?| to | bis )\d+)?[ -](?:{plural}|{scale}|{units}(?<!in)\b)"
    )
    if counts and not found.follows(rf"(?:{{year_cue}}|{_ANY_MONTH}(?: {_DAY}{_TH},?)?) "):
        return None
    if found.follows(r"[=+×*÷] ?|\d\.") or found.precedes(" ?[=+×*÷]"):
        return None
    value = int(found[0])
    return found.language.year(value) if value >= 1010 else None


@rule(r"('?)(\d{1,3}0)'?s\b", only="en")
def english_decade(found: Found) -> str | None:
    """`30s` is a decade, or a range of ages or degrees, unless the words around it tell of time."""
    value = int(found[2])
    if value in (10, 100, 1000) and found.precedes(" of"):
        return {10: "tens", 100: "hundreds", 1000: "thousands"}[value]
    is_sure = "'" in found[0] or found.precedes(r"(?:,? (?:and |or )?\d0s)* {of_decade}")
    if not is_sure and (value == 10 or 100 <= value < 1000 or value > 2090):
        return None
    is_time = found.follows(r"{lasting} (?:{roughly} )?(?:\d+s? ?(?:[-–]|to) ?)?|[<>~=] ?")
    if found.follows(r"\b(?i:in|for|than) ") and found.precedes(r" (?!{function_word})\p{L}"):
        is_time = False  # "in 90s Britain"
    if not is_sure and value < 1000 and (is_time or found.precedes(" {of_time}")):
        return None
    return plural_of(found.language.year(value)) if value else "two thousands"


@rule(r"(\d{1,4})-?(er[n]?|ger)\b", only="de")
def german_decade(found: Found) -> str:
    return found.language.year(int(found[1])) + found[2].removeprefix("g")


@rule(r"({short_months})\b\.?", only="en de")
def short_month(found: Found) -> str | None:
    """Jan is also a name, so a date must stand beside it."""
    has_day = found.follows(rf"\b{_DAY}(?:{_TH}|\.)(?: of)?[ -]")
    has_number = found.precedes(rf" (?:{_DAY}{_TH}\b(?! {{plural}})|[12]\d{{3}}\b|'\d\d)")
    in_range = found.follows(rf"{_ANY_MONTH}{_LINK}") or found.precedes(_LINK + _ANY_MONTH)
    is_no_name = found[1] not in ("Jan", "Mar", "Jun", "Jul") and found.follows("{year_cue} ")
    if not (has_day or has_number or in_range or is_no_name):
        return None
    return found.language.section("short_months")[found[1]]


@rule(r"({short_weekdays})\b(?!')\.?", only="en de")
def short_weekday(found: Found) -> str | None:
    """Sun, Sat and Wed are also words, as are So and Do in German."""
    time = r"\d\d?(?::\d\d|\.\d| ?[ap]\.?m\b|/\d| ?[-–] ?\d| Uhr)"
    date = rf"{_DAY}(?:{_TH}|\.) {_ANY_MONTH}|{_ANY_MONTH} \d|\d{{4}}-\d\d"
    is_dated = found.precedes(rf"[,:]? (?:at |from )?(?:{time}|{date})")
    in_range = found.follows(_ANY_WEEKDAY + _LINK) or found.precedes(_LINK + _ANY_WEEKDAY)
    is_announced = found.follows("{weekday_cue} ") and not found.precedes(r" \p{Lu}")
    if not (in_range or is_announced or (is_dated and not found.follows(r"\b[Tt]he "))):
        return None
    return found.language.section("short_weekdays")[found[1]]
