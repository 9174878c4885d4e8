"""What a recogniser is asked, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from corestage_runtime.audio.segmenter import SAMPLE_RATE
from corestage_runtime.decoding.lockstep import Script, next_input
from corestage_runtime.recognition.windows import Window
from corestage_stages import Audio, CorestageError, Inbox, Item, Segment

_REMEMBERED = 1000  # characters


@dataclass(frozen=True)
class Hints:
    """What is known as a window is heard. A recogniser may ignore any of it."""

    previous: str = ""
    """The end of the text before the window, when live or conditioned on it."""
    stable: str = ""
    """The start of this window's text, as promised to the client. It replaces any other."""
    language: str = ""
    """That of `stable`."""
    draft: bool = False
    """The result is only a partial, so speed matters most and its times are not shown."""


Recogniser: TypeAlias = Callable[[Window, Hints], Script[Sequence[Item]]]
"""Returns a window's segments on the stream's clock, and any `Notice` or `Finish`.

The scripts of several windows and requests run side by side, and share the `Work` that they yield.
"""


def next_audio(inputs: Inbox) -> Script[Audio | None]:
    """At any other rate, speech would be heard as nonsense, with nothing to show why."""
    audio: Audio | None = yield from next_input(inputs)
    if audio and audio.sample_rate != SAMPLE_RATE:
        raise CorestageError(
            f"the recogniser was sent audio at {audio.sample_rate} Hz; its `describe` must return "
            f"Description(input_sample_rate={SAMPLE_RATE})"
        )
    return audio


def followed_by(previous: str, items: Sequence[Item]) -> str:
    """`Hints.previous` for the window after the one that gave `items`."""
    texts = [previous, *(item.text for item in items if isinstance(item, Segment))]
    return " ".join(filter(None, texts))[-_REMEMBERED:]
