"""A recogniser and a diarization stage for which a second's level is a word, and a voice."""

from dataclasses import replace

import numpy as np

from corestage_stages import (
    Audio,
    Description,
    GeneratorStage,
    InvalidRequest,
    Segment,
    StageType,
    Word,
    hookimpl,
)

RATE = 8_000  # of the diarization stage. The recogniser takes twice this


def levels(parts, rate):
    samples = np.concatenate([[], *parts])
    return [round(10 * samples[i]) for i in range(rate // 2, len(samples), rate)]


class Listener(GeneratorStage):
    def __init__(self, spec):
        pass

    def describe(self):
        return Description(input_sample_rate=2 * RATE)

    async def run(self, request, context):
        yield Segment("a guess", 0, 0, partial=True)
        heard = levels([audio.samples async for audio in context.inputs], 2 * RATE)
        for at, level in enumerate(heard):
            if level == 9:
                raise InvalidRequest("too loud")
            words = (Word(f"w{at}", at, at + 1, 1),) * request.flag("word_timestamps", True)
            yield Segment(f"w{at}", at, at + 1, words=words)


class Diarizer(Listener):
    def describe(self):
        return Description(input_sample_rate=RATE)

    async def run(self, request, context):
        items, names = [item async for item in context.inputs], {}
        while items and isinstance(items[0], Segment) and not items[0].text:
            announcement, sample, *items = items
            names[levels([sample.samples], RATE)[0]] = announcement.speaker
        heard = levels([item.samples for item in items if isinstance(item, Audio)], RATE)
        for segment in (item for item in items if isinstance(item, Segment)):
            level = heard[int(segment.words[0].start)]
            name = names.get(level, "ABCDEFGH"[level - 1])
            yield replace(segment, speaker=name, words=(replace(segment.words[0], speaker=name),))


@hookimpl
def corestage_stages():
    return [
        StageType(
            kind="asr",
            takes=(Audio,),
            gives=(Segment,),
            load=Listener,
            options={"word_timestamps": ""},
        ),
        StageType(
            kind="diarization",
            takes=(Audio, Segment),
            gives=(Segment,),
            load=Diarizer,
            options={"speakers": ""},
            weight=0,
        ),
    ]
