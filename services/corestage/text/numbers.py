"""Numbers, money, times, dates and units, in the words that a person would say."""

import logging

log = logging.getLogger(__name__)


def has_numbers(text: str) -> bool:
    return any(map(str.isnumeric, text))


def read_numbers(text: str, language: str) -> str:
    """Where the library cannot, the digits stay, and the model reads them in its own way."""
    import spokenform  # takes half a second, which text without numbers need not pay

    if not spokenform.supports_language(language):
        return text
    try:
        return spokenform.prepare(text, language=language, use_spacy=False).spoken_text
    except Exception as error:
        log.warning("numbers were left as digits: %s", type(error).__name__)
        return text
