"""The routes that only the page calls."""

import json

import httpx2
import pytest
from websockets.sync.client import connect

from tests.support.voices import tone, wav

SEGMENT = {"text": "Hello <b>there</b>.", "start": 1, "end": 2.5, "speaker": "Zoë"}


def export(server, form, *segments):
    lines = "\n".join(map(json.dumps, segments))
    return httpx2.post(f"{server.url}/playground/export?format={form}&file=a.wav", content=lines)


def test_a_transcript_is_written_by_the_writers_of_the_command(toys):
    cue = "00:00:01.000 --> 00:00:02.500\nZoë: Hello &lt;b&gt;there&lt;/b&gt;."
    assert export(toys, "vtt", SEGMENT).text == f"WEBVTT\n\n{cue}\n\n"
    assert export(toys, "json", SEGMENT).json()["segments"] == [SEGMENT]


@pytest.mark.parametrize(
    ("form", "segment", "cause"),
    [
        ("doc", SEGMENT, "format 'doc' not found"),
        ("srt", [], "malformed"),
        ("srt", SEGMENT | {"end": float("inf")}, "its times"),
        ("srt", SEGMENT | {"start": float("nan")}, "its times"),
        ("srt", SEGMENT | {"text": "word " * 60_000}, "too long"),
    ],
)
def test_what_is_no_transcript_is_refused(toys, form, segment, cause):
    reply = export(toys, form, segment)
    assert reply.status_code == 400
    assert cause in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        ("speak", {"choices": (None, '{"text": "Hi.", "speed": 9}')}, "speed: "),
        ("speak", {"choices": (None, "{")}, "choices: "),
        ("transcribe", {"choices": (None, "{}")}, "no recording"),
        ("transcribe", {"choices": (None, '{"speakers": "2"}'), "file": wav(tone())}, "apart"),
        ("transcribe", None, "multipart"),
    ],
    ids=["speed", "json", "file", "speakers", "form"],
)
def test_wrong_choices_are_refused(toys, route, fields, cause):
    reply = httpx2.post(f"{toys.url}/playground/{route}", files=fields)
    assert reply.status_code == 400
    assert cause in reply.json()["error"]["message"]


def test_dictation_gives_its_last_words_after_the_audio_has_ended(toys):
    with connect(f"ws://127.0.0.1:{toys.http_port}/playground/dictate?rate=8000") as line:
        line.send(bytes(16_000))
        line.send("end")
        guess, final, last = map(json.loads, line)
    assert guess["partial"]
    assert (final["text"], final["end"], last) == ("heard it", 1, {"type": "done"})


def test_the_pages_files_are_checked_for_changes_at_each_load(toys):
    for path in ("/", "/playground/main.js"):
        assert httpx2.get(toys.url + path).headers["cache-control"] == "no-cache"
