"""Even loudness: the gain that brings each voice to one level. A `PeakLimiter` applies it."""

import fcntl
import json
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash
from loudness import integrated_loudness

from corestage_runtime import cache_folder
from corestage_stages import Audio, InvalidRequest, Request

log = logging.getLogger(__name__)

TARGET_LUFS = -15.0  # piper-tts, which raises each sentence to full scale, gives -17.5 to -15
SENTENCE = "We usually finish the meeting at six, and then walk home together through the park."
"""What a voice says to be measured: at its own speed, with a fixed seed and no gain."""

_MOST_GAIN = 10.0  # and its inverse is the least
_MOST_VOLUME = 4
_SILENCE_LUFS = -60
_SHORTEST_SECONDS = 0.5  # the meter needs one block of 0.4 s


def requested_volume(request: Request) -> float | None:
    """The factor on a voice's gain. None is for `raw`, whose gain is 1 with nothing measured."""
    given = request.options.get("volume", "")
    if given.strip().lower() == "raw":
        return None
    try:
        return request.number("volume", 1.0, 0, _MOST_VOLUME)
    except InvalidRequest:
        raise InvalidRequest(
            f"volume must be raw or a number from 0 to {_MOST_VOLUME}, not {given!r}"
        ) from None


def gain_for(audio: Audio) -> float:
    """What brings this speech to the target loudness, within bounds. Silence gets 1."""
    length = max(len(audio.samples), round(_SHORTEST_SECONDS * audio.sample_rate))
    repeated = np.resize(audio.samples, length)
    lufs: float = integrated_loudness(repeated, audio.sample_rate)
    if not lufs > _SILENCE_LUFS:
        return 1.0
    return float(np.clip(10 ** ((TARGET_LUFS - lufs) / 20), 1 / _MOST_GAIN, _MOST_GAIN))


class VoiceGains:
    """The gains of one model's voices, kept in the cache. `model` identifies its weights."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._known: dict[str, float] = {}

    def get(self, voice: str, speak: Callable[[], Audio]) -> float:
        """`speak` gives the voice's `SENTENCE`, and is called only if it was never measured."""
        return self.lookup(voice) or self.store(voice, speak())

    def lookup(self, voice: str) -> float | None:
        if voice not in self._known and (gain := _read_gain(self._path(voice))):
            self._known[voice] = gain
        return self._known.get(voice)

    def store(self, voice: str, spoken: Audio) -> float:
        """Measure the voice's `SENTENCE`. The first process to do so decides for all."""
        gain = gain_for(spoken)
        try:
            gain = _keep_first(self._path(voice), gain)
        except OSError as error:
            log.warning("cannot keep the gain of %r, so each start measures it: %s", voice, error)
        self._known[voice] = gain
        return gain

    def _path(self, voice: str) -> Path:
        key = json.dumps([self._model, voice, SENTENCE, TARGET_LUFS])
        return cache_folder() / "loudness" / f"{xxhash.xxh3_128_hexdigest(key.encode())}.json"


def _read_gain(path: Path) -> float | None:
    """None if the file is missing, damaged or half written."""
    try:
        gain = float(json.loads(path.read_bytes())["gain"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return gain if 1 / _MOST_GAIN <= gain <= _MOST_GAIN else None


def _keep_first(path: Path, gain: float) -> float:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if earlier := _read_gain(path):
            return earlier
        path.write_text(json.dumps({"gain": gain}))
    return gain
