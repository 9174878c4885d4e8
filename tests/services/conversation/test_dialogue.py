import json
import queue
from contextlib import closing

import numpy as np
import pytest

from corestage import (
    Cancel,
    Clear,
    Commit,
    Committed,
    InputWarning,
    Output,
    Played,
    ReplyEnded,
    ReplyStarted,
    Respond,
    Speaker,
    SpeechStarted,
    TurnReport,
    Update,
)
from corestage.conversation.history import Entry, History
from corestage.conversation.playback import Playback
from corestage_stages import (
    Audio,
    InvalidRequest,
    Message,
    Reasoning,
    Segment,
    Span,
    Text,
    ToolCall,
)
from tests.support.servers import wait_for

WORDS = "Aaaa bbbb cccc dddd. Eeee ffff gggg hhhh."  # the toy voice takes as long for each


def pause(seconds, rate=22_050):
    return Audio(np.zeros(round(seconds * rate), np.float32), rate)


def joined(*parts):
    return Audio(np.concatenate([part.samples for part in parts]), parts[0].sample_rate)


class Call:
    """A conversation whose input the test gives as it goes."""

    def __init__(self, server, tmp_path, **options):
        self.inputs, self._prompts = queue.Queue(), tmp_path / "prompts"
        self._prompts.touch()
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
        assert kinds[0] == SpeechStarted and kinds[-2:] == [ReplyEnded, TurnReport]
        assert kinds[kinds.index(Committed) :][:3] == [Committed, Segment, ReplyStarted]
        *guesses, final = (o.item.partial for o in call.seen if isinstance(o.item, Segment))
        assert all(guesses) and not final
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


def test_a_call_is_answered_with_a_message_and_the_reply_goes_on(toys, question, tmp_path):
    tools = json.dumps([{"type": "function", "name": "heard"}])
    with closing(Call(toys, tmp_path, tools=tools, preamble="Wait.", thought="Hmm")) as call:
        call.say(question, pause(3))
        assert call.until(Reasoning).item.text == "Hmm"
        id = call.until(ToolCall).item.id
        assert call.until(ReplyEnded).item.reason == "tool_calls"
        call.say(Message("tool", "done", tool_call_id=id), Respond(), None)
        reports = [call.until(TurnReport) for _ in range(2)]
        assert [(r.turn, r.item.reply) for r in reports] == [(1, "Wait."), (2, f"{WORDS} done")]
        assert call.prompts[-1][1:] == [
            ["assistant", "Wait.", [[id, "heard", "{}"]]],
            ["tool", "done", id],
        ]


def test_the_client_can_end_turns_type_and_change_its_choices(toys, question, tmp_path):
    with closing(Call(toys, tmp_path, turn_detection="none")) as call:
        call.say(question, Clear(), question, pause(1), Commit())
        report = call.until(TurnReport).item
        assert (report.question, report.reply) == ("heard it", "")
        assert [type(o.item) for o in call.seen] == [Committed, Segment, TurnReport]
        call.say(Message("user", "And more."), Update(options={"reply": "New."}))
        call.say(Respond(options={"reply": "Once.", "reply_audio": False}), Respond())
        assert call.until(TurnReport).item.reply == "Once."
        assert call.until(TurnReport).item.reply == "New."
        assert {o.turn for o in call.seen if isinstance(o.item, Audio)} == {3}
        assert call.prompts[-1] == [["user", "heard it And more."], ["assistant", "Once."]]
        call.say(Update(options={"turn_detection": "", "reply": ""}), question, None)
        assert call.until(TurnReport).item.reply == "chatter"


def test_a_reply_is_prepared_in_a_pause_and_sent_only_if_the_pause_lasts(toys, question, tmp_path):
    how = {"turn_detection": "silence", "turn_silence": 2}
    with closing(Call(toys, tmp_path, **how)) as call:
        for count in (1, 2):
            call.say(joined(question, pause(1)))
            call.until(Segment)
            wait_for(lambda count=count: len(call.prompts) == count)
        call.say(pause(2))
        assert call.until(TurnReport).item.reply == WORDS
        kinds = [type(output.item) for output in call.seen]
        assert kinds.index(Committed) < kinds.index(Text) and kinds.count(Text) == 8
        assert len(call.prompts) == 2


def test_a_cancelled_reply_stops_its_stages(toys, tmp_path):
    with closing(Call(toys, tmp_path, repeat=1000)) as call:
        call.say(Respond())
        call.until(Audio)
        call.say(Cancel(), Played(1, 0))
        assert call.until(ReplyEnded).item.reason == "cancelled"
        report = call.until(TurnReport).item
        assert (report.reply, report.interrupted) == ("", True)
        assert not toys.stages()["the-vocoder"]["active"]


def test_what_cannot_be_done_gets_a_notice_and_the_conversation_goes_on(toys):
    wrong = {
        "no audio": Commit(),
        "turn_silence must be": Update(options={"turn_silence": 0}),
        "speed must be": Respond(speed=0),
        "tool call 'c' not found": Message("tool", "", tool_call_id="c"),
        "role 'usr' not found": Message("usr", "Hello."),
    }
    with pytest.warns(InputWarning) as warned:
        *_, last = toys.client.talk([*wrong.values(), Respond()])
    assert all(cause in str(w.message) for cause, w in zip(wrong, warned, strict=True))
    assert last.item.reply == "chatter"


def test_a_prompt_has_each_result_after_its_call_and_starts_with_the_user():
    calls = [ToolCall(id, "look", "{}", more=id == "cut") for id in ("late", "open", "cut")]
    late = Message("tool", "Found.", tool_call_id="late")
    said = [Message("assistant", "Wait."), *(Message("assistant", "", (c,)) for c in calls)]
    said += [Message("user", "Well?"), late, Message("user", "Now?")]
    opening, called, *results, asked = History(1000, map(Entry, said)).prompt()
    assert (opening.role, called) == ("user", Message("assistant", "Wait.", tuple(calls[:2])))
    assert results[0] == late and [m.tool_call_id for m in results] == ["late", "open"]
    assert asked == Message("user", "Well? Now?")


def test_a_long_history_forgets_its_oldest_entries_but_not_its_instructions():
    history = History(100, [Entry(Message("system", "Be brief."))])
    for _ in range(20):
        history.add(Entry(Message("user", "x" * 10**6)))
    assert len(history.entries) == 9
    assert history.prompt() == [Message("system", "Be brief."), Message("user", "x" * 400)]


def test_history_stays_in_its_room_and_seldom_changes_its_prefix():
    history, firsts = History(room=100), set()
    for turn in range(100):
        history.add(Entry(Message("user", f"question {turn}")))
        prompt = history.prompt()
        history.measured(tokens := 3 * len(prompt))
        assert tokens <= 105
        assert [message.role for message in prompt] == ["user", "assistant"] * (
            len(prompt) // 2
        ) + ["user"]
        firsts.add(prompt[0])
        history.add(Entry(Message("assistant", f"an answer {turn}")))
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


def test_a_speaker_plays_one_reply_after_another_and_counts_each_alone():
    speaker, noise = Speaker(8000), Audio(np.ones(8000, np.float32), 8000)
    for turn in (1, 2):
        speaker.give(Output("", ReplyStarted(), turn))
        speaker.give(Output("", noise, turn))
    speaker.give(Output("", SpeechStarted(reply_goes_on=True), 3))
    assert len(speaker.take(12_000)) == 12_000
    speaker.stop()
    speaker.give(Output("", noise, 2))
    assert not speaker.seconds
    assert next(speaker.beside([noise], hold=False)) == Played(2, 0.5)
