"""An absolute limit on key/value memory, and the reuse of prefixes within it."""

from collections.abc import Hashable, Sequence

from corestage_runtime.decoding.decoder import Cache, Decoder
from corestage_stages import InvalidRequest, Overloaded, StageSpec

_DEFAULT_BYTES = 1 << 30
_MOST_PREFIXES = 16


class CacheBudget:
    """A sequence reserves all that it may need before it starts, so it never fails midway.

    Prefixes use what is not reserved, and give way when room is needed. A prefix is known by its
    keys, one for each position: equal keys must mean equal embeddings.
    """

    def __init__(self, decoder: Decoder, spec: StageSpec) -> None:
        given = spec.settings.get("kv_bytes", str(_DEFAULT_BYTES))
        if not given.isdecimal():
            raise InvalidRequest(f"kv_bytes must be a whole number of bytes, not {given!r}")
        self._decoder, self._bytes = decoder, int(given)
        self.positions = self._bytes // decoder.bytes_per_position
        self._reserved = 0
        self._prefixes: dict[tuple[Hashable, ...], Cache] = {}  # least recently used first

    @property
    def used(self) -> int:
        """In positions."""
        return self._reserved + sum(prefix.capacity for prefix in self._prefixes.values())

    def reserve(self, capacity: int, keys: Sequence[Hashable]) -> Cache | None:
        """A cache that holds the longest known prefix of `keys`, or None until others end."""
        if capacity > self.positions:
            needed = capacity * self._decoder.bytes_per_position
            raise Overloaded(
                f"the request may need {needed} bytes of keys and values, "
                f"but the stage's kv_bytes is {self._bytes}"
            )
        if self._reserved + capacity > self.positions:
            return None
        cache = self._decoder.new_cache(capacity)
        best = max(self._prefixes, key=lambda known: _shared(known, keys), default=())
        if length := _shared(best, keys):
            prefix = self._prefixes[best] = self._prefixes.pop(best)
            cache.data[:, :, :, :length], cache.length = prefix.data[:, :, :, :length], length
        self._reserved += capacity
        self._make_room()
        return cache

    def release(self, cache: Cache, keys: Sequence[Hashable]) -> None:
        """End a reservation, and keep the positions that `keys` name for later requests."""
        self._reserved -= cache.capacity
        kept = tuple(keys[: cache.length])
        if kept and not any(known[: len(kept)] == kept for known in self._prefixes):
            self._prefixes = {k: v for k, v in self._prefixes.items() if kept[: len(k)] != k}
            self._prefixes[kept] = Cache(cache.data[:, :, :, : len(kept)].copy(), len(kept))
            self._make_room()

    def _make_room(self) -> None:
        while self.used > self.positions or len(self._prefixes) > _MOST_PREFIXES:
            del self._prefixes[next(iter(self._prefixes))]


def _shared(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))
