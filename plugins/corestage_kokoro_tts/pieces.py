"""Cut a sentence's phonemes into the pieces that are decoded, each as a whole."""

import re
import textwrap
from collections.abc import Iterator

_SHORTEST_CLAUSE = 16  # phonemes. The model says fewer poorly
_CLAUSE_END = re.compile(r"[,;:.!?…—][)”\"]? ")
_LONG_CLAUSE = 80  # phonemes, or about 5 s
# English words that a speaker may pause before: because, before, although, unless, until, while,
# when, where, which and but.
_CONJUNCTION = re.compile(
    r" (?:bɪkˈ.z|b.fˌɔː?ɹ?|ɔː?lðˈ.|ʌnlˈɛs|ʌntˈɪl|wˌIl|wˌ?ɛn|wˌɛː?ɹ?|wˌɪʧ|bˌʌt) "
)


def pieces(phonemes: str, most: int, early: bool) -> Iterator[str]:
    """None is longer than `most`. With `early`, the first ends with the first clause."""
    if early:
        phonemes = _with_early_comma(phonemes)
    while phonemes:
        last = min(most, len(phonemes) - _SHORTEST_CLAUSE)
        ends = [found.end() for found in _CLAUSE_END.finditer(phonemes, _SHORTEST_CLAUSE, last)]
        if ends and early:
            cut = ends[0]
        elif len(phonemes) <= most:
            cut = len(phonemes)
        elif ends:
            cut = ends[-1]
        else:  # between words, near the middle if there are two pieces left
            cut = len(textwrap.wrap(phonemes[: most + 1], min(most, len(phonemes) // 2))[0])
        yield phonemes[:cut].strip()
        phonemes, early = phonemes[cut:].strip(), False


def _with_early_comma(phonemes: str) -> str:
    """A long first clause gets one before a conjunction, so that its tune stays open when cut."""
    end = _CLAUSE_END.search(phonemes, _SHORTEST_CLAUSE)
    length = end.start() if end else len(phonemes)
    found = _CONJUNCTION.search(phonemes, 2 * _SHORTEST_CLAUSE, length - _SHORTEST_CLAUSE)
    if length <= _LONG_CLAUSE or not found:
        return phonemes
    return f"{phonemes[: found.start()]},{phonemes[found.start() :]}"
