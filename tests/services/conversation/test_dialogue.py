import json
import queue
from contextlib import closing

import numpy as np
import pytest
import soxr

from corestage import Output, Played, Speaker, SpeechStarted, TurnReport
from corestage.conversation.history import History
from corestage.conversation.playback import Playback
from corestage.conversation.turn_detection import Began, Ended, Stretch, TurnDetector
from corestage_stages import Audio, InvalidRequest, Segment, Span, Text

WORDS = "Aaaa bbbb cccc dddd. Eeee ffff gggg hhhh."  # the toy voice takes as long for each


def pause(seconds, rate=22_050):
    return Audio(np.zeros(round(seconds * rate), np.float32), rate)


def joined(*parts):
    return Audio(np.concatenate([part.samples for part in parts]), parts[0].sample_rate)


class Call:
    """A conversation whose input the test gives as it goes."""

    def __init__(self, server, tmp_path, **options):
        self.inputs, self._prompts = queue.Queue(), tmp_path / "prompts"
        options = {"prompts": str(self._prompts), "reply": WORDS} | options
        self.outputs = server.client.talk(iter(self.inputs.get, None), options=options)
        self.seen = []

    def say(self, *items):
        for item in items:
            self.inputs.put(item)

    def until(self, kind):
        for output in self.outputs:
            self.seen.append(output)
            if isinstance(output.item, kind):
                return output
        raise AssertionError(f"the call ended with no {kind.__name__}")

    @property
    def prompts(self):
        return [json.loads(line) for line in self._prompts.read_text().splitlines()]

    def close(self):
        self.outputs.close()
        self.say(None)


def test_a_turn_is_heard_answered_and_remembered(toys, question, tmp_path):
    with closing(Call(toys, tmp_path)) as call:
        call.say(question, pause(1))
        report = call.until(TurnReport).item
        kinds = [type(output.item) for output in call.seen]
        assert kinds[:3] == [SpeechStarted, Segment, Segment]
        assert [output.item.partial for output in call.seen[1:3]] == [True, False]
        assert (kinds.count(Text), kinds.count(Audio)) == (8, 8)
        assert (report.question, report.reply, report.interrupted) == ("heard it", WORDS, False)
        assert [t.stage for t in report.stages] == ["the-asr", "the-chat", "the-ar", "the-vocoder"]
        assert report.silence_seconds == pytest.approx(0.6, abs=0.02)
        call.say(question, None)
        assert call.until(TurnReport).turn == 2
        assert not list(call.outputs)
        asked = ["user", "heard it"]
        assert call.prompts == [[asked], [asked, ["assistant", WORDS], asked]]


def test_speaking_over_a_reply_stops_it_and_history_keeps_what_was_played(toys, question, tmp_path):
    with closing(Call(toys, tmp_path, repeat=10)) as call:  # a second for each word
        call.say(question, pause(1))
        for _ in range(30):
            call.until(Audio)
        call.say(question)
        assert call.until(SpeechStarted).turn == 2
        call.say(Played(1, 1.2))
        report = call.until(TurnReport).item
        assert report.interrupted
        assert report.reply and WORDS.startswith(report.reply) and len(report.reply) < 20
        assert sum(o.item.seconds for o in call.seen if isinstance(o.item, Audio)) < 8
        call.say(None)
        assert call.until(TurnReport).item.reply == WORDS
        assert call.prompts[-1][1] == ["assistant", report.reply]


def test_a_question_that_goes_on_after_a_pause_is_answered_as_one(toys, question, tmp_path):
    with closing(Call(toys, tmp_path)) as call:
        call.say(joined(question, pause(1), question), None)
        first, second = call.until(TurnReport).item, call.until(TurnReport).item
        assert (first.reply, first.interrupted, second.reply) == ("", True, WORDS)
        assert call.prompts[-1] == [["user", "heard it heard it"]]


def test_a_failed_turn_is_reported_and_the_conversation_goes_on(toys, question, tmp_path):
    with closing(Call(toys, tmp_path, fault="vocoder:raise")) as call:
        for turn in (1, 2):
            call.say(question, pause(1))
            output = call.until(TurnReport)
            assert output.turn == turn
            assert "'the-vocoder': RuntimeError: out of cheese" in output.item.error


def test_silence_starts_no_turn_and_wrong_choices_fail_at_once(toys):
    assert not list(toys.client.talk([pause(5)]))
    with pytest.raises(InvalidRequest, match="turn_silence must be a number"):
        list(toys.client.talk([], options={"turn_silence": 0}))
    with pytest.raises(InvalidRequest, match="pipeline 'parrot' cannot talk"):
        list(toys.client.talk([], pipeline="parrot"))


def test_a_monologue_is_recognised_in_stretches_that_leave_nothing_out(question):
    speech = soxr.resample(joined(*[question, pause(0.35)] * 12).samples, 22_050, 16_000)
    detector = TurnDetector(silence=0.8)
    began, *stretches, ended = [*detector.feed(speech), *detector.flush()]
    assert (type(began), type(ended)) == (Began, Ended)
    assert all(isinstance(s, Stretch) and s.audio.seconds < 13 for s in stretches)
    kept = [s for s in stretches[:-1] if s.closed] + stretches[-1:]
    ends = [s.start + s.audio.seconds for s in kept]
    assert [s.start for s in kept] == pytest.approx([0, *ends[:-1]])
    assert ends[-1] > len(speech) / 16_000 - 0.35


def test_history_stays_in_its_room_and_seldom_changes_its_prefix():
    history, firsts = History(room=100), set()
    for turn in range(100):
        history.add("user", f"question {turn}")
        prompt = history.prompt()
        history.measured(tokens := 3 * len(prompt))
        assert tokens <= 105
        assert [message.role for message in prompt] == ["user", "assistant"] * (
            len(prompt) // 2
        ) + ["user"]
        firsts.add(prompt[0])
        history.add("assistant", f"an answer {turn}")
    assert 5 < len(firsts) < 15


@pytest.mark.parametrize(
    ("played", "heard"),
    [(0, ""), (1.2, "Aaaa"), (4, "Aaaa bbbb cccc dddd."), (6.1, "Aaaa bbbb cccc dddd. Eeee ffff")],
)
def test_the_words_heard_follow_from_the_seconds_played(played, heard):
    playback = Playback()
    playback.text, playback.whole = WORDS, True
    for span in (Span(0, 21), Span(21, 41)):
        playback.add(Audio(np.zeros(4, np.float32), 1, span))
    assert playback.heard(played) == heard


def test_a_speaker_drops_an_interrupted_reply_and_can_hold_the_microphone():
    speaker, noise = Speaker(8000), Audio(np.ones(8000, np.float32), 8000)
    speaker.give(Output("", SpeechStarted(), 1))
    speaker.give(Output("", noise, 1))
    assert len(speaker.take(2000)) == 2000
    speaker.give(Output("", SpeechStarted(), 2))
    speaker.give(Output("", noise, 1))
    assert not len(speaker.take(2000))
    *_, played, heard = speaker.beside([noise], hold=True)
    assert (played, heard.samples.any()) == (Played(1, 0.25), False)
    assert list(speaker.beside([noise], hold=False)) == [noise]
