"""What a conversation carries beside audio and text. conversation.proto explains the fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from corestage_stages import Audio, Message

Ending: TypeAlias = Literal["stop", "length", "tool_calls", "interrupted", "cancelled", "failed"]


@dataclass(frozen=True)
class Played:
    """How much of a reply was heard before it was stopped."""

    turn: int
    seconds: float


@dataclass(frozen=True)
class Commit:
    """End the question now. It is not answered until `Respond`."""


@dataclass(frozen=True)
class Clear:
    """Forget the audio since the last question."""


@dataclass(frozen=True)
class Cancel:
    """Stop all replies."""


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What is left out stays as it is. An empty option goes back to the pipeline's."""

    voice: str = ""
    speaker: str = ""
    language: str = ""
    speed: float | None = None
    seed: int | None = None
    options: Mapping[str, str | float | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Update(Changes):
    """Change the choices that the conversation began with."""


@dataclass(frozen=True)
class Respond(Changes):
    """Reply to the history, with any changes for this reply alone."""


@dataclass(frozen=True)
class SpeechStarted:
    """Unless the reply goes on: stop playing, drop all audio of earlier turns, send `Played`."""

    reply_goes_on: bool = False


@dataclass(frozen=True)
class Committed:
    """The question is over."""


@dataclass(frozen=True)
class ReplyStarted:
    """Its audio is to be played after what is left of the reply before it."""


@dataclass(frozen=True)
class ReplyEnded:
    """All of the reply has been sent, though it may still be playing."""

    reason: Ending


@dataclass(frozen=True)
class StageTime:
    stage: str
    seconds: float


@dataclass(frozen=True)
class TurnReport:
    """Ends a turn, once its reply has been played or interrupted."""

    question: str
    reply: str
    interrupted: bool
    silence_seconds: float
    stages: tuple[StageTime, ...]
    error: str


Command: TypeAlias = Played | Commit | Clear | Cancel | Update | Respond
TalkInput: TypeAlias = Audio | Message | Command
Event: TypeAlias = Command | SpeechStarted | Committed | ReplyStarted | ReplyEnded | TurnReport
