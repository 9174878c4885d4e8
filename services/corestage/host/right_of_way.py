"""Lets stages that share cores give way to each other's more urgent steps.

Thread priorities cannot do this: a process without privileges may lower one, but never raise it
again. So a stage that is stepping holds a shared lock on the byte of a file that stands for its
urgency, where the others can see it. The locks of a stage that dies go with it.
"""

import fcntl
import os
import struct
import time
from enum import IntEnum

_LOCK = struct.Struct("hhqqi")  # type, whence, start, length, pid
_LOOK_AGAIN = 0.004  # seconds
_HAND_OVER = 0.02  # seconds for which a claim outlasts its step, while the next stage takes over


class Urgency(IntEnum):
    BACKGROUND = 0
    NORMAL = 1
    URGENT = 2
    FIRST_SOUND = 3
    """Of a reply in a conversation. The rest of its text can be written while that plays."""


# How many times the length of its last step a stage waits at most, so that nothing starves.
_LONGEST_WAIT = {
    Urgency.BACKGROUND: 20,
    Urgency.NORMAL: 3,
    Urgency.URGENT: 5,
    Urgency.FIRST_SOUND: 0,
}


class RightOfWay:
    def __init__(self, path: str | None) -> None:
        """A stage without a `path` has its cores to itself."""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600) if path else None
        self._held: Urgency | None = None
        self._step_began = self._step_ended = 0.0

    def gave_way(self, urgency: Urgency) -> bool:
        """Wait a moment if more urgent work is running, and say whether that was so."""
        longest = _LONGEST_WAIT[urgency] * (self._step_ended - self._step_began)
        if time.monotonic() >= self._step_ended + longest or not self._outranked(urgency):
            return False
        time.sleep(_LOOK_AGAIN)
        self.release_if_due()
        return True

    def claim(self, urgency: Urgency) -> None:
        """A step begins."""
        self._hold(urgency)
        self._step_began = time.monotonic()

    def stepped(self) -> None:
        self._step_ended = time.monotonic()

    def release_if_due(self) -> float | None:
        """Gives the seconds after which to ask again, or None when nothing is held."""
        hand_over = min(_HAND_OVER, self._step_ended - self._step_began)
        left = self._step_ended + hand_over - time.monotonic()
        if left < _LOOK_AGAIN:  # too short for the others to notice
            self._hold(None)
        return None if self._held is None else left

    def _hold(self, urgency: Urgency | None) -> None:
        if self._file is None or urgency is self._held:
            return
        if urgency is not None:
            fcntl.lockf(self._file, fcntl.LOCK_SH, 1, urgency)
        if self._held is not None:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, self._held)
        self._held = urgency

    def _outranked(self, urgency: Urgency) -> bool:
        if self._file is None:
            return False
        if self._held is not None and self._held > urgency:  # we have just handed over
            return True
        above = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, urgency + 1, len(Urgency), 0)
        return bool(_LOCK.unpack(fcntl.fcntl(self._file, fcntl.F_GETLK, above))[0] != fcntl.F_UNLCK)
