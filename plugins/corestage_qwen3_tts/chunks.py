"""How many frames go to the vocoder at a time.

Each call of the vocoder reads all of its weights, so large chunks are cheaper, but a listener must
have enough speech in hand to wait for one. The sizes are planned for a machine whose real-time
factor is 0.8. No clock is read, so that a seed gives the same samples every time.
"""

import re
from collections.abc import Iterator
from itertools import chain, repeat

from corestage_qwen3_tts.waveform import MOST_FRAMES
from corestage_stages import InvalidRequest, Request

_FIRST = 3  # after one frame the next chunk is late, and after two the sizes can hardly grow

# What that machine takes at most, as a share of the time for which a frame plays.
_FRAME = 0.72  # in both stages
_CALL = 0.4  # of the vocoder, whatever its frames
_PROMPT = 1.5  # from the end of one utterance to the start of the next
_CROWDING = 0.24  # for each frame: the talker goes on, and slows a vocoder on the same cores


class Chunks:
    """One request's sizes, which the option `chunks` may dictate."""

    def __init__(self, request: Request) -> None:
        given = request.options.get("chunks")
        self._given = None if given is None else _parse(given)
        self._in_hand: float | None = None
        """Frames that the listener has yet to hear, once there is one."""

    def next_size(self) -> int:
        if self._given:
            return next(self._given)
        if self._in_hand is None:
            return _FIRST
        affordable = (self._in_hand - _CALL + _CROWDING * _FIRST) / (_FRAME + _CROWDING)
        return min(max(int(affordable), _FIRST), MOST_FRAMES)

    def sent(self, frames: int, *, last: bool) -> None:
        left = 0 if self._in_hand is None else self._in_hand - _CALL - _FRAME * frames
        self._in_hand = max(left, 0) + frames - (_PROMPT if last else 0)


def _parse(given: str) -> Iterator[int]:
    if not re.fullmatch(r"\s*[1-9]\d{0,2}\s*(,\s*[1-9]\d{0,2}\s*)*", given):
        raise InvalidRequest(f"chunks must be sizes from 1 to 999, such as 1,2,4, not {given!r}")
    sizes = [int(size) for size in given.split(",")]
    return chain(sizes, repeat(sizes[-1]))
