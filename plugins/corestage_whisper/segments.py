"""Turn a window's tokens into segments and words, on the stream's clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from corestage_runtime import Array, Script, Window
from corestage_stages import Segment, Word
from corestage_whisper.alignment import token_starts
from corestage_whisper.features import TICK
from corestage_whisper.listener import Heard, Listener
from corestage_whisper.search import Hypothesis
from corestage_whisper.vocabulary import Vocabulary

_LONG_PAUSE = 12  # frames (0.4 s): no word holds one
_SLACK = 0.15  # seconds of a word, such as a soft consonant, that voice detection may miss


@dataclass(frozen=True)
class Stretch:
    """The text between two timestamps, in seconds from the start of the window."""

    text: Hypothesis
    start: float
    end: float


def segments(listener: Listener, heard: Heard) -> Script[list[Segment]]:
    vocabulary, window = listener.model.vocabulary, heard.window
    stretches = written(heard, vocabulary)
    times = None
    if stretches and listener.options.word_timestamps:
        times = yield from _token_times(listener, heard, stretches)
    found = []
    firsts = accumulate((len(stretch.text.tokens) for stretch in stretches), initial=0)
    for stretch, first in zip(stretches, firsts, strict=False):
        start, end = window.start + stretch.start, window.start + stretch.end
        words: tuple[Word, ...] = ()
        if times is not None:
            words = tuple(_words(listener, heard, stretch.text, times[first:]))
            start, end = words[0].start, words[-1].end
        text = vocabulary.decode(stretch.text.tokens).strip()
        found.append(Segment(text, round(start, 3), round(end, 3), heard.language, words=words))
    return found


def written(heard: Heard, vocabulary: Vocabulary) -> list[Stretch]:
    """One for each segment."""
    return [s for s in _stretches(heard, vocabulary) if vocabulary.decode(s.text.tokens).strip()]


def _stretches(heard: Heard, vocabulary: Vocabulary) -> Iterator[Stretch]:
    whole, seconds = heard.hypothesis, heard.window.seconds
    first, start, closed = 0, 0.0, False
    for i, token in enumerate(whole.tokens):
        if token >= vocabulary.first_timestamp:
            time = min(seconds, (token - vocabulary.first_timestamp) * TICK)
            if first < i:
                yield Stretch(whole[first:i], start, time)
                closed = True
            first, start = i + 1, time
    # Text that the length limit cut off is better heard again, if there is a place to start from.
    if whole.complete or not closed:
        yield Stretch(whole[first:], start, seconds)


def _token_times(listener: Listener, heard: Heard, stretches: Sequence[Stretch]) -> Script[Array]:
    """When each token starts and the last one ends. The heads align best with no timestamps."""
    model = listener.model
    opening = model.vocabulary.opening(heard.language, listener.options.task, timestamps=False)
    text = [token for stretch in stretches for token in stretch.text.tokens]
    scores = yield from model.attention(heard.audio, [*opening, *text][: model.context])
    starts = token_starts(scores, skipped=len(opening) - 1)
    return np.pad(starts * TICK, (0, len(text) + 1 - len(starts)), "edge")


def _words(listener: Listener, heard: Heard, text: Hypothesis, times: Array) -> Iterator[Word]:
    vocabulary, window = listener.model.vocabulary, heard.window
    written_in = "en" if listener.options.task == "translate" else heard.language
    for places in vocabulary.words(text.tokens, written_in):
        if not (word := vocabulary.decode(text.tokens[places.start : places.stop]).strip()):
            continue
        # Punctuation is not spoken: its time is the pause that follows the word.
        spoken = [i for i in places if not vocabulary.is_punctuation(text.tokens[i])] or places
        start, end = _without_pauses(times[spoken[0]], times[spoken[-1] + 1], window.speech)
        confidence = float(np.exp([text.scores[i] for i in spoken]).mean())
        yield Word(word, round(window.start + start, 3), round(window.start + end, 3), confidence)


def _without_pauses(start: float, end: float, speech: Array) -> tuple[float, float]:
    """Alignment finds where words end, so a word's span starts with any pause before it."""
    first = round(start * Window.PER_SECOND)
    voiced = first + np.flatnonzero(speech[first : round(end * Window.PER_SECOND)])
    runs = np.split(voiced, np.flatnonzero(np.diff(voiced) > _LONG_PAUSE) + 1)
    if (run := next((run for run in reversed(runs) if len(run) > 1), None)) is None:
        return float(start), float(end)
    earliest = run[0] / Window.PER_SECOND - _SLACK
    latest = (run[-1] + 1) / Window.PER_SECOND + _SLACK
    return float(max(start, earliest)), float(min(end, latest))
