import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest
import soxr

from corestage.conversation.cues import Began, Ended, Paused, Resumed
from corestage.conversation.listener import Listener
from corestage.conversation.turn_options import TurnDetection
from corestage.wire.tasks import task_group
from corestage_runtime.audio.voice_activity import VoiceActivity
from corestage_stages import Segment, Unavailable
from tests.support.speech import RATE, noise, silence

SEMANTIC = TurnDetection("semantic", silence=2)
MANUAL = TurnDetection("none")


@pytest.fixture(scope="module")
def speech(question):
    return soxr.resample(question.samples, question.sample_rate, RATE)


@dataclass
class FakeChain:
    outputs: object
    hops: tuple = ()


class Scene:
    """A listener with real voice detection, and a recogniser that always hears `text`."""

    def __init__(self, tasks, detection, text, playing):
        self.text, self.playing, self.cues, self.stretches = text, playing, [], []
        chain = FakeChain(self._recognise)
        self.listener = Listener(chain, detection, tasks, self._tell, lambda: self.playing)
        self._tasks = tasks

    async def _recognise(self, inputs):
        self.stretches += inputs
        if isinstance(self.text, Exception):
            raise self.text
        yield Segment(self.text, 0, inputs[0].seconds)

    async def _tell(self, cue):
        self.cues.append(cue)

    async def say(self, *parts):
        """As from a microphone, on a machine that is always done before the next block."""
        samples = np.concatenate(parts)
        for at in range(0, len(samples), 512):
            await self.listener.feed(samples[at : at + 512])
            while running := [task for task in self._tasks.running if not task.done()]:
                await asyncio.wait(running)

    @property
    def kinds(self):
        """Without the pauses that speech followed."""
        kinds = [type(cue) for cue in self.cues]
        pairs = zip(kinds, [*kinds[1:], None], strict=False)
        return [kind for kind, following in pairs if Resumed not in (kind, following)]


@asynccontextmanager
async def scene(detection, text="What time is it?", playing=False):
    async with asyncio.timeout(60), task_group() as tasks:
        yield Scene(tasks, detection, text, playing)


def play(detection, *parts, **how):
    async def run():
        async with scene(detection, **how) as it:
            await it.say(*parts)
        return it

    return asyncio.run(run())


def test_silence_ends_a_turn_whose_words_were_told_at_its_last_pause(speech):
    it = play(TurnDetection(), silence(1), speech, silence(0.4), speech, silence(1))
    assert it.kinds == [Began, Paused, Ended]
    assert Resumed() in it.cues
    began, *_, paused, ended = it.cues
    assert began.start == pytest.approx(1 - 0.384, abs=0.1)
    assert ended.end == pytest.approx(2 + 2 * len(speech) / RATE, abs=0.2)
    assert ended.silence == pytest.approx(0.6, abs=0.02)
    assert paused.words.text == ended.words.result().text == "What time is it?"


@pytest.mark.parametrize(("text", "waits"), [("Tea, please.", 0.6), ("I want tea and, um.", 2)])
def test_words_that_dangle_are_waited_on_until_the_ceiling(speech, text, waits):
    it = play(SEMANTIC, speech, silence(3), text=text)
    assert it.cues[-1].silence == pytest.approx(waits, abs=0.02)


@pytest.mark.parametrize(("finished", "waits"), [(0.95, 0.2), (0.05, 1)])
def test_one_who_sounds_finished_is_answered_sooner(speech, finished, waits):
    heard = []
    detection = replace(SEMANTIC, model=lambda samples: heard.append(samples) or finished)
    it = play(detection, speech, silence(3))
    assert it.kinds[-2:] == [Paused, Ended]
    assert it.cues[-1].silence == pytest.approx(waits, abs=0.02)
    assert np.array_equal(heard[-1][: len(speech) - 1000], speech[:-1000])


def test_a_judgement_that_comes_after_speech_has_resumed_ends_nothing(speech):
    async def run():
        async with scene(replace(SEMANTIC, model=lambda _: 1)) as it:
            await it.listener.feed(np.concatenate([speech[:-16_000], silence(0.5), speech[:8000]]))
            await it.say(silence(0.033))
        return it.kinds

    assert Ended not in asyncio.run(run())


@pytest.mark.parametrize("text", ["", "Mm-hm.", "Uh-huh, yeah.", "(coughs)", "Hmm...", "Okay."])
@pytest.mark.parametrize("detection", [TurnDetection(), SEMANTIC])
def test_a_cough_or_a_backchannel_does_not_take_the_turn_from_a_reply(speech, detection, text):
    it = play(detection, speech[: RATE * 3 // 4], silence(1), text=text, playing=True)
    assert it.stretches
    assert not it.cues


def test_the_same_word_is_an_answer_when_no_reply_is_playing(speech):
    assert play(TurnDetection(), speech[:8000], silence(1), text="Yes.").kinds[-1] is Ended


@pytest.mark.parametrize(("text", "seconds"), [("Stop", 0.5), ("", 1.5), (Unavailable("no"), 0.5)])
def test_words_or_a_long_sound_interrupt_before_any_pause(speech, text, seconds):
    it = play(TurnDetection(), speech[: round(seconds * RATE)], text=text, playing=True)
    assert it.kinds == [Began]


@pytest.mark.parametrize(("text", "kinds"), [("No.", [Began, Ended]), ("Mhm.", [])])
@pytest.mark.parametrize("after", [0, 1])
def test_a_sound_over_a_reply_is_judged_even_if_it_is_sent_at_once(speech, text, kinds, after):
    async def run():
        async with scene(TurnDetection(), text, playing=True) as it:
            await it.listener.feed(np.concatenate([speech[:8000], silence(after)]))
            await it.listener.flush()
        return it.kinds

    assert [kind for kind in asyncio.run(run()) if kind is not Paused] == kinds


def test_without_detection_a_commit_takes_every_sample_since_the_last_clear(speech):
    wanted = np.concatenate([speech, noise(2.01, 1e-3)])

    async def run():
        async with scene(MANUAL) as it:
            assert not await it.listener.commit()
            await it.say(speech)
            await it.listener.clear()
            assert not await it.listener.commit()
            await it.say(wanted)
            assert it.listener.seconds == len(wanted) / RATE
            assert not it.cues
            assert await it.listener.commit()
            assert not await it.listener.commit()
        return it

    it = asyncio.run(run())
    (ended,), (stretch,) = it.cues, it.stretches
    assert np.array_equal(stretch.samples, wanted)
    assert ended.words.result().start == len(speech) / RATE


def test_detection_can_be_turned_on_in_mid_stream(speech):
    async def run(before):
        async with scene(MANUAL, "Hello." if before.any() else "") as it:
            await it.say(before, silence(0.3))
            it.listener.detection = TurnDetection()
            await it.say(silence(1))
        return it.kinds

    assert asyncio.run(run(speech)) == [Began, Paused, Ended]
    assert asyncio.run(run(silence(1))) == []


@pytest.mark.parametrize("detection", [TurnDetection(silence=0.8), MANUAL])
def test_a_monologue_is_recognised_in_stretches_that_leave_nothing_out(speech, detection):
    monologue = np.concatenate([speech, silence(0.35)] * 12)

    async def run():
        async with scene(detection, "word") as it:
            await it.listener.feed(monologue)
            await it.listener.flush()
        return it

    it = asyncio.run(run())
    words = it.cues[-1].words.result()
    assert all(stretch.seconds < 13 for stretch in it.stretches)
    assert len(words.text.split()) >= len(monologue) / RATE / 13
    assert (words.start, words.end) == pytest.approx((0, len(monologue) / RATE), abs=0.35)


def test_voice_detection_runs_on_another_thread(monkeypatch):
    threads = set()
    monkeypatch.setattr(VoiceActivity, "feed", lambda *_: threads.add(threading.get_ident()) or [])
    play(TurnDetection(), silence(0.1))
    assert threads
    assert threading.get_ident() not in threads
