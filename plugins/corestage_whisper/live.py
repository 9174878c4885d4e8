"""Recognise speech as it is spoken: partial results, and a final one at each pause."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from corestage_runtime.decoding.lockstep import Script, next_input
from corestage_stages import Context, Finish, Notice, Priority, Segment, State
from corestage_whisper.listener import Heard, Listener
from corestage_whisper.search import NOTHING, Hypothesis
from corestage_whisper.segments import segments
from corestage_whisper.windows import LIVE_SEARCH, LONGEST, Cutter, Window

_INTERVAL = 0.5  # seconds of new audio for each partial result, at least
_FRESH = 0.3  # seconds off the speaker's pace, beyond which a partial result would be stale
_REPORTED = 4.0  # seconds off that pace, at which the client is told
_UNSETTLED = 2  # words at the end of a draft, which more audio often changes


class Pace:
    """How far the work is behind a speaker, in seconds. Negative when audio outruns the clock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.lag, self._clock, self._then = 0.0, clock, clock()
        self._due = self._then  # when a speaker would have reached the audio taken so far

    @property
    def overdue(self) -> float:
        """The lag, less what a sender that runs ahead of the clock has gained."""
        return min(self.lag, self._then - self._due)

    def worked(self) -> float:
        self.lag += (seconds := self._elapsed())
        return seconds

    def took(self, seconds: float) -> None:
        """Audio has come. Having to wait for it shows that none was queued."""
        self._due += seconds
        waited, self.lag = self._elapsed(), max(-_REPORTED, self.lag - seconds)
        self.lag = math.copysign(max(0, abs(self.lag) - 2 * waited), self.lag)

    def _elapsed(self) -> float:
        then, self._then = self._then, self._clock()
        return self._then - then


@dataclass(frozen=True)
class _Draft:
    """What is known of the utterance under way."""

    latest: Hypothesis = NOTHING
    stable: Hypothesis = NOTHING
    """The words on which two drafts in a row agreed. Every later result is made to start so."""
    language: str = ""
    """Fixed with the first stable word."""
    due: float = 0.0
    """The length of utterance, in seconds, at which the next is made."""


class Live:
    def __init__(
        self, listener: Listener, context: Context, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._context, self._priority = context, context.priority
        self._listener, self._options = listener, listener.options
        self._vocabulary = listener.model.vocabulary
        self._pace, self._draft = Pace(clock), _Draft()
        self._shown: Segment | None = None
        self._said_behind = self._said_ahead = False

    def run(self) -> Script[None]:
        inputs = self._context.inputs
        cutter = Cutter(self._options.pause, live=True, vad=self._options.vad)
        while (audio := (yield from next_input(inputs))) is not None:
            self._pace.took(audio.seconds)
            yield from self._check_pace(audio.seconds)
            for window in cutter.feed(audio.samples):
                yield from self._finish(window)
            fresh = -_FRESH - audio.seconds <= self._pace.lag <= _FRESH and not inputs.ended
            due = self._options.partials and cutter.seconds >= self._draft.due
            if fresh and due and (so_far := cutter.so_far()):
                yield from self._revise(so_far)
            if not inputs:
                yield State.RUNNING
            self._pace.worked()
        for window in cutter.flush():
            yield from self._finish(window)

    def _check_pace(self, piece: float) -> Script[None]:
        lag, skipped = self._pace.lag, "so partial results are skipped"
        if abs(lag) <= _FRESH + piece / 2:
            self._said_behind, self._context.priority = False, self._priority
        elif lag <= _FRESH - _REPORTED:  # a recording, which must not hold up other requests
            self._context.priority = Priority.BACKGROUND
            if not self._said_ahead:
                self._said_ahead = True
                yield Notice(f"overloaded: audio outruns real time, {skipped}")
        elif self._pace.overdue >= _REPORTED and not self._said_behind:
            self._said_behind = True
            yield Notice(f"overloaded: recognition is {lag:.0f} s behind, {skipped}")

    def _revise(self, window: Window) -> Script[None]:
        draft = self._draft
        if window.brief or not window.speech[-4:].any():  # too early, or a final may be near
            return
        self._pace.worked()
        heard = yield from self._hear(window, draft=True)
        stable, latest = draft.stable, heard.hypothesis
        # A window that fills up is cut near its end, and must hold all that is stable.
        if latest.complete and len(window.speech) < LONGEST - LIVE_SEARCH:
            for word in self._vocabulary.words(latest.tokens, heard.language)[:-_UNSETTLED]:
                agreed = latest.tokens[: word.stop + 1] == draft.latest.tokens[: word.stop + 1]
                if agreed and word.stop > len(stable.tokens):
                    stable = latest[: word.stop]
        # Drafts take half of the time at most, so that a final seldom waits for one.
        due = window.seconds + max(_INTERVAL, 2 * self._pace.worked())
        self._draft = _Draft(latest, stable, heard.language if stable.tokens else "", due)
        if (
            guess := self._segment(window, latest if latest.complete else stable, heard.language)
        ).text:
            self._shown = guess
            yield guess

    def _finish(self, window: Window) -> Script[None]:
        self._pace.worked()
        if (lag := self._pace.overdue) > self._options.max_lag:
            span = f"{window.start:.1f} s to {window.start + window.seconds:.1f} s"
            yield Notice(f"overloaded: recognition is {lag:.0f} s behind, so it skipped {span}")
            found = []
        else:
            heard = yield from self._hear(window, draft=False)
            found = yield from segments(self._listener, heard)
            if not heard.hypothesis.complete:
                yield Finish("length", output_tokens=len(heard.hypothesis.tokens))
        if found:
            yield found[0]
        elif self._shown:  # a partial needs a final to replace it
            yield replace(self._shown, text=self._shown.stable, partial=False, stable="")
        self._draft, self._shown = _Draft(), None

    def _hear(self, window: Window, draft: bool) -> Script[Heard]:
        start, language = self._draft.stable, self._draft.language
        return self._listener.hear(window, start=start, language=language, draft=draft)

    def _segment(self, window: Window, text: Hypothesis, language: str) -> Segment:
        shown, stable = (
            self._vocabulary.decode(h.tokens).strip() for h in (text, self._draft.stable)
        )
        end = window.start + window.seconds
        return Segment(shown, window.start, end, language, partial=True, stable=stable)
