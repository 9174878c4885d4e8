"""What the two Python clients take besides items and `options`."""

import asyncio
import inspect
import io
import json
from functools import partial

import numpy as np
import pytest
import soundfile

from corestage import AsyncClient, TruncatedWarning, TurnReport
from corestage.client import calls
from corestage.v1 import stream_pb2
from corestage.wire import codec
from corestage_stages import CorestageError, InvalidRequest, Message, Segment, ToolCall
from corestage_stages.discovery import all_plugins
from tests.support.speech import RATE, read


def blocking(server, method, *arguments, **keywords):
    result = getattr(server.client, method)(*arguments, **keywords)
    return list(result) if inspect.isgenerator(result) else result


def asynchronous(server, method, *arguments, **keywords):
    async def ask():
        async with AsyncClient(server.address) as client:
            result = getattr(client, method)(*arguments, **keywords)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

    return asyncio.run(ask())


@pytest.fixture(params=[blocking, asynchronous])
def call(request, toys):
    return partial(request.param, toys)


@pytest.fixture
def second(tmp_path):
    soundfile.write(path := tmp_path / "a second.flac", np.full(RATE, 0.1), RATE)
    return path


def test_speech_is_saved_as_it_is_streamed(call, tmp_path):
    call("speak_to_file", "One three.", str(path := tmp_path / "out.wav"), voice="ada")
    speech = call("speak", "One three.", voice="ada")
    saved, rate = soundfile.read(path, dtype="int16")
    assert (saved.tobytes(), rate) == (b"".join(a.pcm16() for a in speech), speech[0].sample_rate)


def test_the_suffix_chooses_the_format(call, tmp_path):
    call("speak_to_file", ["One ", "two."], tmp_path / "out.mp3")
    assert soundfile.info(tmp_path / "out.mp3").format == "MP3"
    with pytest.raises(InvalidRequest, match=r"audio format '\.txt' not found"):
        call("speak_to_file", "One.", tmp_path / "out.txt")
    with pytest.raises(InvalidRequest, match="is not a regular file"):
        call("speak_to_file", "One.", tmp_path)


def test_a_failure_leaves_the_older_file_and_nothing_else(call, tmp_path):
    (path := tmp_path / "out.wav").write_text("older")
    with pytest.raises(CorestageError, match="the-vocoder"):
        call("speak_to_file", "A b c d e.", path, options={"fault": "vocoder:raise"})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_files_that_are_saved_at_once_do_not_mix(toys, tmp_path):
    async def save():
        async with AsyncClient(toys.address) as client:
            paths = {n: tmp_path / f"{n}.wav" for n in (2, 5)}
            await asyncio.gather(*(client.speak_to_file("a " * n, p) for n, p in paths.items()))

    asyncio.run(save())
    assert [soundfile.info(path).duration for path in sorted(tmp_path.iterdir())] == [0.2, 0.5]


def test_openais_messages_give_the_prompt_that_items_do(call, tmp_path):
    function = {"name": "clock", "arguments": "{}"}
    dicts = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": t} for t in ("Hi.", "Time?")]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "content": "Noon", "tool_call_id": "c"},
    ]
    items = [
        Message("system", "Be brief."),
        Message("user", "Hi.\nTime?"),
        Message("assistant", "", (ToolCall("c", "clock", "{}"),)),
        Message("tool", "Noon", tool_call_id="c"),
    ]
    for messages in (dicts, items, dicts[1]):
        call("chat", messages, options={"prompts": tmp_path / "prompts"})
    ours, expected, alone = map(json.loads, (tmp_path / "prompts").read_text().splitlines())
    assert ours == expected
    assert alone == [["user", "Hi.\nTime?"]]


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ({"content": "Hi."}, "needs a role and content"),
        ({"role": "user", "text": "Hi."}, r"this has \['role', 'text'\]"),
        ({"role": "user", "content": [{"type": "image_url"}]}, 'parts of the type "text"'),
        ({"role": "assistant", "tool_calls": [{"id": "c"}]}, "a tool call needs"),
    ],
)
def test_a_malformed_message_is_refused(call, message, complaint):
    with pytest.raises(InvalidRequest, match=complaint):
        call("chat", [message])


def test_several_files_are_one_recording(call, second):
    files = [second, str(second), second.read_bytes(), io.BytesIO(second.read_bytes())]
    assert call("transcribe", files)[-1].end == pytest.approx(4)


def test_files_may_come_from_an_asynchronous_stream(toys, second):
    async def files():
        yield second
        yield str(second)

    assert asynchronous(toys, "transcribe", files())[-1].end == pytest.approx(2)


def test_run_takes_a_path_as_a_file_and_a_string_as_text(call, second):
    for inputs in (second, [second]):
        outputs = call("run", inputs, pipeline="transcribe", options={"quiet": True})
        assert [o.item for o in outputs if isinstance(o.item, Segment)] == [
            Segment("heard it", 0, 1)
        ]
    with pytest.raises(InvalidRequest, match="takes no text"):
        call("run", str(second), pipeline="transcribe")


def test_a_conversation_takes_a_file_and_openais_messages(call, speech, tmp_path):
    samples = read({"audio": speech / "classic/jfk.flac"})[: RATE + RATE // 4]
    soundfile.write(path := tmp_path / "question.wav", samples, RATE)
    inputs = [{"role": "system", "content": "Be brief."}, str(path)]
    outputs = call("talk", inputs, options={"prompts": tmp_path / "prompts"})
    assert [o.item.question for o in outputs if isinstance(o.item, TurnReport)] == ["heard it"]
    assert "Be brief." in (tmp_path / "prompts").read_text()


@pytest.mark.parametrize("method", ["transcribe", "talk"])
def test_a_missing_file_is_named(call, method):
    with pytest.raises(FileNotFoundError, match=r"missing\.wav"):
        call(method, "missing.wav")


def test_one_image_needs_no_list(call, tmp_path):
    (path := tmp_path / "cat.png").write_bytes(b"cat")
    assert call("generate", "a ", images=str(path)).data == b"a cat"


def test_keywords_reach_the_stage_over_options(call):
    options = {"reply": "one two three", "max_tokens": 1}
    with pytest.warns(TruncatedWarning):
        reply = call("chat", "Hi.", max_tokens=2, temperature=None, options=options)
    assert "".join(piece.text for piece in reply) == "one two "
    with pytest.raises(InvalidRequest, match="cannot follow a prompt"):
        call("transcribe", [], prompt="Kennedy")


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ({"temperature": 0, "thinking": False}, {"temperature": "0", "thinking": "False"}),
        ({"stop": "[1]"}, {"stop": '["[1]"]'}),
        ({"stop": ("a", "b"), "system": None}, {"stop": '["a", "b"]'}),
    ],
)
def test_each_keyword_is_sent_as_a_stage_reads_it(keywords, options):
    assert codec.unpack_request(calls.opening("Chat", keywords).start.params).options == options


def test_live_audio_has_live_priority_unless_another_is_given():
    live, other = {"live": True}, {"live": True, "priority": "normal"}
    assert calls.opening("Transcribe", live).start.priority == stream_pb2.PRIORITY_LIVE
    assert calls.opening("Transcribe", other).start.priority == stream_pb2.PRIORITY_NORMAL


def test_every_keyword_is_an_option_of_a_built_in_plugin():
    declared = {key for plugin in all_plugins() for stage in plugin.stages for key in stage.options}
    assert calls._CommonOptions.__annotations__.keys() <= declared
