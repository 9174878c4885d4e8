"""Recognise speech as it is spoken: partial results, and a final one at each pause."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from corestage_runtime.decoding.lockstep import Script
from corestage_runtime.recognition.options import WindowOptions
from corestage_runtime.recognition.recogniser import Hints, Recogniser, followed_by, next_audio
from corestage_runtime.recognition.stable import joined, settled, starting_with
from corestage_runtime.recognition.windows import LIVE_SEARCH, LONGEST, Cutter, Window
from corestage_stages import Context, Finish, Item, Notice, Priority, Segment, State

_INTERVAL = 0.5  # seconds of new audio for each partial result, at least
_FRESH = 0.3  # seconds off the speaker's pace, beyond which a partial result would be stale
_REPORTED = 4.0  # seconds off that pace, at which the client is told
_NOTHING = Segment("", 0, 0)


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

    latest: Segment = _NOTHING
    stable: Segment = _NOTHING
    """Every later result starts with its text."""
    due: float = 0.0
    """The length of utterance, in seconds, at which the next is made."""


class Live:
    def __init__(
        self,
        recogniser: Recogniser,
        options: WindowOptions,
        context: Context,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._recogniser, self._options = recogniser, options
        self._context, self._priority = context, context.priority
        self._previous = ""
        self._pace, self._draft = Pace(clock), _Draft()
        self._shown: Segment | None = None
        self._said_behind = self._said_ahead = False

    def run(self) -> Script[None]:
        inputs = self._context.inputs
        cutter = Cutter(self._options.pause, live=True, vad=self._options.vad)
        while (audio := (yield from next_audio(inputs))) is not None:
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
        items = yield from self._hear(window, draft=True)
        stable, latest = draft.stable, draft.stable
        found = [item for item in items if isinstance(item, Segment)]
        if found and not any(isinstance(item, Finish) for item in items):
            latest = starting_with(stable, joined(found))
            # A window that fills up is cut near its end, and must hold all that is stable.
            if len(window.speech) < LONGEST - LIVE_SEARCH:
                stable = max(stable, settled(draft.latest, latest), key=lambda s: len(s.text))
        # Drafts take half of the time at most, so that a final seldom waits for one.
        due = window.seconds + max(_INTERVAL, 2 * self._pace.worked())
        self._draft = _Draft(latest, stable, due)
        if latest.text:
            end = window.start + window.seconds
            self._shown = Segment(
                latest.text, window.start, end, latest.language, partial=True, stable=stable.text
            )
            yield self._shown

    def _finish(self, window: Window) -> Script[None]:
        self._pace.worked()
        items: Sequence[Item]
        if (lag := self._pace.overdue) > self._options.max_lag:
            span = f"{window.start:.1f} s to {window.start + window.seconds:.1f} s"
            items = [Notice(f"overloaded: recognition is {lag:.0f} s behind, so it skipped {span}")]
        else:
            items = yield from self._hear(window, draft=False)
        yield from (item for item in items if not isinstance(item, Segment))
        finals, stable = [item for item in items if isinstance(item, Segment)], self._draft.stable
        if finals and not finals[0].text.startswith(stable.text):
            finals = [starting_with(stable, joined(finals))]
        elif self._shown and not finals:  # a partial needs a final to replace it
            finals = [replace(self._shown, text=stable.text, partial=False, stable="")]
        yield from finals
        self._previous = followed_by(self._previous, finals)
        self._draft, self._shown = _Draft(), None

    def _hear(self, window: Window, draft: bool) -> Script[Sequence[Item]]:
        stable = self._draft.stable
        return self._recogniser(window, Hints(self._previous, stable.text, stable.language, draft))
