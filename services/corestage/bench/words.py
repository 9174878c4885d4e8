"""How far transcripts are from what was said."""

import re
from collections.abc import Iterable

import jiwer

_TITLES = {"mr": "mister", "mrs": "missus"}


def words(text: str) -> str:
    """Lower case, without punctuation, and with titles spelled out."""
    plain = re.findall(r"[\w']+", text.lower().replace("’", "'"))
    return " ".join(_TITLES.get(word, word) for word in plain)


def word_errors(references: Iterable[str], transcripts: Iterable[str]) -> float:
    """Percent, pooled."""
    return 100 * jiwer.wer(list(map(words, references)), list(map(words, transcripts)))
