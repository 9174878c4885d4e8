"""What a conversation carries beside audio and text. conversation.proto explains the fields."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class SpeechStarted:
    """Stop playing, drop all audio of earlier turns, and send `Played`."""


@dataclass(frozen=True)
class Played:
    """How much of an interrupted reply was heard."""

    turn: int
    seconds: float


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


Event: TypeAlias = SpeechStarted | Played | TurnReport
