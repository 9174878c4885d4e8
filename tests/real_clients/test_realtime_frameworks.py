"""The Realtime classes of three frameworks, with real hearing and speech and a scripted chat."""

import json

import pytest

from corestage.bench.conversation import recorded
from tests.support.realtime import pcm
from tests.support.scripted_talk import serve_scripted_talk
from tests.support.servers import wait_for

QUESTIONS = ("Please turn on the light.", "What is the capital of France?")
REPLY = " ".join(["That is done, and there is a great deal more that could be said about it."] * 4)


@pytest.fixture(scope="module")
def prompts(tmp_path_factory):
    return tmp_path_factory.mktemp("chat") / "prompts"


@pytest.fixture(scope="module")
def server(prompts):
    script = {"reply": REPLY, "preamble": "One moment.", "arguments": '{"on": true}'}
    with serve_scripted_talk(prompts=prompts, **script) as server:
        yield server


@pytest.fixture
def call(server, client_program, tmp_path):
    """Gives what the framework reported, once it has heard both questions without an error."""
    files = [tmp_path / "first", tmp_path / "second"]
    for file, text in zip(files, QUESTIONS, strict=True):
        file.write_bytes(pcm(recorded(server.client, text)))

    def run(framework, task):
        report = client_program(f"realtime_{framework}", server, *files, task)
        assert not report["errors"]
        first, second = report["heard"]
        assert "the light" in first and "capital of France" in second
        wait_for(lambda: not any(stage["active"] for stage in server.stages().values()))
        return report

    return run


@pytest.mark.parametrize("framework", ["agents", "livekit", "pipecat"])
def test_a_tool_is_called_and_a_reply_is_interrupted(framework, call, prompts):
    report = call(framework, "converse")
    assert report["calls"] == [True]
    system, *_, asked, called, result, cut, last = json.loads(prompts.read_text().splitlines()[-1])
    assert system == ["system", "Be brief."]
    assert report["heard"][0] in asked[1] and last == ["user", report["heard"][1]]
    ((id, *light),) = called[2]
    assert (called[1], light) == ("One moment.", ["light", '{"on": true}'])
    assert result[0::2] == ["tool", id] and "It is on." in result[1]
    assert cut[0] == "assistant" and REPLY.startswith(cut[1]) and len(cut[1]) < len(REPLY)


@pytest.mark.parametrize("framework", ["agents", "livekit", "pipecat"])
def test_speech_is_transcribed_in_turns_that_the_server_finds(framework, call):
    assert not call(framework, "transcribe")["seconds"]


@pytest.mark.parametrize("framework", ["livekit", "pipecat"])
def test_speech_is_transcribed_in_turns_that_the_client_commits(framework, call):
    assert not call(framework, "commit")["seconds"]
