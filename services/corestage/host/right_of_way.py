"""Lets stages that share cores give way to each other's more urgent steps.

Thread priorities cannot do this: a process without privileges may lower one, but never raise it
again. So a stage that is stepping holds a shared lock on the byte of a file that stands for its
urgency, where the others can see it. The locks of a stage that dies go with it.
"""

import asyncio
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

_LOCK = struct.Struct("hhqqi")  # type, whence, start, length, pid
_LOOK_AGAIN = 0.004  # seconds
_HAND_OVER = 0.02  # seconds for which a claim outlasts its step, while the next stage takes over


class Urgency(IntEnum):
    BACKGROUND = 0
    NORMAL = 1
    URGENT = 2


# How many times the length of its last step a stage waits at most, so that nothing starves.
_PATIENCE = {Urgency.BACKGROUND: 20, Urgency.NORMAL: 3, Urgency.URGENT: 0}


class RightOfWay:
    def __init__(self, path: str | None) -> None:
        """A stage without a `path` has its cores to itself."""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600) if path else None
        self._releases: dict[Urgency, asyncio.TimerHandle] = {}
        self._step_ended = self._step_seconds = 0.0

    async def gave_way(self, urgency: Urgency) -> bool:
        """Wait a moment if more urgent work is running, and say whether that was so."""
        patient = time.monotonic() < self._step_ended + _PATIENCE[urgency] * self._step_seconds
        if waits := patient and self._outranked(urgency):
            await asyncio.sleep(_LOOK_AGAIN)
        return waits

    @contextmanager
    def claimed(self, urgency: Urgency) -> Iterator[None]:
        if self._file is None:
            yield
            return
        if release := self._releases.pop(urgency, None):
            release.cancel()
        else:
            fcntl.lockf(self._file, fcntl.LOCK_SH, 1, urgency)
        began = time.monotonic()
        try:
            yield
        finally:
            self._step_ended = time.monotonic()
            self._step_seconds = self._step_ended - began
            self._releases[urgency] = asyncio.get_running_loop().call_later(
                min(_HAND_OVER, self._step_seconds), self._release, self._file, urgency
            )

    def _release(self, file: int, urgency: Urgency) -> None:
        del self._releases[urgency]
        fcntl.lockf(file, fcntl.LOCK_UN, 1, urgency)

    def _outranked(self, urgency: Urgency) -> bool:
        if self._file is None:
            return False
        if urgency is Urgency.BACKGROUND and any(self._releases):  # we have just handed over
            return True
        above = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, urgency + 1, len(Urgency), 0)
        return bool(_LOCK.unpack(fcntl.fcntl(self._file, fcntl.F_GETLK, above))[0] != fcntl.F_UNLCK)
