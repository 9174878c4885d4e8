"""Times of day, durations such as `1h 15m`, and the other things that a colon joins."""

import re

from corestage.text.reading.language import Language
from corestage.text.reading.rule import Found, rule

_HOUR = r"(?P<hour>2[0-4]|[01]?\d)"
_SECONDS = r"(?::(?P<second>[0-5]\d)(?:\.(?P<decimals>\d+))?)?"
_ZONE = r"(?P<zone>Z\b|(?<=T[\d:.]+|:\d\d:[\d.]+)[-+][01]\d:?[0-5]\d(?!:?\d))?"
_HALF_DAY = r" ?(?P<half>[AaPp])(?:\. ?[Mm]\b\.?|[Mm]\b)"
_DURATION_UNITS = {"d": "d", "h": "h", "hr": "h", "hrs": "h", "std": "h", "ms": "ms"}
_DURATION_UNITS |= {"m": "min", "min": "min", "mins": "min"}
_DURATION_UNITS |= {"s": "s", "sec": "s", "secs": "s", "sek": "s"}
_LARGEST_FIRST = ["d", "h", "min", "s", "ms"]


def _with_seconds_and_zone(found: Found, words: str, half_day: str = "") -> str:
    language, zone = found.language, found["zone"]
    parts = [words]
    if (found["second"] + found["decimals"]).strip("0"):
        second = str(int(found["second"]))
        if found["decimals"].strip("0"):
            second += language.decimal_mark + found["decimals"]
        parts += language.signs.get("&", ""), language.count(second, language.units["s"])
    parts += half_day, zone and "U T C"
    if offset := zone[1:].replace(":", "").strip("0") and zone[1:].replace(":", ""):
        parts.append(language.signs.get("+" if zone[0] == "+" else "−", zone[0]))
        parts += (language.cardinal(int(part)) for part in (offset[:2], offset[2:]) if int(part))
    return language.join(parts)


def _length(language: Language, amounts: list[tuple[str, str]], before: str) -> str:
    counts = (language.count(n.lstrip("0") or "0", language.units[u], before) for n, u in amounts)
    return language.join(counts)


def _stopwatch(found: Found) -> str:
    seconds = found["second"] + (found["decimals"] and found.language.decimal_mark)
    amounts = [(found["hour"], "h"), (found["minute"], "min"), (seconds + found["decimals"], "s")]
    said = [amount for amount in amounts if amount[0].strip("0")] or [("0", "s")]
    return _length(found.language, said, found.before)


@rule(
    rf"{_HOUR}(?:(?P<mark>[:.])(?P<minute>[0-5]\d){_SECONDS})?(?![:.]?\d)(?:{_HALF_DAY})?{_ZONE}",
    only="en",
)
def english_clock(found: Found) -> str | None:
    language, hour, minute = found.language, int(found["hour"]), int(found["minute"] or 0)
    in_range = found.precedes(r"(?: ?[-–] ?| to | and | until )\d\d?(?:[:.]\d\d)? ?(?i:[ap]\.?m)\b")
    if found["half"] or (found["mark"] and in_range):
        words = language.time(hour, minute) if minute else language.cardinal(hour)
        half_day = found["half"] and language.letters(found["half"].upper() + "M")
        return _with_seconds_and_zone(found, words, half_day)
    if found["mark"] == ".":
        is_amount = found.precedes(r" ?(?:{units}(?<! in)(?!\w)|{plural}|{scale}|percent|per\b)")
        is_appointed = found.follows(r"{appointment}.{0,30} {at_time} ")
        if is_amount or minute % 5 or not (is_appointed or found.precedes(" {of_clock}")):
            return None
    elif not found["mark"] or found.near("{ratio}"):
        return None
    if found["second"] and found.follows("{lasting} (?:{roughly} )?"):
        return _stopwatch(found)
    if not minute and found.precedes(" (?:o'clock|noon|midnight)"):
        return language.cardinal(hour)
    return _with_seconds_and_zone(found, language.time(hour, minute))


@rule(
    rf"{_HOUR}(?P<mark>[:.])(?P<minute>[0-5]\d){_SECONDS}(?![:.]?\d){_ZONE}"
    r"(?P<unit> ?(?:Uhr|h|Std\.?|Stunden|[Mm]in\.?|Minuten)(?!\w))?",
    only="de",
)
def german_clock(found: Found) -> str | None:
    language, unit = found.language, found["unit"].strip(" .").lower()
    is_sure = unit == "uhr" or found.precedes(r"(?: ?[-–] ?| bis | und )[\d:.]+ Uhr")
    if not is_sure and (found["mark"] == "." or found.near("{ratio}")):
        return None
    if unit.startswith("min"):
        return _length(language, [(found["hour"], "min"), (found["minute"], "s")], found.before)
    if unit.startswith("st") or (found["second"] and found.follows("{lasting} ")):
        return _stopwatch(found)
    return _with_seconds_and_zone(found, language.time(int(found["hour"]), int(found["minute"])))


@rule(
    rf"{_HOUR}(?:(?::| ?h ?)(?P<minute>[0-5]\d){_SECONDS}(?: ?(?:h|horas)\b)?)(?!:?\d){_ZONE}",
    only="es fr it pt th",
)
def clock(found: Found) -> str:
    words = found.language.time(int(found["hour"]), int(found["minute"]))
    return _with_seconds_and_zone(found, words)


@rule(r"({number})((?::{number})+)", only="en de es fr")
def ratio(found: Found) -> str:
    """`16:9` has a "to". Verses and lap times, as in `John 3:16` and `45:30`, have none."""
    language, numbers = found.language, found[0].split(":")
    is_lap_time = all(re.match(r"[0-5]\d(?!\d)", number) for number in numbers[1:])
    is_plain = found.follows("{scripture} ") or (is_lap_time and language.code == "en")
    link = " " if is_plain and not found.near("{ratio}") else f" {language.words['ratio']} "
    return link.join(map(language.number, numbers))


@rule(
    r"(?:(\d{1,3}(?:\.\d+)?) ?((?i:d|hrs?|h|std|mins?|ms|m|secs?|sek|s))(?!\p{L})\.?? ?){2,5}(?<! )"
    r"|(\d\d?)h([0-5]\d)\b",
    only="en de",
)
def duration(found: Found) -> str | None:
    """In `1h 15m`, the hour shows that the m is for minutes."""
    amounts = [(found[3], "h"), (found[4], "min")]
    if not found[3]:
        numbers, marks = found.match.captures(1), found.match.captures(2)
        amounts = [(n, _DURATION_UNITS[m.lower()]) for n, m in zip(numbers, marks, strict=True)]
    sizes = [_LARGEST_FIRST.index(unit) for _, unit in amounts]
    if sizes != sorted(set(sizes)):
        return None
    mark = found.language.decimal_mark
    return _length(found.language, [(n.replace(".", mark), u) for n, u in amounts], found.before)
