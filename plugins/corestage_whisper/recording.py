"""Transcribe a recording of any length, a few windows at a time."""

import time

from corestage_runtime.audio.segmenter import PER_SECOND
from corestage_runtime.decoding.lockstep import Script, next_input, side_by_side
from corestage_stages import Context, Finish, Item, Priority, State
from corestage_whisper.features import WINDOW
from corestage_whisper.listener import Heard, Listener
from corestage_whisper.segments import segments, written
from corestage_whisper.windows import Cutter, Window

_BATCH_TIMEOUT = 1.0  # seconds that a window waits for others to share its batch
_UNHEARD = PER_SECOND  # frames of speech outside every segment that are worth another look
_LAST_WORDS = 12  # characters


def transcribe(listener: Listener, context: Context) -> Script[None]:
    options = listener.options
    cutter = Cutter(options.pause, live=False, vad=options.vad)
    largest = 1 if options.condition_on_previous_text else options.batch_size
    waiting: list[Window] = []
    size, heard, since = 1, 0, 0.0  # batches grow, so that the first text comes early
    while (audio := (yield from next_input(context.inputs))) is not None:
        if (heard := heard + len(audio.samples)) > WINDOW and context.priority is Priority.NORMAL:
            context.priority = Priority.BACKGROUND  # short requests go first
        for start in range(0, len(audio.samples), WINDOW):
            since = since if waiting else time.monotonic()
            waiting += cutter.feed(audio.samples[start : start + WINDOW])
            while len(waiting) >= size or (waiting and time.monotonic() > since + _BATCH_TIMEOUT):
                yield from _batch(listener, waiting[:size])
                waiting, size = waiting[size:], min(largest, 4 * size)
            yield State.RUNNING
    waiting += cutter.flush()
    for start in range(0, len(waiting), largest):
        yield from _batch(listener, waiting[start : start + largest])


def _batch(listener: Listener, windows: list[Window]) -> Script[None]:
    for items in (yield from side_by_side([_window(listener, window) for window in windows])):
        yield from items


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
