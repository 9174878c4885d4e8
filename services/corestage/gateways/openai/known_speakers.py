"""Read `known_speaker_names` and `known_speaker_references`."""

import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from corestage.gateways.http.errors import BadParameter
from corestage.orchestrator import audio_in
from corestage.orchestrator.diarization import KnownSpeaker
from corestage.wire.limits import Limits
from corestage_stages import Audio, InvalidRequest, Media, Overloaded

_MOST = 16
_LONGEST_NAME = 100  # characters
_SHORTEST, _LONGEST = 1, 30  # seconds
_RATE = 16_000


async def known_speakers(
    names: Sequence[str], references: Sequence[str], limits: Limits
) -> list[KnownSpeaker]:
    if len(names) != len(references):
        raise BadParameter("known_speaker_references", "give one for each of known_speaker_names")
    if len(names) > _MOST:
        raise BadParameter("known_speaker_names", f"there may be {_MOST} at most")
    if not all(0 < len(name.strip()) <= _LONGEST_NAME for name in names):
        raise BadParameter("known_speaker_names", f"each needs 1 to {_LONGEST_NAME} characters")
    speakers = []
    for name, url in zip(names, references, strict=True):
        try:
            speakers.append(KnownSpeaker(name.strip(), await _recording(url, limits)))
        except (InvalidRequest, ValueError) as error:
            raise BadParameter("known_speaker_references", f"that of {name!r}: {error}") from None
    return speakers


async def _recording(url: str, limits: Limits) -> Audio:
    head, marker, data = url.strip().partition(";base64,")
    if not (head.startswith("data:") and marker):
        raise InvalidRequest("it must be a data URL, such as data:audio/wav;base64,…")

    async def file() -> AsyncIterator[Media]:
        yield Media(base64.b64decode(data))

    wrong_length = InvalidRequest(f"it must last {_SHORTEST} to {_LONGEST} seconds")
    try:
        async with aclosing(
            audio_in.decoded(file(), replace(limits, audio_seconds=_LONGEST))
        ) as raw:
            items = audio_in.resampled(raw, _RATE)
            parts = [item.samples async for item in items if isinstance(item, Audio)]
    except Overloaded:
        raise wrong_length from None
    if sum(map(len, parts)) < _SHORTEST * _RATE:
        raise wrong_length
    return Audio(np.concatenate(parts), _RATE)
