import asyncio
from contextlib import aclosing

import numpy as np
import pytest

from corestage.client import InputWarning
from corestage.orchestrator.channels import transcribed
from corestage.wire.limits import Limits
from corestage_stages import Audio, InvalidRequest, Media, Segment
from tests.support.media import RATE, tone, video, wav

SPLIT = {"channels": "split"}


def test_channels_are_merged_as_they_go_and_none_runs_ahead():
    reached = []

    async def recognise(sound):
        reached.append(0)
        channel = len(reached) - 1
        async for item in sound:
            if isinstance(item, Audio):
                yield Segment("a guess", 0, 0, partial=True)
                yield Segment("words", reached[channel] + 1 - channel, reached[channel] + 2)
                reached[channel] += item.seconds

    async def upload():
        yield Media(wav(tone(60), tone(60), subtype="PCM_16"))

    async def run():
        async with aclosing(transcribed(upload(), 0, Limits(), recognise)) as items:
            return [(segment, max(reached)) async for segment in items]

    found = asyncio.run(run())
    assert [segment.speaker for segment, _ in found] == ["Channel 2", "Channel 1"] * 8
    assert all(decoded - segment.start < 10 for segment, decoded in found)


def test_each_channel_is_heard_whole_and_a_notice_comes_once(toys):
    damaged = tone(3)
    damaged[9] = np.nan
    with pytest.warns(InputWarning, match="silenced") as caught:
        segments = list(toys.client.transcribe(wav(*[damaged] * 3, rate=8000), options=SPLIT))
    assert [(s.speaker, s.end) for s in segments] == [
        (f"Channel {n}", pytest.approx(6)) for n in (1, 2, 3)
    ]
    assert len(caught) == 1


@pytest.mark.parametrize("channels", ["mix", "split"])
def test_the_option_track_picks_one(toys, channels):
    data = video(1, {"eng": tone(1), "deu": tone(2)}, "eng")
    *_, last = toys.client.transcribe(data, options={"track": 2, "channels": channels})
    assert last.end == pytest.approx(2)


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        (Audio(tone(1), RATE), SPLIT, "needs a file"),
        ([Media(wav(tone(1)))] * 2, SPLIT, "one file"),
        (wav(*[tone(1)] * 17), SPLIT, "up to 16 channels, not 17"),
        (b"Dear diary,\n" * 50, SPLIT, "not audio"),
        ([], {"channels": "spilt"}, "did you mean 'split'"),
        ([], {"track": 0}, "track must be a number from 1"),
    ],
    ids=["raw", "two files", "17 channels", "text", "mode", "track"],
)
def test_what_cannot_be_split_says_why(toys, recording, options, message):
    with pytest.raises(InvalidRequest, match=message):
        list(toys.client.transcribe(recording, options=options))
