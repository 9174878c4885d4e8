"""A stage opens sessions and steps them. The host decides who steps next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeVar

from corestage_stages.errors import InvalidRequest, not_found
from corestage_stages.items import Item
from corestage_stages.request import Context, Request

_SAME_LANGUAGE = {"nb": "no", "jv": "jw", "fil": "tl"}  # models know these by either code


@dataclass(frozen=True)
class Voice:
    """One that `Request.voice` can name. `Request.speaker` chooses among its `speakers`."""

    name: str
    language: str = ""
    speakers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a loaded stage offers."""

    voices: tuple[Voice, ...] = ()
    """The default comes first."""
    languages: tuple[str, ...] = ()
    """Codes such as `en` or `pt-BR`. A recogniser that lists any is never asked for another."""
    input_sample_rate: int = 0
    """Audio is resampled to this rate on its way in. Zero takes any rate."""
    context_tokens: int = 0
    """Of a chat model: the most that a prompt and its reply may have. Zero when unknown."""
    media_types: tuple[str, ...] = ()
    """Of the files that it is meant to make, such as `image/png`."""
    refused_options: tuple[str, ...] = ()
    """Those that its type declares but this model cannot follow. They are not sent as hints."""

    def check_language(self, request: Request) -> None:
        """Refuse a language that is not listed, whatever its region. The host does so for `asr`."""
        known = {_language_of(Request(language=tag)) for tag in self.languages}
        if known and _language_of(request) not in ("", *known):
            raise not_found("language", request.language, self.languages)


def _language_of(request: Request) -> str:
    return _SAME_LANGUAGE.get(request.base_language, request.base_language)


class State(Enum):
    """Where a step leaves its session."""

    RUNNING = auto()
    """It has more to do."""
    WAITING = auto()
    """It has nothing to do until input arrives or ends."""
    BLOCKED = auto()
    """It needs something that another session holds, and is tried again when any has moved on."""
    DONE = auto()
    """It has given all of its output."""


@dataclass(frozen=True)
class Step:
    """What one step did for one session."""

    outputs: Sequence[Item] = ()
    state: State = State.RUNNING
    error: Exception | None = None
    """Fails this session alone. Raising from `Stage.step` fails the whole batch."""


class Session:
    """All of one request's state."""

    def close(self) -> None:
        """Release what the session holds. Called once, however the request ended."""


S = TypeVar("S", bound=Session)


class Stage(ABC, Generic[S]):
    """A loaded model. One thread builds it and makes every call, so it needs no locks."""

    max_batch: int = 1
    """The most sessions that one step may be given."""

    @abstractmethod
    def open(self, request: Request, context: Context) -> S:
        """Start a session, or raise `InvalidRequest`."""

    @abstractmethod
    def step(self, sessions: Sequence[S]) -> Sequence[Step]:
        """Do a short, bounded piece of each session's work; one result per session, in order."""

    def describe(self) -> Description:
        """Asked once, after `warm_up`."""
        return Description()

    def warm_up(self) -> None:
        """Do whatever would make the first request slow. The stage is ready only after this."""

    def check(self) -> None:
        """Called every few seconds. Raise if the stage is broken for good, and it is restarted."""

    def close(self) -> None:
        """End any process that the stage started. For tests: the host ends them all itself."""

    def tokenize(self, text: str, request: Request) -> Sequence[int]:
        """The ids that an `ar` stage's model would read for this text."""
        raise InvalidRequest("this stage has no tokenizer")
