"""Cut a sentence's phonemes into the pieces that are decoded, each as a whole."""

import re
import textwrap
from collections.abc import Iterator

_SHORTEST_CLAUSE = 16  # phonemes. The model says fewer poorly
_CLAUSE_END = re.compile(r"[,;:.!?…—][)”\"]? ")


def pieces(phonemes: str, most: int, early: bool) -> Iterator[str]:
    """None is longer than `most`. With `early`, the first ends with the first clause."""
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
