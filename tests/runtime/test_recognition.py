"""Long and live audio, for a toy recogniser that hears each half second of a level as a word."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest

from corestage_runtime.audio.voice_activity import VoiceActivity
from corestage_runtime.decoding.lockstep import LockstepStage, Work
from corestage_runtime.recognition.live import Live
from corestage_runtime.recognition.options import WindowOptions
from corestage_runtime.recognition.session import recognise
from corestage_runtime.recognition.stable import settled, starting_with
from corestage_stages import Audio, CorestageError, Segment, Word, run_stage
from tests.support.speech import RATE, silence
from tests.support.whisper import pieces, request, text_of

NAMES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture(autouse=True)
def any_sound_is_speech(monkeypatch):
    monkeypatch.setattr(VoiceActivity, "judge", lambda _, frames: frames.any(axis=1) * 1.0)


@dataclass
class Levels(Work):
    kind = "levels"
    toy: "Toy"
    samples: np.ndarray

    def do(self, batch):
        self.toy.batches.append(len(batch))
        return [np.rint(10 * work.samples).astype(int) for work in batch]


class Toy(LockstepStage):
    def __init__(self, final=str):
        self.final, self.batches, self.hints, self.now = final, [], [], 0

    def run(self, request, context):
        if (options := WindowOptions.of(request)).live:
            return Live(self.transcribe, options, context, lambda: self.now).run()
        return recognise(self.transcribe, request, context)

    def transcribe(self, window, hints):
        self.hints.append(hints)
        levels = yield Levels(self, window.samples)
        said = [NAMES[level] for level in levels[np.diff(levels, prepend=0) != 0] if level]
        text = " ".join(said) if hints.draft else self.final(" ".join(said))
        return [Segment(text, window.start, window.start + window.seconds, "en")]

    def listen(self, samples, **options):
        def spoken():
            for audio in pieces(samples, 0.1):
                self.now += 0.1
                yield audio

        return list(run_stage(self, spoken(), request(**options)))


def counting(up_to):
    return np.append(np.repeat(np.arange(1, up_to + 1, dtype="f") / 10, RATE // 2), silence(3))


def test_a_recordings_windows_are_batched_and_come_in_order():
    toy, samples = Toy(), np.concatenate([counting(n) for n in range(1, 7)])
    found = list(run_stage(toy, pieces(samples, 100), request()))
    assert [segment.text.split()[-1] for segment in found] == NAMES[1:7]
    assert toy.batches == [1, 4, 1]
    assert not any(hints.previous for hints in toy.hints)


@pytest.mark.parametrize("option", ["live", "condition_on_previous_text"])
def test_a_window_is_told_the_text_before_it(option):
    toy = Toy()
    toy.listen(np.concatenate([counting(2), counting(1), counting(3)]), **{option: True})
    assert [h.previous for h in toy.hints if not h.draft] == ["", "one two", "one two one"]


def test_stable_text_holds_for_a_recogniser_that_changes_its_mind():
    found = Toy(lambda text: text.replace("one two", "Want to,") + "!").listen(
        counting(9), live=True
    )
    assert found[-2].stable.startswith("one two three")
    for earlier, later in pairwise(found):
        assert (later.stable if later.partial else later.text).startswith(earlier.stable)
    assert text_of(found) == " ".join(NAMES[1:]) + "!"


def timed(text, gap=" "):
    words = tuple(Word(word, i, i + 1, 1) for i, word in enumerate(text.split()))
    return Segment(gap.join(text.split()), 0, len(words), words=words)


@pytest.mark.parametrize(
    ("stable", "heard", "gap", "expected"),
    [
        ("every one came", "Everyone came home late", " ", "every one came home late"),
        ("I scream", "well ice cream is cold", " ", "I scream is cold"),
        ("so it was said", "no", " ", "so it was said"),
        ("so", "the end", " ", "so the end"),
        ("他 们", "她 们 来 了", "", "他 们 来 了"),
    ],
)
def test_stable_words_replace_those_most_like_them(stable, heard, gap, expected):
    found = starting_with(timed(stable, gap), timed(heard, gap))
    assert found.text == gap.join(expected.split())
    assert [word.text for word in found.words] == expected.split()
    times = [time for word in found.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert (times[0], times[-1]) == (0, len(heard.split()))


@pytest.mark.parametrize(("confidence", "expected"), [(0.4, "a"), (0.6, "a b c d")])
def test_a_doubtful_word_is_left_to_the_final(confidence, expected):
    draft = timed("a b c d e f")
    first, second, *others = draft.words
    draft = replace(draft, words=(first, replace(second, confidence=confidence), *others))
    assert settled(draft, draft).text == expected


def test_only_words_on_which_two_drafts_agree_are_promised():
    assert settled(timed("we saw the see"), timed("we saw them swim to us")).text == "we saw"


class Plain(LockstepStage):
    """Its `transcribe` is a plain function."""

    def __init__(self, transcribe):
        self.transcribe = transcribe

    def run(self, request, context):
        return recognise(self.transcribe, request, context)


@pytest.mark.parametrize("live", [False, True])
def test_a_plain_function_can_transcribe(live):
    stage = Plain(lambda window, hints: [Segment("heard", window.start, window.seconds)])
    tone = np.full(RATE, 0.1, np.float32)
    assert text_of(list(run_stage(stage, pieces(tone, 1), request(live=live)))) == "heard"


@pytest.mark.parametrize(
    ("result", "named"),
    [("secret", "str"), (["secret"], "a list of str"), (Segment("secret", 0, 1), "Segment")],
)
def test_a_result_that_is_no_list_of_segments_is_named_and_not_quoted(result, named):
    with pytest.raises(TypeError, match=f"must return a list of segments, not {named}$"):
        list(run_stage(Plain(lambda *_: result), pieces(np.full(RATE, 0.1, np.float32), 1)))


@pytest.mark.parametrize("live", [False, True])
def test_a_stage_that_does_not_ask_for_16_khz_is_told_to(live):
    audio = Audio(np.zeros(100, np.float32), 44_100)
    with pytest.raises(CorestageError, match=r"44100 Hz.*Description\(input_sample_rate=16000\)"):
        list(run_stage(Plain(lambda *_: []), [audio], request(live=live)))


def test_an_async_script_is_named_as_the_mistake():
    class Mistaken(LockstepStage):
        async def run(self, request, context):
            yield Segment("", 0, 0)

    with pytest.raises(TypeError, match=r"Mistaken\.run must give a generator"):
        list(run_stage(Mistaken(), []))
