"""Numbers, money, times, dates and units, in the words that a person would say."""

import logging
import re
from collections.abc import Callable

log = logging.getLogger(__name__)

_CURRENCIES = {"$": "dollars", "£": "pounds", "€": "euros"}
_MAGNITUDES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
_DECADES = "twenties thirties forties fifties sixties seventies eighties nineties"
_AMOUNT = r"(\d[\d,]*(?:\.\d+)?)"
_YEAR = r"((?:1[5-9]|20)\d\d)"


def _magnitude(mark: str) -> str:
    return _MAGNITUDES.get(mark.lower(), mark)


# English forms that the library misreads, put in a form that it reads well.
_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\bUS(?=\$)", ""),
    (r"(?<!\S)[-−](?=[$£€]\d)", "minus "),
    (
        rf"([$£€]){_AMOUNT}(?:((?i:[kmbt]|bn))| (thousand|[mb]illion|trillion))\b",
        lambda m: f"{m[2]} {_magnitude(m[3] or m[4])} {_CURRENCIES[m[1]]}",
    ),
    (rf"\b{_AMOUNT}(k|M|bn)\b", lambda m: f"{m[1]} {_magnitude(m[2])}"),
    (
        r"(?:['’]|(?<=\b(?:the|his|her) )|(?<=\b(?:late|your) )|(?<=\bmy ))([2-9])0s\b",
        lambda m: _DECADES.split()[int(m[1]) - 2],
    ),
    (rf"(?<![\d-]){_YEAR}[-–]{_YEAR}(?![\d-])", r"\1 to \2"),
    (r"\b24/7\b(?!/)", "twenty-four seven"),
]


def has_numbers(text: str) -> bool:
    return any(map(str.isnumeric, text))


def read_numbers(text: str, language: str) -> str:
    """Where the library cannot, the digits stay, and the model reads them in its own way."""
    import spokenform  # takes half a second, which text without numbers need not pay

    if not spokenform.supports_language(language):
        return text
    for pattern, replacement in _REWRITES if language.lower().startswith("en") else ():
        text = re.sub(pattern, replacement, text)
    try:
        return spokenform.prepare(text, language=language, use_spacy=False).spoken_text
    except Exception as error:
        log.warning("numbers were left as digits: %s", type(error).__name__)
        return text
