"""Read an audio or video file as mono sound."""

from collections.abc import Generator
from contextlib import closing
from typing import IO

import numpy as np

from corestage.media.decoding import read_blocks
from corestage.media.samples import Downmix, Limiter
from corestage_stages import Audio, InvalidRequest, Notice, Progress


def read_audio(
    file: IO[bytes], track: int = 0, channel: int | None = None
) -> Generator[Audio | Progress | Notice, None, None]:
    """All channels mixed, or the one with that index, with how much has been read."""
    limiter, downmix = Limiter(), Downmix()
    done, channels = 0.0, 0
    with closing(read_blocks(file, track)) as blocks:
        for block in blocks:
            if isinstance(block, Notice):
                yield block
                continue
            samples = block.samples
            if channel is not None:
                if len(samples) > (channels := channels or len(samples)):
                    raise InvalidRequest(
                        f"the file goes from {channels} to {len(samples)} channels "
                        f"at {done:.1f} s, so they cannot be split"
                    )
                present = channel < len(samples)
                samples = samples[channel, None] if present else np.zeros_like(samples[:1])
            yield (audio := downmix.mix(limiter.limit(samples, block.rate), block.rate))
            done += audio.seconds
            yield Progress(done, block.total and max(block.total, done), "seconds")
    if not done:
        raise InvalidRequest("the file has no sound")
    yield from limiter.notices()


def count_channels(file: IO[bytes], track: int = 0) -> int:
    """With which the sound begins."""
    with closing(read_blocks(file, track)) as blocks:
        for block in blocks:
            if not isinstance(block, Notice):
                return len(block.samples)
    raise InvalidRequest("the file has no sound")
