"""Stand around the stages that speak: give them sentences, and add pauses and times to their audio.

Audio carries the span of the text that it speaks, and that is all that a pause needs of a model.
"""

import asyncio
import io
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from corestage.server.stage import StageHandle
from corestage.text.lexicon import Lexicon
from corestage.text.pauses import Pause
from corestage.text.preparation import Preparer, Utterance, blocks
from corestage.text.word_times import in_source
from corestage.voices.names import leading_voice
from corestage.wire.limits import Limits
from corestage_stages import (
    Audio,
    InvalidRequest,
    Item,
    Notice,
    Request,
    Sentence,
    Span,
    Text,
    Timings,
    Voice,
)

_MOMENT = 0.2  # seconds


class NothingToSay(InvalidRequest):
    """The text has no words, though it is not empty."""

    def __init__(self, pause: float) -> None:
        super().__init__("there is nothing to say: the text has no words")
        self.pause = pause


class Speech:
    """One request's way through a stage that takes sentences, up to the one that gives audio."""

    def __init__(
        self, stage: StageHandle, request: Request, lexicon: Lexicon, limits: Limits
    ) -> None:
        self._stage, self._request, self._lexicon, self._limits = stage, request, lexicon, limits
        options = {**stage.plan.config.options, **request.options}
        self._timed = Request(options=options).flag("timings", default=False)
        if self._timed and Timings not in stage.plan.type.gives:
            raise InvalidRequest(f"the model of stage {stage.name!r} cannot time its words")
        self._pauses: deque[tuple[Span, Pause]] = deque()  # each with the unspoken text around it
        self._blank = True
        # These fill only when times are asked for.
        self._source = io.StringIO(newline="")
        self._untimed: dict[Span, Utterance] = {}
        self._unsent: deque[Timings] = deque()
        self._starts: dict[Span, float] = {}

    async def sentences(
        self, items: AsyncIterable[Item], may_be_empty: bool = False
    ) -> AsyncGenerator[Item, None]:
        """Each sentence as soon as it is complete, ready to speak."""
        spoken_to, paused = 0, 0.0
        async for item in self._utterances(items):
            if not isinstance(item, Utterance):
                yield item
                continue
            if item.pause.seconds:
                if (paused := paused + item.pause.seconds) > self._limits.audio_seconds:
                    raise self._limits.exceeded("audio_seconds")
                end = item.span.start if item.spoken.text else item.span.end
                self._pauses.append((Span(spoken_to, end), item.pause))
            if item.spoken.text:
                spoken_to = item.span.end
                if self._timed:
                    self._untimed[item.span] = item
                yield Sentence(item.spoken.text, item.span)
        if may_be_empty:
            return
        if self._blank:
            raise InvalidRequest("there is nothing to say: the text is empty")
        if not spoken_to:
            raise NothingToSay(paused)

    async def holding_timings(self, items: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
        """The stage's outputs. Its times wait until it is known when their sentence starts."""
        async for item in items:
            if not isinstance(item, Timings):
                yield item
            elif utterance := self._untimed.pop(item.span, None):
                self._source.seek(item.span.start)
                source = self._source.read(item.span.end - item.span.start)
                self._unsent.append(in_source(item, utterance.spoken, source))

    async def paced(self, items: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
        """The audio with its pauses, and each sentence's times ahead of it."""
        seconds, rate, warned = 0.0, 0, False
        async for item in items:
            if isinstance(item, Audio):
                rate = item.sample_rate
                while self._pauses and self._pauses[0][0].start < item.span.end:
                    span, pause = self._pauses.popleft()
                    if span.start <= item.span.start:
                        for quiet in silence(pause.seconds, rate, span):
                            seconds += quiet.seconds
                            yield quiet
                    elif pause.written and not warned:
                        warned = True
                        yield Notice("pauses are left out of text that the model says in one go")
                if self._timed:
                    self._starts.setdefault(item.span, seconds)
                seconds += item.seconds
            for timings in self._due():
                yield timings
            yield item
        for timings in self._due():
            yield timings
        for span, pause in self._pauses if rate else ():
            for quiet in silence(pause.seconds, rate, span):
                yield quiet

    def _due(self) -> Iterator[Timings]:
        latest = next(reversed(self._starts), None)
        while latest and self._unsent and self._unsent[0].span.start <= latest.start:
            timings = self._unsent.popleft()
            if (start := self._starts.get(timings.span)) is not None:  # or it made no sound
                words = (
                    replace(w, start=start + w.start, end=start + w.end) for w in timings.words
                )
                yield replace(timings, words=tuple(words))

    async def _utterances(self, items: AsyncIterable[Item]) -> AsyncIterator[Item | Utterance]:
        lexicons = [self._lexicon]
        if own := self._request.options.get("lexicon"):
            lexicons.insert(0, await asyncio.to_thread(Lexicon.parse, own))
        takes_phonemes = self._stage.plan.type.phonemes
        language = language_of(self._request, self._stage.info.description.voices)
        preparer = Preparer(self._request, language, lexicons, takes_phonemes)
        async for item in items:
            if not isinstance(item, Text):
                yield item
                continue
            self._blank = self._blank and not item.text.strip()
            if self._timed:
                self._source.seek(0, io.SEEK_END)
                self._source.write(item.text)
            for number, block in enumerate(blocks(item)):
                if number:  # or a long text with no words would hold up other requests
                    await asyncio.sleep(0)
                for utterance in preparer.feed(block):
                    yield utterance
        for utterance in preparer.finish():
            yield utterance


def language_of(request: Request, voices: Sequence[Voice]) -> str:
    """The one asked for, or else the voice's own."""
    if request.base_language:
        return request.language.strip().lower()  # with its region, which orders a date
    names = (request.voice, leading_voice(request.voice))
    chosen = (voice for voice in voices if voice.name in names or not request.voice)
    return next((voice.language for voice in chosen), "") or "en"


def silence(seconds: float, rate: int, span: Span) -> Iterator[Audio]:
    """A second at a time."""
    length = round(seconds * rate)
    for start in range(0, length, rate):
        yield Audio(np.zeros(min(rate, length - start), np.float32), rate, span)


async def silent_if_wordless(items: AsyncIterable[Item], rate: int) -> AsyncIterator[Item]:
    """For clients that split their own sentences, and so send pieces such as "..." or an emoji."""
    try:
        async for item in items:
            yield item
    except NothingToSay as nothing:
        for quiet in silence(nothing.pause or _MOMENT, rate, Span()):
            yield quiet
