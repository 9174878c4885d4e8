"""Tell when the user takes the turn, when they give it back, and what they said."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import numpy as np

from corestage.conversation.cues import Began, Cue, Ended, Paused, Resumed
from corestage.conversation.end_of_turn import dangles, is_backchannel, silence_needed
from corestage.conversation.transcript import Transcript, Words, roughly
from corestage.conversation.turn_options import TurnDetection
from corestage.orchestrator.chain import Chain
from corestage.wire.tasks import cancel_until_done
from corestage_runtime.audio.segmenter import PER_SECOND, SAMPLE_RATE, Segmenter, Sensitivity
from corestage_runtime.audio.smart_turn import WINDOW
from corestage_runtime.audio.voice_activity import FRAME
from corestage_stages import Audio, Samples, Segment

_BLOCK = 4 * SAMPLE_RATE  # samples that are followed without letting other requests run
# All in frames of 32 ms.
_ONSET = 3
_BREATH = 6  # a pause at which recognition starts, in case it turns out to be the end
_CATCH = 1  # the same, where the end may come soon
_LONG = 250  # a stretch so long is closed at the next breath, and never recognised again
_LONGEST = 875
_PROBES = (8, 14, 22)  # after so much sound over a reply, it is recognised without a pause
_INSISTENT = 36  # and after so much it interrupts, whatever it is


@dataclass
class _Utterance:
    start: float
    transcript: Transcript
    closed: deque[Samples] = field(default_factory=lambda: deque(maxlen=WINDOW // FRAME))
    """The last frames of the stretches that have been closed, which Smart Turn still hears."""
    has_turn: bool = False
    """It is known to be more than a cough or "mm-hm"."""
    voiced: int = 0
    """Frames of speech."""
    recognised: bool = False
    """The transcript has been given all of them."""
    judging: asyncio.Task[object] | None = None
    paused: bool = False
    """`Paused` has been told of the present pause."""
    ends_at: int | None = None
    """The length at which the present pause ends the turn, once it has been judged."""


class Listener:
    """`transcribe` and `detection` may be replaced at any time."""

    def __init__(
        self,
        transcribe: Chain,
        detection: TurnDetection,
        tasks: asyncio.TaskGroup,
        tell: Callable[[Cue], Awaitable[None]],
        playing: Callable[[], bool],
    ) -> None:
        """While a reply is `playing`, a sound takes the turn only once it proves to be words."""
        self.transcribe, self.detection = transcribe, detection
        self._tasks, self._tell, self._playing = tasks, tell, playing
        self._stream = Segmenter(_sensitivity(detection))
        self._utterance: _Utterance | None = None
        self._fed = self._taken = 0  # samples: all so far, and those before the next turn
        self._lock = asyncio.Lock()  # a judgement comes between two blocks, and never inside one

    @property
    def seconds(self) -> float:
        """How much has been fed since the last turn."""
        return (self._fed - self._taken) / SAMPLE_RATE

    async def feed(self, samples: Samples) -> None:
        """At 16 kHz."""
        for at in range(0, len(samples), _BLOCK):
            block = samples[at : at + _BLOCK]
            frames = await asyncio.to_thread(self._stream.activity.feed, block)
            async with self._lock:
                self._fed += len(block)
                self._stream.sensitivity = _sensitivity(self.detection)
                for frame, odds in frames:
                    if self.detection.mode == "none":
                        self._stream.speaking = True
                    self._stream.add(frame, odds)
                    if self._stream.speaking:
                        await self._follow(self._utterance or self._begin())

    async def commit(self) -> bool:
        """End the turn now. False if nothing has been fed since the last one."""
        async with self._lock:
            if not self.seconds:
                return False
            utterance, stream = self._utterance or self._begin(), self._stream
            silence = stream.pause / PER_SECOND if stream.speaking else 0
            if not utterance.recognised or self.detection.mode == "none":
                stream.flush()
                await self._recognise(utterance, closed=True)
            self._restart()
            await self._tell(Ended(self._fed / SAMPLE_RATE, silence, utterance.transcript.words))
            return True

    async def clear(self) -> None:
        """Forget what has been fed since the last turn."""
        async with self._lock:
            if self._utterance:
                self._utterance.transcript.drop()
            self._restart()

    async def flush(self) -> None:
        """The input has ended, and with it any turn that the user has taken."""
        async with self._lock:
            if not (utterance := self._utterance):
                return
            if self.detection.mode == "none":
                wanted = bool(utterance.voiced)
            else:
                if not utterance.has_turn:
                    await self._recognise(utterance, closed=True)
                    await self._take_turn_for(utterance, await utterance.transcript.words)
                wanted = utterance.has_turn
        await (self.commit() if wanted else self.clear())

    @property
    def _breath(self) -> int:
        short = self.detection.mode == "semantic" or _frames(self.detection.silence) <= _BREATH
        return _CATCH if short else _BREATH

    def _begin(self) -> _Utterance:
        self._utterance = _Utterance(self._stream.first / SAMPLE_RATE, Transcript(self._tasks))
        return self._utterance

    async def _follow(self, utterance: _Utterance) -> None:
        """A frame has been added to the utterance."""
        pause, length = self._stream.pause, len(self._stream.frames)
        if not pause:
            await self._go_on(utterance)
        if length >= _LONGEST:
            await self._recognise(utterance, closed=True)
        long_breath = pause == _BREATH and length >= _LONG
        if self.detection.mode == "none":
            if long_breath:
                await self._recognise(utterance, closed=True)
            return
        if not utterance.has_turn and utterance.voiced > (_INSISTENT if self._playing() else 0):
            await self._take_turn(utterance)
        probe = not (utterance.has_turn or pause) and utterance.voiced in _PROBES
        if probe or (pause >= self._breath and not utterance.recognised):
            utterance.recognised = not probe
            await self._recognise(utterance, closed=False, rough=probe)
            _stop_judging(utterance)
            judge = self._judge_sound if probe else self._judge_pause
            utterance.judging = self._tasks.create_task(judge(utterance))
        if long_breath:
            utterance.transcript.close()
            self._let_go(utterance, max(0, len(self._stream.frames) - (pause - self._breath)))
        await self._end_if_due(utterance)

    async def _go_on(self, utterance: _Utterance) -> None:
        utterance.voiced += 1
        if utterance.has_turn:
            _stop_judging(utterance)
            utterance.transcript.drop_open()
        if utterance.paused:
            await self._tell(Resumed())
        utterance.paused = utterance.recognised = False
        utterance.ends_at = None

    async def _recognise(self, utterance: _Utterance, closed: bool, rough: bool = False) -> None:
        stream, chain = self._stream, roughly(self.transcribe) if rough else self.transcribe
        if stream.frames:
            audio = Audio(np.concatenate(stream.frames), SAMPLE_RATE)
            start = stream.first / SAMPLE_RATE
            await utterance.transcript.hear(chain, audio, start, closed)
        if closed:
            self._let_go(utterance, len(stream.frames))

    def _let_go(self, utterance: _Utterance, frames: int) -> None:
        utterance.closed += self._stream.frames[:frames]
        self._stream.drop(frames)

    async def _judge_sound(self, utterance: _Utterance) -> Words:
        words = await asyncio.shield(utterance.transcript.words)
        async with self._lock:
            await self._take_turn_for(utterance, words)
        return words

    async def _judge_pause(self, utterance: _Utterance) -> None:
        """Speech cancels this once the user has the turn."""
        voiced, words = utterance.voiced, await self._judge_sound(utterance)
        text = words.text if isinstance(words, Segment) else ""
        async with self._lock:
            if utterance.voiced != voiced:
                return
            if isinstance(words, Segment) and text and utterance.has_turn:
                utterance.paused = True
                await self._tell(Paused(replace(words, partial=True)))
        ends_at = await self._pause_needed(utterance, text) if utterance.has_turn else _BREATH
        async with self._lock:
            if utterance.voiced == voiced:
                utterance.ends_at, utterance.judging = ends_at, None
                await self._end_if_due(utterance)

    async def _pause_needed(self, utterance: _Utterance, text: str) -> int | None:
        detection, finished = self.detection, None
        if detection.mode != "semantic":
            return None
        if detection.model and text and not dangles(text):
            # Smart Turn was trained on speech that ends in a breath of silence.
            heard = np.concatenate([*utterance.closed, *self._stream.frames])
            length = len(heard) + (_BREATH - self._stream.pause) * FRAME
            samples = np.pad(heard, (0, _BREATH * FRAME))[:length]
            finished = await asyncio.to_thread(detection.model, samples)
        return _frames(silence_needed(text, finished, detection))

    async def _take_turn_for(self, utterance: _Utterance, words: Words) -> None:
        """Speech that could not be recognised counts as words, so that the failure is reported."""
        if not (utterance.has_turn or (isinstance(words, Segment) and is_backchannel(words.text))):
            await self._take_turn(utterance)

    async def _take_turn(self, utterance: _Utterance) -> None:
        utterance.has_turn = True
        await self._tell(Began(utterance.start))

    async def _end_if_due(self, utterance: _Utterance) -> None:
        stream = self._stream
        if stream.pause < (utterance.ends_at or _frames(self.detection.silence)):
            return
        _stop_judging(utterance)
        words = utterance.transcript.words
        if not utterance.has_turn:
            await self._take_turn_for(utterance, await words)
        stream.drop(max(0, len(stream.frames) - stream.pause))
        stream.end_utterance()
        self._utterance, self._taken = None, stream.end
        if utterance.has_turn:
            await self._tell(Ended(stream.end / SAMPLE_RATE, stream.pause / PER_SECOND, words))

    def _restart(self) -> None:
        if self._utterance:
            _stop_judging(self._utterance)
        self._stream = Segmenter(_sensitivity(self.detection), first=self._fed)
        self._utterance, self._taken = None, self._fed


def _stop_judging(utterance: _Utterance) -> None:
    if utterance.judging:
        cancel_until_done(utterance.judging)
    utterance.judging = None


def _sensitivity(detection: TurnDetection) -> Sensitivity:
    starts, lead_in = detection.threshold, round(detection.lead_in * PER_SECOND)
    return Sensitivity(starts=starts, goes_on=0.6 * starts, onset=_ONSET, lead_in=lead_in)


def _frames(seconds: float) -> int:
    return round(seconds * PER_SECOND)
