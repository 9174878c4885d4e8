"""Whisper's answer for one window: of a recording, of live speech, or as a draft."""

import math

from corestage_runtime import Hints, Script, Window
from corestage_stages import Finish, Item, Segment, Word
from corestage_whisper.listener import Heard, Listener, Sound
from corestage_whisper.search import NOTHING, Hypothesis
from corestage_whisper.segments import segments, written

_UNHEARD = Window.PER_SECOND  # frames of speech outside every segment that are worth another look
_LAST_WORDS = 12  # characters


class WhisperRecogniser:
    def __init__(self, listener: Listener) -> None:
        self._listener, self._vocabulary = listener, listener.model.vocabulary
        self._drafted = NOTHING  # the last draft that ran to its end

    def __call__(self, window: Window, hints: Hints) -> Script[list[Item]]:
        sounds = yield from self._listener.sounds(window, hints.language, hints.draft)
        start = self._tokens_of(hints.stable) if len(sounds) == 1 else NOTHING
        items: list[Item] = []
        for sound in sounds:
            if self._listener.options.windows.live:
                items += yield from self._utterance(sound, start, hints.draft)
            else:
                items += yield from _passage(self._listener, sound)
        return items

    def _utterance(self, sound: Sound, start: Hypothesis, draft: bool) -> Script[list[Item]]:
        heard = yield from self._listener.hear(sound, start, draft)
        text = heard.hypothesis
        limit = [] if text.complete else [Finish("length", output_tokens=len(text.tokens))]
        if not draft:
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
        words = (Word(self._text(p), start, start, math.exp(sum(p.scores))) for p in parts)
        return Segment(self._text(text), start, start, heard.language, words=tuple(words))

    def _text(self, hypothesis: Hypothesis) -> str:
        return self._vocabulary.decode(hypothesis.tokens).strip()


def _passage(listener: Listener, sound: Sound) -> Script[list[Item]]:
    """Whisper sometimes skips a sentence or stops early. Such speech is heard again, by itself."""
    window, heard = sound.window, (yield from listener.hear(sound))
    found = yield from segments(listener, heard)
    items: list[Item] = []

    def recover(start: float, end: float) -> Script[bool]:
        missed = window.between(start, end)
        if again := _UNHEARD <= missed.speech.sum() < window.speech.sum():
            alone = yield from listener.sound(missed, heard.language)
            items.extend((yield from _passage(listener, alone)))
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
