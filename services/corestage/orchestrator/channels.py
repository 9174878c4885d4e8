"""Transcribe each channel of a file as its own speaker.

Each channel has a decoder and a stream to the stage. One that is ahead waits for the others, as its
output is not read, so memory does not grow with the recording.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from corestage.orchestrator.audio_in import Length
from corestage.orchestrator.upload import Upload, gathered
from corestage.wire.limits import MAX_SPLIT_CHANNELS, Limits
from corestage_stages import (
    InvalidRequest,
    Item,
    Notice,
    Progress,
    Request,
    Segment,
    StageType,
    not_found,
)

_Items: TypeAlias = AsyncGenerator[Item, None]
Recognise: TypeAlias = Callable[[AsyncIterable[Item]], _Items]
_MODES = ("mix", "split")


@dataclass(frozen=True)
class FileOptions:
    track: int
    """From 1; zero is the file's default."""
    split: bool

    @classmethod
    def of(cls, request: Request, stage: StageType) -> Self:
        """An option that the stage declares is the stage's own."""
        ours = {key: value for key, value in request.options.items() if key not in stage.options}
        if (mode := ours.get("channels", "mix")) not in _MODES:
            raise not_found("channels", mode, _MODES)
        return cls(Request(options=ours).integer("track", 0, 1, 1000), mode == "split")


async def transcribed(
    items: AsyncIterable[Item], track: int, limits: Limits, recognise: Recognise
) -> _Items:
    """The final segments of all channels, in the order in which they start."""
    async with AsyncExitStack() as cleanup:
        inputs = await cleanup.enter_async_context(aclosing(gathered(items)))
        if (upload := await anext(inputs, None)) is None:
            sounds = [_nothing()]  # the stage still checks its options
        elif isinstance(upload, Upload):
            if (count := await upload.count_channels(track)) > MAX_SPLIT_CHANNELS:
                raise InvalidRequest(
                    f"channels=split takes up to {MAX_SPLIT_CHANNELS} channels, not {count}"
                )
            told: set[Notice] = set()
            sounds = [_sound(upload, track, channel, limits, told) for channel in range(count)]
        else:
            raise InvalidRequest("channels=split needs a file, as raw audio has one channel")
        streams = []
        for sound in sounds:
            await cleanup.enter_async_context(aclosing(sound))
            streams.append(await cleanup.enter_async_context(aclosing(recognise(sound))))
        async for item in await cleanup.enter_async_context(aclosing(_merged(streams))):
            yield item
        if await anext(inputs, None) is not None:
            raise InvalidRequest("channels=split takes one file in each request")


async def _nothing() -> _Items:
    return
    yield


async def _sound(
    upload: Upload, track: int, channel: int, limits: Limits, told: set[Notice]
) -> _Items:
    """Every decoder finds the same things to report, and the caller hears each once."""
    length = Length(limits)
    async with aclosing(upload.audio(track, channel)) as items:
        async for item in items:
            length.count(item)
            if isinstance(item, Notice):
                if item not in told:
                    told.add(item)
                    yield item
            elif not (channel and isinstance(item, Progress)):
                yield item


async def _merged(streams: Sequence[_Items]) -> _Items:
    heads: dict[int, Segment] = {}  # each channel's next segment
    wanted = list(range(len(streams)))
    while True:
        for channel in wanted:
            async for item in streams[channel]:
                if not isinstance(item, Segment):
                    yield item
                elif not item.partial:
                    heads[channel] = item
                    break
        if not heads:
            return
        first = min(heads, key=lambda channel: (heads[channel].start, channel))
        yield _spoken_by(heads.pop(first), f"Channel {first + 1}")
        wanted = [first]


def _spoken_by(segment: Segment, speaker: str) -> Segment:
    words = tuple(replace(word, speaker=speaker) for word in segment.words)
    return replace(segment, speaker=speaker, words=words)
