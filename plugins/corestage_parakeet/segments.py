"""Turn a window's tokens into words and sentences, on the stream's clock."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from corestage_parakeet.features import SAMPLE_RATE
from corestage_parakeet.model import FRAME
from corestage_parakeet.search import Token
from corestage_runtime import Window
from corestage_stages import Word

_TICK = FRAME / SAMPLE_RATE  # seconds
_SENTENCE_END = re.compile(r"[.?!…]$")
_ABBREVIATION = re.compile(r"([A-Z]|Mrs?|Ms|Dr|Prof|St|Sra?|\d{1,2})\.")
_PAUSE = 1.0  # seconds that end a segment, even within a sentence


def words(tokens: Sequence[Token], window: Window) -> list[Word]:
    def time(frame: int) -> float:
        return round(window.start + min(frame * _TICK, window.seconds), 3)

    groups = list(_by_word(tokens))
    found = []
    for index, group in enumerate(groups):
        # Punctuation is not spoken: the model writes it somewhere in the pause that follows.
        spoken = [token for token in group if any(map(str.isalnum, token.piece))] or group
        end = spoken[-1].frame + max(spoken[-1].duration, 1)
        if following := groups[index + 1 : index + 2]:
            end = min(end, following[0][0].frame)
        text = "".join(token.piece for token in group).strip()
        confidence = fmean(token.probability for token in spoken)
        found.append(Word(text, time(group[0].frame), time(end), confidence))
    return found


def sentences(words: Sequence[Word]) -> list[Sequence[Word]]:
    cuts = [i for i in range(1, len(words)) if _ends_between(words[i - 1], words[i])]
    return [words[start:end] for start, end in pairwise([0, *cuts, len(words)]) if start < end]


def _by_word(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    starts = [i for i, token in enumerate(tokens) if i == 0 or token.piece.startswith(" ")]
    for start, end in pairwise([*starts, len(tokens)]):
        if any(token.piece.strip() for token in tokens[start:end]):
            yield tokens[start:end]


def _ends_between(word: Word, following: Word) -> bool:
    stop = _SENTENCE_END.search(word.text) and not _ABBREVIATION.fullmatch(word.text)
    return bool(stop and not following.text[0].islower()) or following.start - word.end >= _PAUSE
