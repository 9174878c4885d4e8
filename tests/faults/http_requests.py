"""Requests on OpenAI's routes, and the page's."""

import base64
import json
import time
from contextlib import contextmanager

import httpx2

from tests.faults.cases import HANG, HEARD, SPEECH, CutOff, Refused, kinds_on

KINDS, using = kinds_on("http")


@contextmanager
def connected(address):
    def check(reply):
        if reply.status_code != 200:
            raise Refused(json.loads(reply.read())["error"]["message"])

    how = {"timeout": HANG, "verify": False, "event_hooks": {"response": [check]}}
    try:
        with httpx2.Client(base_url=f"http://{address}/v1", **how) as http:
            yield http
    except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
        raise CutOff from error


def post(address, route, **how):
    with connected(address) as http:
        return http.post(route, **how)


def events(reply):
    lines = (line.removeprefix("data: ") for line in reply.text.splitlines())
    found = [json.loads(line) for line in lines if line.startswith("{")]
    for event in found:
        if error := event.get("error") or event.get("response", {}).get("error"):
            raise Refused(error["message"])
    return found


def speech(address, case, **more):
    asked = {"input": case.text, "options": case.speaking, "response_format": "pcm"}
    return post(address, "audio/speech", json=asked | more)


@using(*SPEECH, cut_short=True)
def speak(address, case):
    assert speech(address, case).content == case.speech


@using(*SPEECH)
def speak_in_events(address, case):
    *deltas, last = events(speech(address, case, stream_format="sse"))
    assert b"".join(base64.b64decode(event["audio"]) for event in deltas) == case.speech
    assert last["type"] == "speech.audio.done"


@using(*SPEECH, stores=True)
def speak_a_whole_file(address, case):
    assert speech(address, case, stream=False, response_format="wav").content[44:] == case.speech


@using("the-asr", stores=True)
def transcribe(address, case):
    reply = post(address, "audio/transcriptions", files={"file": case.recording}).json()
    assert (reply["text"], round(reply["usage"]["seconds"], 3)) == (HEARD, case.seconds)


@using("the-asr", stores=True)
def transcribe_in_events(address, case):
    how = {"files": {"file": case.recording}, "data": {"stream": "true"}}
    assert events(post(address, "audio/transcriptions", **how))[-1]["text"] == HEARD


def completion(address, case, stream):
    asked = {"messages": [{"role": "user", "content": "Hi."}], "options": case.chatting}
    return post(address, "chat/completions", json=asked | {"stream": stream})


@using("the-chat")
def chat(address, case):
    (choice,) = completion(address, case, False).json()["choices"]
    assert choice["message"]["content"].strip() == case.text


@using("the-chat")
def chat_in_events(address, case):
    choices = [event["choices"][0] for event in events(completion(address, case, True))]
    assert "".join(c["delta"].get("content") or "" for c in choices).strip() == case.text
    assert choices[-1]["finish_reason"] == "stop"


@using("the-chat")
def respond_in_events(address, case):
    asked = {"input": "Hi.", "options": case.chatting, "stream": True}
    last = events(post(address, "responses", json=asked))[-1]
    assert last["type"] == "response.completed"
    assert last["response"]["output"][0]["content"][0]["text"].strip() == case.text


@using("the-diffusion")
def draw(address, case):
    reply = post(address, "images/generations", json={"prompt": case.text, "options": case.drawing})
    assert base64.b64decode(reply.json()["data"][0]["b64_json"]) == case.picture


@using("the-diffusion", stores=True)
def edit_in_events(address, case):
    how = {"files": {"image": case.recording}, "data": {"prompt": case.text, "stream": "true"}}
    (made,) = events(post(address, "images/edits", **how))
    assert base64.b64decode(made["b64_json"]) == case.text.encode() + case.recording


@using("the-diffusion", stores=True)
def film(address, case):
    with connected(address) as http:
        video = http.post("videos", json={"prompt": case.text, "options": case.drawing}).json()
        while video["status"] in ("queued", "in_progress"):
            time.sleep(0.1)
            video = http.get(f"videos/{video['id']}").json()
        if video["error"]:
            raise Refused(video["error"]["message"])
        assert http.get(f"videos/{video['id']}/content").content == case.picture


@using(*SPEECH)
def speak_for_the_page(address, case):
    choices = json.dumps({"text": case.text})
    reply = post(address, f"http://{address}/playground/speak", files={"choices": (None, choices)})
    *sound, last = events(reply)
    assert b"".join(base64.b64decode(event["pcm"]) for event in sound) == case.speech
    assert last["type"] == "done"


@using()
def list_what_there_is(address, _):
    with connected(address) as http:
        assert "chatter" in [model["id"] for model in http.get("models").json()["data"]]
        assert "ada" in [voice["id"] for voice in http.get("audio/voices").json()["voices"]]
        http.get("videos")
