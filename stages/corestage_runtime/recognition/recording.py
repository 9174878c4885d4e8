"""Transcribe a recording of any length, a few windows at a time."""

import time

from corestage_runtime.decoding.lockstep import Script, side_by_side
from corestage_runtime.recognition.options import WindowOptions
from corestage_runtime.recognition.recogniser import Hints, Recogniser, followed_by, next_audio
from corestage_runtime.recognition.windows import WINDOW, Cutter, Window
from corestage_stages import Context, Priority, State

_BATCH_TIMEOUT = 1.0  # seconds that a window waits for others to share its batch


class Recording:
    def __init__(self, recogniser: Recogniser, options: WindowOptions, context: Context) -> None:
        self._recogniser, self._options, self._context = recogniser, options, context
        self._previous = ""

    def run(self) -> Script[None]:
        options, context = self._options, self._context
        cutter = Cutter(options.pause, live=False, vad=options.vad)
        largest = 1 if options.condition_on_previous_text else options.batch_size
        waiting: list[Window] = []
        size, heard, due = 1, 0, 0.0  # batches grow, so that the first text comes early
        while (audio := (yield from next_audio(context.inputs))) is not None:
            heard += len(audio.samples)
            if heard > WINDOW and context.priority is Priority.NORMAL:
                context.priority = Priority.BACKGROUND  # short requests go first
            for start in range(0, len(audio.samples), WINDOW):
                due = due if waiting else time.monotonic() + _BATCH_TIMEOUT
                waiting += cutter.feed(audio.samples[start : start + WINDOW])
                while len(waiting) >= size or (waiting and time.monotonic() > due):
                    yield from self._batch(waiting[:size])
                    waiting, size = waiting[size:], min(largest, 4 * size)
                yield State.RUNNING
        waiting += cutter.flush()
        for start in range(0, len(waiting), largest):
            yield from self._batch(waiting[start : start + largest])

    def _batch(self, windows: list[Window]) -> Script[None]:
        scripts = [self._recogniser(window, Hints(self._previous)) for window in windows]
        for items in (yield from side_by_side(scripts)):
            if self._options.condition_on_previous_text:
                self._previous = followed_by(self._previous, items)
            yield from items
