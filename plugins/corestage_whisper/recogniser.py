"""Whisper's answer for one window: of a recording, of live speech, or as a draft."""

import numpy as np

from corestage_runtime.audio.segmenter import PER_SECOND
from corestage_runtime.decoding.lockstep import Script
from corestage_runtime.recognition.recogniser import Hints
from corestage_runtime.recognition.windows import Window
from corestage_stages import Finish, Item, Segment, Word
from corestage_whisper.listener import Heard, Listener
from corestage_whisper.search import NOTHING, Hypothesis
from corestage_whisper.segments import segments, written

_UNHEARD = PER_SECOND  # frames of speech outside every segment that are worth another look
_LAST_WORDS = 12  # characters


class WhisperRecogniser:
    def __init__(self, listener: Listener) -> None:
        self._listener, self._vocabulary = listener, listener.model.vocabulary
        self._drafted = NOTHING  # the last draft that ran to its end

    def __call__(self, window: Window, hints: Hints) -> Script[list[Item]]:
        if not self._listener.options.windows.live:
            return (yield from _window(self._listener, window))
        heard = yield from self._listener.hear(
            window, start=self._tokens_of(hints.stable), language=hints.language, draft=hints.draft
        )
        text = heard.hypothesis
        limit = [] if text.complete else [Finish("length", output_tokens=len(text.tokens))]
        if not hints.draft:
            return [*(yield from segments(self._listener, heard)), *limit]
        if text.complete:
            self._drafted = text
        return [self._untimed(heard), *limit]

    def _tokens_of(self, stable: str) -> Hypothesis:
        """Stable text is the start of a draft, which has its tokens and their scores."""
        starts = (self._drafted[:count] for count in range(len(self._drafted.tokens) + 1))
        return next((start for start in starts if self._text(start).startswith(stable)), NOTHING)

    def _untimed(self, heard: Heard) -> Segment:
        text, start = heard.hypothesis, heard.window.start
        parts = [
            text[p.start : p.stop] for p in self._vocabulary.words(text.tokens, heard.language)
        ]
        words = (Word(self._text(p), start, start, float(np.exp(p.scores).mean())) for p in parts)
        return Segment(self._text(text), start, start, heard.language, words=tuple(words))

    def _text(self, hypothesis: Hypothesis) -> str:
        return self._vocabulary.decode(hypothesis.tokens).strip()


def _window(listener: Listener, window: Window, language: str = "") -> Script[list[Item]]:
    """Whisper sometimes skips a sentence or stops early. Such speech is heard again, by itself."""
    heard = yield from listener.hear(window, language=language)
    found = yield from segments(listener, heard)
    items: list[Item] = []

    def recover(start: float, end: float) -> Script[bool]:
        missed = window.between(start, end)
        if again := _UNHEARD <= missed.speech.sum() < window.speech.sum():
            items.extend((yield from _window(listener, missed, heard.language)))
        return bool(again)

    trust_words = _words_show_the_end(listener, heard)
    reached = 0.0  # seconds into the window
    for segment, stretch in zip(found, written(heard, listener.model.vocabulary), strict=True):
        yield from recover(reached, min(stretch.start, segment.start - window.start))
        items.append(segment)
        reached = segment.end - window.start
        # A number can take seconds to say, and its few tokens are timed too early.
        if not trust_words or any(map(str.isdigit, segment.text[-_LAST_WORDS:])):
            reached = max(reached, stretch.end)
    if not (yield from recover(reached, window.seconds)) and not heard.hypothesis.complete:
        items.append(Finish("length", output_tokens=len(heard.hypothesis.tokens)))
    return items


def _words_show_the_end(listener: Listener, heard: Heard) -> bool:
    """A closing timestamp can reach past speech that was skipped, which well-timed words do not."""
    options = listener.options
    timed = options.timestamps and options.task == "transcribe" and listener.model.aligns_well
    return timed and heard.hypothesis.complete
