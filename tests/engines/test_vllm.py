import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import jiwer
import numpy as np
import openai
import psutil
import pytest

from corestage import TurnReport
from corestage.bench.conversation import recorded
from corestage_stages import Audio, InvalidRequest, Message, Request, StageSpec, Text, Unavailable
from corestage_stages.discovery import plugin_named
from corestage_stages.testing import check_stage
from tests.support.engines import engine_processes, engine_stage, engine_url
from tests.support.servers import corestage, serve, wait_for
from tests.support.speech import RATE, joined, read, recordings

WHISPER, CHAT = "openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct"
EXACT = 'precision = "float32"'
CONFIG = f"""
{engine_stage("whisper", "vllm", WHISPER, f'kind = "asr"{chr(10)}{EXACT}')}
{engine_stage("chat", "vllm", CHAT, f'kind = "ar"{chr(10)}{EXACT}', kv_bytes=1 << 28)}
[stages]
piper = {{ model = "en_US-ljspeech-medium", kind = "ar" }}
vocoder = {{ model = "en_US-ljspeech-medium", kind = "vocoder" }}
[pipelines]
speak.stages = ["piper", "vocoder"]
transcribe.stages = ["whisper"]
chat.stages = ["chat"]
talk.stages = ["whisper", "chat", "piper", "vocoder"]
"""
pytestmark = [pytest.mark.timeout(900), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def server():
    with serve(CONFIG, timeout=800) as server:
        yield server


@pytest.fixture(scope="module")
def clips(speech):
    return [clip for clip in recordings(speech / "manifest.jsonl") if clip["seconds"] < 10][:6]


def word_errors(said, heard):
    return jiwer.wer(*(re.sub(r"[^\w' ]", " ", text.lower()) for text in (said, heard)))


def text(pieces):
    return " ".join(piece.text for piece in pieces)


def test_whisper_transcribes_singly_and_concurrently(server, clips):
    def hear(clip):
        return text(server.client.transcribe(clip["audio"], language="en"))

    singly = list(map(hear, clips))
    assert word_errors(" ".join(clip["text"] for clip in clips), " ".join(singly)) < 0.25
    with ThreadPoolExecutor(len(clips)) as callers:
        assert list(callers.map(hear, clips)) == singly


def test_a_long_recording_is_heard_to_its_end(server, speech):
    samples, said = joined(recordings(speech / "chapter.jsonl")[:16])
    assert len(samples) > 125 * RATE
    segments = list(server.client.transcribe(Audio(samples, RATE), language="en"))
    assert word_errors(said, text(segments)) < 0.25
    assert len(samples) / RATE - 10 < segments[-1].end <= len(samples) / RATE


def test_it_hears_and_answers_inside_a_conversation(server):
    question = recorded(server.client, "Please tell me what the capital of France is called.")
    options = {"temperature": 0, "max_tokens": 20, "timestamps": False}
    items = [output.item for output in server.client.talk([question], options=options)]
    (report,) = [item for item in items if isinstance(item, TurnReport)]
    assert ("France" in report.question, "Paris" in report.reply) == (True, True)
    assert np.concatenate([i.samples for i in items if isinstance(i, Audio)]).std() > 0.01


def test_it_keeps_to_a_schema_and_says_what_tools_need(server):
    how = {"model": "chat", "temperature": 0, "max_tokens": 40}
    asked = how | {"messages": [{"role": "user", "content": "Switch on the light."}]}
    schema = {"type": "object", "properties": {"on": {"const": True}}, "required": ["on"]}
    schema["additionalProperties"] = False
    shape = {"type": "json_schema", "json_schema": {"name": "light", "schema": schema}}
    create = server.openai.chat.completions.create
    (shaped,) = create(**asked, response_format=shape, logprobs=True).choices
    assert json.loads(shaped.message.content) == {"on": True}
    assert shaped.logprobs.content[0].token.startswith("{")

    tool = {"type": "function", "function": {"name": "light", "parameters": schema}}
    named = {"type": "function", "function": {"name": "light"}}
    with pytest.raises(openai.BadRequestError, match="requires --tool-call-parser"):
        create(**asked, tools=[tool], tool_choice=named)


def test_its_errors_keep_their_cause(server, clips):
    with pytest.raises(InvalidRequest, match=r"vLLM: .*context length"):
        list(server.client.chat("word " * 10_000))
    with pytest.raises(InvalidRequest, match=r"vLLM: .*language"):
        list(server.client.transcribe(clips[0]["audio"], language="xx"))


def test_leaving_stops_the_engine(server):
    def counted(name):
        metrics = httpx2.get(f"{engine_url(server, 'chat')}/metrics").text
        return float(re.search(rf"^vllm:{name}{{.*}} (.*)", metrics, re.MULTILINE)[1])

    before = counted("generation_tokens_total")
    endless = {"temperature": 2, "max_tokens": 4000}
    with closing(server.client.chat("Tell me a long story.", options=endless, seed=0)) as reply:
        next(reply)
        wait_for(lambda: counted("num_requests_running"))
    wait_for(lambda: not counted("num_requests_running"))
    assert counted("generation_tokens_total") - before < 40


def test_it_is_pinned_private_and_on_loopback(server):
    processes = engine_processes(server, "chat")
    variables = processes[0].environ()
    assert variables["VLLM_NO_USAGE_STATS"] == variables["DO_NOT_TRACK"] == "1"
    bound = set(map(int, variables["VLLM_CPU_OMP_THREADS_BIND"].split(",")))
    assert bound <= set(server.stages()["chat"]["cpus"])
    assert {"--enforce-eager", f"--kv-cache-memory-bytes={1 << 28}"} <= {*processes[0].cmdline()}
    peers = {c.raddr.ip for p in processes for c in p.net_connections() if c.raddr}
    assert peers <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_attached_by_url_both_stages_pass_the_conformance_kit(server, clips, tmp_path):
    def spec(stage, model):
        key = engine_processes(server, stage)[0].environ()["VLLM_API_KEY"]
        (file := tmp_path / stage).write_text(key)
        settings = {"url": engine_url(server, stage), "api_key_file": str(file)}
        return StageSpec(model=model, settings=settings)

    whisper, chat = plugin_named("vllm").stages
    prompts = [Text("Name a bird.")], [Message("user", "Count to five.")]
    check_stage(chat, spec("chat", CHAT), *prompts, Request(seed=1, options={"max_tokens": "6"}))
    heard = ([Audio(read(clip)[: 3 * RATE], RATE)] for clip in clips[:2])
    check_stage(whisper, spec("whisper", WHISPER), *heard, Request(language="en"))
    with pytest.raises(InvalidRequest, match=f"Available: {CHAT}"):
        chat.load(spec("chat", "another"))


def test_an_engine_that_dies_fails_its_request_and_is_started_again(server):
    processes = engine_processes(server, "chat")
    next(reply := server.client.chat("Tell me a long story.", options={"temperature": 2}, seed=0))
    os.kill(processes[0].pid, 9)
    with pytest.raises(Unavailable, match="chat"):
        list(reply)
    wait_for(lambda: server.stages()["chat"]["restarts"] and server.ready(), seconds=600)
    assert not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert text(server.client.chat("Hello.", options={"max_tokens": 4}))


def test_an_engine_that_cannot_start_says_why(tmp_path):
    stage = engine_stage("chat", "vllm", CHAT, 'kind = "ar"', arguments="--no-such-flag")
    (tmp_path / "c.toml").write_text(stage)
    result = corestage("serve", "--config", tmp_path / "c.toml", "--grpc-port=0", "--http-port=0")
    assert re.search("vLLM did not start: .*--no-such-flag", result.stderr.splitlines()[-1])
