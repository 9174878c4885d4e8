"""Pauses, lexicons and word times, through a server."""

import asyncio
import base64
import io
import json
import wave
from itertools import groupby, pairwise

import numpy as np
import openai
import pytest

from corestage import AsyncClient, InputWarning
from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import load_config
from corestage_stages import InvalidRequest, Overloaded
from tests.support.servers import corestage, serve, toy_config

TEXT = "# Cafe\u0301\n\nIt cost **$5**, <think>no</think>“Dr. Lee” said. [pause:2s] 🎉 "
TEXT += "<sub alias='the web'>WWW</sub>!"
WRITTEN = ["Cafe\u0301", "It", "cost", "$5", "Dr", "Lee", "said", "WWW"]


def rhythm(chunks):
    """A toy's speech, as each run of sound or silence with its seconds."""
    runs = groupby(chunks, lambda audio: "sound" if audio.samples.any() else "silence")
    return [(kind, round(sum(audio.seconds for audio in run), 3)) for kind, run in runs]


def letters(chunks):
    """The length of each word that a toy said."""
    return [round(audio.samples[0] * 128) for audio in chunks]


@pytest.mark.parametrize("spanless", [False, True])
def test_any_model_gets_pauses(toys, spanless):
    text = "# One\n\nTwo. Three.\n\n***\n\nFour [pause:2.5s] five.\n\nSix.[pause:200ms]"
    options = {"paragraph_pause": 0.3, "spanless": spanless}
    chunks = list(toys.client.speak(text, options=options))
    seconds = [0.1, 1, 0.2, 1.5, 0.1, 2.5, 0.1, 0.3, 0.1, 0.2]
    assert rhythm(chunks) == list(zip(["sound", "silence"] * 5, seconds, strict=True))
    if not spanless:
        spans = [span for span, _ in groupby(audio.span for audio in chunks)]
        assert (spans[0].start, spans[-1].end) == (0, len(text))
        assert all(a.end == b.start for a, b in pairwise(spans))


def test_pauses_inside_what_a_model_says_in_one_go_are_left_out_with_a_warning(toys):
    text = "[pause:1s]One. [pause:9s] Two.[pause:2s]"
    with pytest.warns(InputWarning, match="pauses are left out"):
        chunks = list(toys.client.speak(text, options={"in_one_go": True}))
    assert rhythm(chunks) == [("silence", 1), ("sound", 0.2), ("silence", 2)]


@pytest.mark.parametrize(
    ("text", "choices", "cause"),
    [
        ("Say [[ həlˈoʊ ]].", {}, "takes no phonemes, and the text has IPA"),
        ("Hi.", {"options": {"lexicon": "a = /ə/"}}, "takes no phonemes, and the lexicon has"),
        ("Hi.", {"options": {"lexicon": "names.txt"}}, "lexicon line 1, 'names.txt'"),
        ("Hi.", {"on_timings": print}, "cannot time its words"),
    ],
)
def test_a_model_says_what_it_cannot_do(toys, text, choices, cause):
    with pytest.raises(InvalidRequest, match=cause):
        list(toys.client.speak(text, **choices))


def test_a_callers_lexicon_adds_to_the_pipelines_and_silence_is_limited(tmp_path):
    (path := tmp_path / "names.txt").write_text("a = bb\nc = ddd\n")
    with serve(f'{toy_config()}lexicon = "{path}"\n[limits]\naudio_seconds = 5') as server:
        assert letters(server.client.speak("a c e")) == [2, 3, 1]
        assert letters(server.client.speak("a c e", options={"lexicon": "c = ffff"})) == [2, 4, 1]
        with pytest.raises(Overloaded, match="audio_seconds = 5"):
            list(server.client.speak("a [pause:3s] c [pause:3s]"))


def test_a_pipelines_lexicon_lies_beside_the_config_and_is_checked_at_once(tmp_path):
    (config := tmp_path / "corestage.toml").write_text(f'{toy_config()}lexicon = "names.txt"')
    (tmp_path / "names.txt").write_text("a = /ə/")
    with pytest.raises(InvalidRequest, match="pipeline 'speak': this model takes no phonemes"):
        Blueprint.of(load_config(config))


def test_word_times_index_the_callers_text_and_fall_where_there_is_sound(starter):
    sentences = []
    chunks = list(starter.client.speak(iter(TEXT), seed=1, on_timings=sentences.append))
    words = [word for sentence in sentences for word in sentence.words]
    assert [word.text.rstrip(".") for word in words] == WRITTEN
    assert all(TEXT[word.span.start : word.span.end] == word.text for word in words)
    assert [s.text for s in sentences] == ["Cafe\u0301", "It cost $5, “Dr. Lee” said.", "WWW!"]
    assert all(a.start < a.end <= b.start for a, b in pairwise(words))
    assert words[-1].start - words[-2].end > 2

    samples, rate = np.concatenate([audio.samples for audio in chunks]), chunks[0].sample_rate
    inside = sum(np.square(samples[int(w.start * rate) : int(w.end * rate)]).sum() for w in words)
    assert inside > 0.9 * np.square(samples).sum()
    untimed = [audio.samples for audio in starter.client.speak(TEXT, seed=1)]
    assert np.array_equal(np.concatenate(untimed), samples)


def test_the_asynchronous_client_gets_times_ahead_of_their_audio(starter):
    async def listen():
        order = []
        async with AsyncClient(starter.address) as client:
            async for audio in client.speak("One. Two.", on_timings=order.append):
                order.append(audio)
        return [key for key, _ in groupby((type(i).__name__, i.span.start) for i in order)]

    assert asyncio.run(listen()) == [("Timings", 0), ("Audio", 0), ("Timings", 5), ("Audio", 5)]


def over_http(server, text, **extra):
    asked = {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "wav"}
    return server.openai.audio.speech.create(**asked, extra_body=extra).response


def test_events_carry_word_times(starter):
    lines = over_http(starter, TEXT, stream_format="sse", timings=True).text.split("\n\n")
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    words = [word for event in events for word in event.get("words", ())]
    assert (events[0]["type"], events[-1]["type"]) == ("speech.timings", "speech.audio.done")
    assert [TEXT[slice(*word["span"])].rstrip(".") for word in words] == WRITTEN
    seconds = sum(len(base64.b64decode(event.get("audio", ""))) for event in events) / 48_000
    assert seconds - 1 < words[-1]["end"] < seconds
    with pytest.raises(openai.BadRequestError, match='must be "sse"'):
        over_http(starter, TEXT, timings=True)


@pytest.mark.parametrize(
    ("text", "seconds"), [("One [pause:9s] two.", 9.2), ("🎉", 0.2), ("... [pause:1s]", 1)]
)
def test_a_whole_wav_has_true_sizes_and_no_words_give_silence(toys, text, seconds):
    reply = over_http(toys, text, stream=False)
    size = len(reply.content)
    assert int(reply.headers["Content-Length"]) == size
    assert int.from_bytes(reply.content[4:8], "little") == size - 8
    with wave.open(io.BytesIO(reply.content)) as file:
        assert file.getnframes() == (size - 44) / 2 == round(24_000 * seconds)
    assert over_http(toys, text).content[44:] == reply.content[44:]


def test_the_command_shows_the_text_without_a_model(tmp_path):
    (lexicon := tmp_path / "names.txt").write_text("nginx = engine x")
    done = corestage("speak", "Run **nginx**. Take 2.", "--show-text", "--lexicon", lexicon)
    assert done.stdout == "Run engine x.\nTake two.\n"
    for choice in (["--language", "de"], ["--voice", "de_DE-nobody-low"]):
        done = corestage("speak", "-", "--show-text", *choice, input="Nimm 2.")
        assert done.stdout == "Nimm zwei.\n"
    assert corestage("speak", "Hello.").returncode == 2


def test_the_command_writes_word_times(starter, tmp_path):
    def speak(name):
        flags = ["--server", starter.address, "-o", tmp_path / "a.wav", "--lexicon", lexicon]
        return corestage("speak", "Well, Zoë is <5! [pause:1s] Yes.", *flags, "--timings", name)

    (lexicon := tmp_path / "names.txt").write_text("Zoë = /ˈzoʊ.i/", encoding="utf-8")
    for suffix in ("json", "srt", "vtt"):
        assert speak(tmp_path / f"a.{suffix}").returncode == 0
    first, second = json.loads((tmp_path / "a.json").read_text())["sentences"]
    assert [word["text"] for word in first["words"]][:3] == ["Well", "Zoë", "is"]
    assert second["words"][0]["span"] == [28, 31]
    assert "\nWell, Zoë is &lt;5!\n\n" in (tmp_path / "a.vtt").read_text()
    assert (tmp_path / "a.srt").read_text().endswith("\nYes.\n\n")
    assert "timings format '.txt' not found" in speak(tmp_path / "a.txt").stderr
