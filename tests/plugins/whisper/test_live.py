"""Live recognition, on a clock that the test moves."""

from itertools import pairwise

import numpy as np
import pytest

from corestage.bench.words import word_errors
from corestage_runtime.decoding.lockstep import LockstepStage
from corestage_runtime.recognition.live import Live
from corestage_stages import Notice, Priority, Segment, run_stage
from corestage_whisper.listener import Listener
from corestage_whisper.options import Options
from corestage_whisper.recogniser import WhisperRecogniser
from corestage_whisper.search import Search
from tests.support.speech import RATE, joined, read, recordings, silence, spoken_part
from tests.support.whisper import TINY, pieces, request, text_of, whisper


class Room(LockstepStage):
    """Audio comes at `speed` times real time, and each second of it takes `cost` to decode."""

    def __init__(self, speed=1, cost=0):
        self.now, self._speed, self._cost = 0, speed, cost

    def run(self, request, context):
        model = whisper(TINY).model
        listener = Listener(model, Options.of(request, model.vocabulary))
        hear = listener.hear

        def slowly(sound, *how):
            self.now += self._cost * sound.window.seconds
            return hear(sound, *how)

        listener.hear = slowly
        self.context = context
        return Live(
            WhisperRecogniser(listener), listener.options.windows, context, lambda: self.now
        ).run()

    def listen(self, samples, **options):
        """Each output, with the time at which it came."""

        def spoken():
            for i, audio in enumerate(pieces(samples, 0.1), 1):
                self.now = max(self.now, 0.1 * i / self._speed)
                yield audio

        return [(self.now, i) for i in run_stage(self, spoken(), request(live=True, **options))]


@pytest.fixture(scope="module")
def clips(speech):
    return [clip for clip in recordings(speech / "manifest.jsonl") if 3 < clip["seconds"] < 7][:4]


def with_pauses(clips):
    return np.concatenate([part for clip in clips for part in (read(clip), silence(1))])


def of_kind(timed, kind):
    return [item for _, item in timed if isinstance(item, kind)]


def assert_stable_text_never_changes(segments):
    assert not segments[-1].partial
    for earlier, later in pairwise(segments):
        if earlier.partial:
            assert earlier.text.startswith(earlier.stable)
            assert (later.stable if later.partial else later.text).startswith(earlier.stable)


def test_partials_settle_and_a_final_follows_each_pause(clips):
    timed = Room().listen(with_pauses(clips))
    segments = of_kind(timed, Segment)
    assert len(segments) == len(timed)
    assert_stable_text_never_changes(segments)
    assert sum(len(segment.stable.split()) > 2 for segment in segments) > 2 * len(clips)
    assert word_errors([joined(clips)[1]], [text_of(segments)]) < 25
    finals = [(at, segment) for at, segment in timed if not segment.partial]
    assert len(finals) >= len(clips)
    assert all(0.3 < at - segment.words[-1].end < 1.3 for at, segment in finals)


@pytest.mark.slow
def test_a_speaker_who_never_pauses_still_gets_finals(speech):
    clips = recordings(speech / "chapter.jsonl")[:3]
    samples, truth = joined(clips)
    segments = of_kind(Room(cost=0.1).listen(samples, pause=10), Segment)
    assert_stable_text_never_changes(segments)
    assert all(segment.end - segment.start < 30 for segment in segments)
    assert word_errors([truth], [text_of(segments)]) < 15


def test_a_breath_after_speech_is_no_word(speech):
    clip = next(
        c
        for c in recordings(speech / "multilingual.jsonl")
        if c["audio"].suffix == ".wav" and c["language"] == "zh"
    )
    segments = of_kind(Room().listen(with_pauses([clip]), language=""), Segment)
    assert {segment.language for segment in segments if not segment.partial} == {"zh"}
    assert not text_of(segments)[-1].isascii()


def test_a_change_of_language_within_an_utterance_keeps_both(speech):
    clips = {clip["audio"].stem: clip for clip in recordings(speech / "multilingual.jsonl")}
    spanish, german = (spoken_part(clips[name]) for name in ("fleurs-es-006", "fleurs-de-005"))
    samples = np.concatenate([spanish, silence(0.4), german])
    segments = of_kind(Room(cost=0.1).listen(samples, language=""), Segment)
    assert_stable_text_never_changes(segments)
    assert "compañeros" in text_of(segments)
    assert "zu bilden" in text_of(segments)


def test_a_short_utterance_is_prompted_with_the_text_before(speech, monkeypatch):
    prompts, run, vocabulary = {}, Search.run, whisper(TINY).model.vocabulary

    def watched(search, audio, *how):
        prompts[audio.audio.stop] = vocabulary.decode(search.opening)
        return run(search, audio, *how)

    monkeypatch.setattr(Search, "run", watched)
    jfk = read({"audio": speech / "classic/jfk.flac"})
    short, long = jfk[: round(2.2 * RATE)], jfk[round(5.3 * RATE) :]
    samples = np.concatenate([short, silence(2), short[: 2 * RATE], silence(2), long])
    Room().listen(samples, partials=False, pause=1.2)
    assert ["fellow" in prompt for prompt in prompts.values()] == [False, True, False]


def test_closing_flushes_the_tail(speech):
    samples = read(recordings(speech / "chapter.jsonl")[0])[: 3 * RATE]
    (final,) = of_kind(Room().listen(samples, partials=False), Segment)
    assert len(final.words) > 3
    assert final.end == pytest.approx(3, abs=0.3)


def test_audio_ahead_of_the_clock_skips_partials_and_loses_nothing(clips):
    room = Room(speed=1000, cost=0.2)
    timed = room.listen(with_pauses(clips))
    assert room.context.priority is Priority.BACKGROUND
    assert "audio outruns real time" in of_kind(timed, Notice)[0].text
    segments = of_kind(timed, Segment)
    assert sum(segment.partial for segment in segments) <= 1
    assert word_errors([joined(clips)[1]], [text_of(segments)]) < 25


def test_a_stage_slower_than_speech_reports_it_and_bounds_its_lag(clips):
    timed = Room(cost=3).listen(np.tile(with_pauses(clips), 3), max_lag=5)
    notices = [notice.text for notice in of_kind(timed, Notice)]
    assert "behind, so partial results are skipped" in notices[0]
    assert any("so it skipped" in notice for notice in notices)
    assert_stable_text_never_changes(of_kind(timed, Segment))
    lags = [at - item.end for at, item in timed if isinstance(item, Segment) and item.words]
    assert len(lags) > 3
    assert max(lags) < 5 + 3 * 8 + 1
