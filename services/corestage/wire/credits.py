"""The credit window of one end of a stream (see `Flow` in stream.proto). It does no I/O."""

import math

WINDOW = 4  # items that our own callers let each side send ahead
TEXT_WINDOW = 32  # for replies of text alone, where a credit costs as much to send as a token


class CreditWindow:
    def __init__(self, size: int) -> None:
        """A `size` of zero turns credits off."""
        self.size = size
        self._credits: float = size or math.inf
        self._owed = 0  # for items that have been used

    def spend(self) -> bool:
        """Take a credit for sending an item, if there is one."""
        if self._credits < 1:
            return False
        self._credits -= 1
        return True

    def grant(self, credits: float) -> None:
        self._credits += credits

    def used(self) -> int:
        """An item has been used or skipped. Gives the credits to hand back now, a few at a time."""
        self._owed += 1
        if not self.size or self._owed < self.size * 3 // 4:
            return 0
        due, self._owed = self._owed, 0
        return due
