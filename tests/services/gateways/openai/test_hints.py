"""What real clients add to their requests is followed, or else ignored and named."""

import httpx2
import pytest

from tests.support import media
from tests.support.servers import serve

TEXT = "The kettle is on."


@pytest.fixture(scope="module")
def wav(starter):
    return starter.openai.audio.speech.create(
        model="tts-1", voice="alloy", input=TEXT, response_format="wav", extra_body={"seed": 1}
    ).read()


def transcribe(server, wav, **fields):
    url = f"{server.url}/v1/audio/transcriptions"
    return httpx2.post(url, data=fields, files={"file": wav}, timeout=100)


def ignored(reply):
    return reply.raise_for_status().headers.get("x-ignored-parameters")


def test_the_list_of_models_starts_with_one_that_chats(toys):
    assert toys.openai.models.list().data[0].tasks == ["chat"]


def test_instructions_that_a_voice_cannot_follow_are_named(toys):
    def speak(**more):
        return httpx2.post(f"{toys.url}/v1/audio/speech", json={"input": "Hello."} | more)

    plain, instructed = speak(), speak(instructions="Whisper.", seed=-1)
    assert (ignored(plain), ignored(instructed)) == (None, "instructions")
    assert instructed.content == plain.content


def test_of_one_plugins_models_some_may_follow_them_and_others_not(qwen, private_cache):
    config = f"""
    stages.small.model = "{qwen("0.6B-CustomVoice")}"
    stages.large.model = "{qwen("1.7B-CustomVoice")}"
    """
    asked = {"input": "Hello.", "instructions": "Whisper.", "options": {"max_frames": 1}}
    with serve(config) as server:
        for model, named in (("small", "instructions"), ("large", None)):
            url, body = f"{server.url}/v1/audio/speech", asked | {"model": model}
            with httpx2.stream("POST", url, json=body, timeout=100) as reply:
                assert ignored(reply) == named


def test_so_are_the_hints_that_a_recogniser_does_not_read(toys):
    hints = {
        "chunking_strategy[type]": "server_vad",
        "hotwords": "Ada",
        "include[]": "logprobs",
        "keywords[]": "Uwe",
        "languages[]": ["en", "de"],
        "prompt": "Names.",
        "temperature": 0.2,
        "vad_filter": "false",
    }
    reply = transcribe(toys, media.wav(media.tone(1)), **hints)
    assert ignored(reply).split(", ") == [name.partition("[")[0] for name in hints]
    assert reply.json()["text"] == "heard it"


def test_a_translation_that_cannot_be_made_is_no_hint(toys):
    reply = httpx2.post(
        f"{toys.url}/v1/audio/translations", files={"file": media.wav(media.tone(1))}
    )
    assert reply.status_code == 400


@pytest.mark.parametrize("field", ["languages", "languages[]"])
def test_one_language_is_used_and_several_are_left_to_detection(starter, wav, field):
    one = transcribe(starter, wav, response_format="verbose_json", **{field: "de"})
    assert (ignored(one), one.json()["language"]) == (None, "de")
    several = transcribe(starter, wav, **{field: ["en", "de"]})
    assert (ignored(several), several.json()["languages"]) == ("languages", [{"code": "en"}])


@pytest.mark.parametrize("field", ["hotwords", "options[prompt]"])
def test_hotwords_reach_the_prompt(starter, wav, field):
    reply = transcribe(starter, wav, **{field: "a" * 20_001})
    assert "a prompt may have 20000" in reply.json()["error"]["message"]


def test_vad_filter_sets_the_recognisers_own_option(starter, wav):
    unreadable = {"options[vad]": "perhaps"}
    assert transcribe(starter, wav, **unreadable).status_code == 400
    assert ignored(transcribe(starter, wav, **unreadable, vad_filter="false")) is None


def test_logprobs_are_those_of_the_words(starter, wav):
    asked = {"model": "gpt-4o-transcribe", "file": wav, "include": ["logprobs"]}
    heard = starter.openai.audio.transcriptions.create(**asked)
    assert [word.token for word in heard.logprobs] == heard.text.split()
    assert all(-3 < word.logprob < 0 for word in heard.logprobs)
    delta, done = starter.openai.audio.transcriptions.create(**asked, stream=True)
    assert len(delta.logprobs) == len(done.logprobs) == len(TEXT.split())
