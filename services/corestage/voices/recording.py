"""Read the recording of a voice from a user's file."""

import warnings
from contextlib import closing
from typing import IO

import numpy as np
import soxr

from corestage_stages import Audio, InvalidRequest, Notice

SHORTEST, LONGEST = 0.5, 60  # seconds
_LIMITS = f"a voice's recording must last {SHORTEST} to {LONGEST} s"


def read_recording(file: IO[bytes]) -> Audio:
    """In mono, at the rate with which it begins."""
    from corestage.media.audio_files import read_audio  # FFmpeg is slow to load

    pieces: list[Audio] = []
    with closing(read_audio(file)) as items:
        for item in items:
            if isinstance(item, Notice):
                warnings.warn(item.text, stacklevel=2)
            elif isinstance(item, Audio):
                pieces.append(item)
                if round(sum(piece.seconds for piece in pieces), 6) > LONGEST:
                    raise InvalidRequest(f"{_LIMITS}, and this one is longer")
    rate = pieces[0].sample_rate
    parts = [
        p.samples if p.sample_rate == rate else soxr.resample(p.samples, p.sample_rate, rate)
        for p in pieces
    ]
    recording = Audio(np.concatenate(parts), rate)
    if recording.seconds < SHORTEST:
        raise InvalidRequest(f"{_LIMITS}, and this one lasts {recording.seconds:.3g} s")
    if not recording.samples.any():
        raise InvalidRequest("the recording is silent")
    return recording
