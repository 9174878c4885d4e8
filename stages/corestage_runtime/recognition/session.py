"""One request to a recogniser, from its first audio to its last segment."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TypeAlias

from corestage_runtime.decoding.lockstep import Script
from corestage_runtime.recognition.live import Live
from corestage_runtime.recognition.options import WindowOptions
from corestage_runtime.recognition.recogniser import Hints
from corestage_runtime.recognition.recording import Recording
from corestage_runtime.recognition.windows import Window
from corestage_stages import Context, Item, Request, State

_Transcribe: TypeAlias = Callable[[Window, Hints], Sequence[Item] | Script[Sequence[Item]]]


def recognise(transcribe: _Transcribe, request: Request, context: Context) -> Script[None]:
    """All of an `asr` session, for `LockstepStage.run`. The stage must ask for audio at 16 kHz.

    `transcribe(window, hints)` returns a list of the window's segments, with times on the stream's
    clock, and any `Notice` or `Finish`. It may be a plain function, or a `Script` that returns it.
    """
    options = WindowOptions.of(request)
    session = Live if options.live else Recording
    return session(partial(_heard, transcribe), options, context).run()


def _heard(transcribe: _Transcribe, window: Window, hints: Hints) -> Script[Sequence[Item]]:
    items = transcribe(window, hints)
    if isinstance(items, Generator):
        items = yield from items
    else:
        yield State.RUNNING  # or a whole batch of windows would be one step
    if not isinstance(items, list | tuple) or not all(isinstance(item, Item) for item in items):
        raise TypeError(f"transcribe must return a list of segments, not {_outline(items)}")
    return items


def _outline(value: object) -> str:
    """Its types alone: errors go into the log, and what was said must not."""
    if isinstance(value, list | tuple):
        return f"a list of {' and '.join(sorted({type(part).__name__ for part in value}))}"
    return type(value).__name__
