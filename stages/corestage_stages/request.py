"""What a stage is told about a request."""

import time
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

from corestage_stages.errors import InvalidRequest
from corestage_stages.items import Item


@dataclass(frozen=True, kw_only=True)
class Request:
    """The caller's choices. An empty string leaves the choice to the stage."""

    voice: str = ""
    speaker: str = ""
    """Within a voice that has several."""
    language: str = ""
    """As the caller wrote it. See `base_language`."""
    speed: float = 1.0
    """Of speech: 2 is twice as fast."""
    seed: int | None = None
    """The same one should give the same result."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Only options that the stage's `StageType` declares arrive here."""

    @property
    def base_language(self) -> str:
        """`de` for `de`, `de-DE` and `DE_de`; empty for none and for `auto`."""
        base = self.language.strip().lower().replace("_", "-").partition("-")[0]
        return "" if base == "auto" else base

    def number(self, option: str, default: float, low: float, high: float) -> float:
        """A numeric option, which must lie between `low` and `high`."""
        if (given := self.options.get(option)) is None:
            return default
        try:
            if low <= (value := float(given)) <= high:
                return value
        except ValueError:
            pass
        raise InvalidRequest(f"{option} must be a number from {low:g} to {high:g}, not {given!r}")

    def integer(self, option: str, default: int, low: int, high: int) -> int:
        """`number`, for an option that must be whole."""
        if (value := self.number(option, default, low, high)) % 1:
            raise InvalidRequest(f"{option} must be a whole number, not {value:g}")
        return int(value)

    def flag(self, option: str, default: bool) -> bool:
        """An option that is `true` or `false`."""
        given = self.options.get(option, str(default))
        if given.lower() not in ("true", "false"):
            raise InvalidRequest(f"{option} must be true or false, not {given!r}")
        return given.lower() == "true"


class Priority(IntEnum):
    """A session steps only when none of a higher priority can."""

    BACKGROUND = -1
    NORMAL = 0
    LIVE = 1


class Inbox:
    """A session's input. The host adds to it between steps, never during one.

    Use `take` in `Stage.step`, or `async for` in `GeneratorStage.run`.
    """

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self.ended = False
        """Nothing more will be added, though items may still be waiting."""
        self.taken: Item | None = None
        """The item that was taken last."""

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item) -> None:
        """For the host, and for tests."""
        self._items.append(item)

    def take(self) -> Any:
        """The oldest item, of a type that the stage takes, or None when there is none now."""
        if not self._items:
            return None
        self.taken = self._items.popleft()
        return self.taken

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Self:
        return self

    def __await__(self) -> Generator[Self, None, Any]:
        while not self._items:
            if self.ended:
                raise StopAsyncIteration
            yield self
        return self.take()


@dataclass(kw_only=True)
class Context:
    """The host's side of one request."""

    inputs: Inbox = field(default_factory=Inbox)
    request_id: str = ""
    priority: Priority = Priority.NORMAL
    """A session that turns out to be long may lower its own."""
    deadline: float | None = None
    """On the clock of `time.monotonic`."""
    cancelled: bool = False
    """May turn true during a step."""

    @property
    def abandoned(self) -> bool:
        """Nobody wants the result any more. A long step should check this and return early."""
        return self.cancelled or (self.deadline is not None and time.monotonic() >= self.deadline)
