"""What flows into and out of stages."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from corestage_stages.errors import InvalidRequest

Samples: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Span:
    """The half-open range [start, end) of a stream's text, counted in code points."""

    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class Text:
    """A piece of running text. It may stop anywhere, even inside a word."""

    text: str
    flush: bool = False
    """The sentence ends here: do not wait for more text before using it."""


@dataclass(frozen=True)
class Sentence:
    """Text made ready to speak. A stage that takes these is sent them in place of `Text`."""

    text: str
    span: Span = Span()
    """Where it stood in the caller's text."""


@dataclass(frozen=True)
class ToolCall:
    """A chat model's call of a function, or one piece of it. It goes straight to the client."""

    id: str
    name: str
    arguments: str = ""
    """The text of a JSON object."""
    more: bool = False
    """The next `ToolCall` has the same id and name, and continues the arguments."""


def whole_calls(items: Iterable[object]) -> tuple[ToolCall, ...]:
    """The calls among a reply's items, each in one piece. One that was cut short has `more`."""
    calls: list[ToolCall] = []
    for item in items:
        if isinstance(item, ToolCall):
            before = calls.pop().arguments if calls and calls[-1].more else ""
            calls.append(replace(item, arguments=before + item.arguments))
    return tuple(calls)


@dataclass(frozen=True)
class Message:
    """One turn of a chat."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    """Those that the assistant made in this turn."""
    tool_call_id: str = ""
    """With the role `tool`: the call of which `content` is the result."""

    @property
    def characters(self) -> int:
        """Of all that it holds."""
        calls = sum(len(c.id) + len(c.name) + len(c.arguments) + 1 for c in self.tool_calls)
        return len(self.role) + len(self.content) + len(self.tool_call_id) + calls


@dataclass(frozen=True)
class Reasoning:
    """A piece of what a chat model thinks before it replies. It goes straight to the client."""

    text: str


@dataclass(frozen=True)
class Logprob:
    """How likely a token of a reply was. It goes straight to the client."""

    token: bytes
    """UTF-8, which may stop inside a character."""
    logprob: float
    top: tuple["Logprob", ...] = ()
    """The likeliest tokens in its place, in falling order."""


@dataclass(frozen=True, eq=False)
class Frames:
    """Codes or latents that only the same model's vocoder understands."""

    data: NDArray[Any]
    """[frames, width]: float32 latents or int32 codes."""
    format: str
    model: str
    """Identifies the weights that made them."""
    rate: float
    """Frames per second of audio."""
    span: Span = Span()
    last: bool = False
    """The utterance ends here: the vocoder gives out whatever it has held back."""
    context: bool = False
    """These frames only prime the vocoder, and give no audio."""
    gain: float = 1.0
    """What the vocoder multiplies its samples by, from 0 to 1000."""

    @property
    def seconds(self) -> float:
        """Of the audio that they give."""
        return 0.0 if self.context else len(self.data) / self.rate


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono samples in [-1, 1]."""

    samples: Samples
    sample_rate: int
    span: Span = Span()
    """Of speech: that of the sentence which it speaks."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    @classmethod
    def from_pcm16(cls, data: bytes, sample_rate: int, channels: int = 1) -> "Audio":
        """From little-endian 16-bit integers. Channels are averaged."""
        if not 4_000 <= sample_rate <= 384_000:
            raise InvalidRequest(f"the sample rate must be 4000 to 384000, not {sample_rate}")
        if channels < 1 or len(data) % (2 * channels):
            raise InvalidRequest(f"{len(data)} bytes are not whole samples of {channels} channels")
        samples = np.frombuffer(data, "<i2").reshape(-1, channels).mean(axis=1, dtype=np.float32)
        return cls(samples / np.float32(32768), sample_rate)

    def pcm16(self) -> bytes:
        """The samples as little-endian 16-bit integers."""
        return np.rint(self.samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


@dataclass(frozen=True)
class Media:
    """An encoded file (audio, image or video), or one piece of it."""

    data: bytes
    mime_type: str = ""
    more: bool = False
    """The next `Media` continues this file."""
    preview: bool = False
    """A rough picture of work under way. It never reaches the next stage."""


@dataclass(frozen=True)
class Word:
    """A recognised word. Times are seconds from the start of the stream."""

    text: str
    start: float
    end: float
    confidence: float
    """From 0 to 1. When live, a word below 0.5 is not promised as stable."""
    speaker: str = ""


@dataclass(frozen=True)
class Segment:
    """A stretch of recognised speech. Times are seconds from the start of the stream."""

    text: str
    start: float
    end: float
    language: str = ""
    """A code such as `en`."""
    partial: bool = False
    """A guess that a later segment replaces. It never reaches the next stage."""
    words: tuple[Word, ...] = ()
    """Those of `text`, in order. Without them, a segment has one speaker throughout."""
    stable: str = ""
    """Of a partial segment: the start of `text` that later guesses and the final will keep."""
    speaker: str = ""
    """Who says it; empty unless speakers were told apart."""


@dataclass(frozen=True)
class TimedWord:
    """When a word is spoken."""

    span: Span
    start: float
    end: float
    text: str = ""


@dataclass(frozen=True)
class Timings:
    """The times of one sentence's words.

    From a stage, the words' spans index `Sentence.text`, and their seconds count from the start of
    its speech. The client gets spans of its own text, seconds of the whole audio, and each `text`.
    """

    words: tuple[TimedWord, ...]
    span: Span
    """The sentence's."""
    text: str = ""
    """The sentence as it was written, without markup."""


@dataclass(frozen=True)
class Progress:
    """How far the work has come. It goes straight to the client."""

    done: float
    total: float
    """Zero when unknown."""
    unit: str
    """What `done` and `total` count."""
    remaining_seconds: float = 0
    """An estimate; zero when unknown."""


@dataclass(frozen=True)
class Finish:
    """Why a generation ended. It goes straight to the client."""

    reason: Literal["stop", "length", "tool_calls"]
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Notice:
    """Part of the input could not be used, or not in time. It goes straight to the client."""

    text: str


Item: TypeAlias = (
    Text
    | Sentence
    | Message
    | Frames
    | Audio
    | Media
    | Segment
    | Timings
    | Progress
    | Finish
    | Notice
    | ToolCall
    | Reasoning
    | Logprob
)
FOR_CLIENT = (Progress, Finish, Notice, ToolCall, Reasoning, Logprob)
"""Any stage may give these without declaring them, and no later stage is sent them."""
