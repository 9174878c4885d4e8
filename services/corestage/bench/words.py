"""How far transcripts are from what was said."""

import unicodedata
from collections.abc import Iterable

import jiwer
import regex

_TITLES = {"mr": "mister", "mrs": "missus"}
_WORD = regex.compile(r"\w+(?:'\w+)*")  # an apostrophe at either end is a quotation mark


def words(text: str) -> str:
    """Lower case, without punctuation, and with titles spelled out."""
    plain = _WORD.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'"))
    return " ".join(_TITLES.get(word, word) for word in plain)


def word_errors(references: Iterable[str], transcripts: Iterable[str]) -> float:
    """Percent, pooled."""
    return 100 * jiwer.wer(list(map(words, references)), list(map(words, transcripts)))


def character_errors(references: Iterable[str], transcripts: Iterable[str]) -> float:
    """Percent, pooled. Spaces do not count, as many languages have none."""
    said, heard = (
        [words(t).replace(" ", "") for t in texts] for texts in (references, transcripts)
    )
    return 100 * jiwer.cer(said, heard)
