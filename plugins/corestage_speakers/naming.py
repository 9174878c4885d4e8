"""Known speakers get their names, and the others letters, in the order in which they speak."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, product
from string import ascii_uppercase

import numpy as np

from corestage_runtime import Array
from corestage_speakers.pieces import unit
from corestage_stages import Segment

_SAME_VOICE = 0.45  # the least cosine between a reference and the mean of a speaker's pieces


def recognised(voices: Array, known: Mapping[str, Array]) -> dict[int, str]:
    """The name of each of `voices` that resembles a known one. Several may be one person's."""
    if not (known and len(voices)):
        return {}
    scores = voices @ unit(np.stack(list(known.values()))).T
    names = [list(known)[best] for best in scores.argmax(axis=1)]
    return {i: name for i, name in enumerate(names) if scores[i].max() >= _SAME_VOICE}


def named(
    parts: Iterable[tuple[int, Segment]], voices: Array, known: Mapping[str, Array]
) -> Iterator[Segment]:
    names = recognised(voices, known)
    labels = ("".join(letters) for n in count(1) for letters in product(ascii_uppercase, repeat=n))
    for speaker, segment in parts:
        if speaker not in names:
            names[speaker] = next(label for label in labels if label not in known)
        words = tuple(replace(word, speaker=names[speaker]) for word in segment.words)
        yield replace(segment, speaker=names[speaker], words=words)
