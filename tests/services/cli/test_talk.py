"""Conversations and the shipped pipelines, with real models."""

import json

import pytest
import soundfile

from corestage.deployment.config import load_preset
from tests.support.servers import corestage, toy_config


@pytest.fixture
def recording(question, tmp_path):
    soundfile.write(path := tmp_path / "question.wav", question.samples, question.sample_rate)
    return path


def words_in(server, path):
    return " ".join(segment.text for segment in server.client.transcribe(path, language="en"))


def test_a_recorded_question_gets_a_spoken_answer(starter, recording, tmp_path):
    flags = ["--input", recording, "--output", tmp_path / "reply.wav", "-O", "temperature=0"]
    result = corestage("talk", "--server", starter.address, "--seed=1", *flags)
    asked, answer = result.stdout.split("Corestage: ")
    assert "capital of France" in asked
    assert "Paris" in answer
    assert "Paris" in words_in(starter, tmp_path / "reply.wav")
    assert all(f"{stage} " in result.stderr for stage in ("silence", "whisper", "chat", "piper"))


def test_a_recording_without_speech_says_so_and_writes_nothing(starter, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", [0.0] * 800, 8000)
    flags = ["--input", tmp_path / "quiet.wav", "--output", tmp_path / "reply.wav"]
    result = corestage("talk", "--server", starter.address, *flags)
    assert (result.returncode, result.stderr) == (1, f"error: {flags[1]} has no speech\n")
    assert not flags[3].exists()


def test_the_interpreter_turns_german_speech_into_english_speech(starter, speech, tmp_path):
    clips = map(json.loads, (speech / "multilingual.jsonl").read_text().splitlines())
    german = next(speech / clip["audio"] for clip in clips if clip["language"] == "de")
    flags = ["--input", german, "--language=de", "-o", tmp_path / "out.wav", "--intermediate"]
    result = corestage("run", "interpret", "--seed=1", *flags)
    (english, *_) = segments = list(starter.client.transcribe(tmp_path / "out.wav"))
    said, heard = (
        set(t.lower().split()) for t in (result.stdout, " ".join(s.text for s in segments))
    )
    assert english.language == "en"
    assert said & {"the", "of", "and", "is", "to", "a"}
    assert len(said & heard) > 0.6 * len(said)


def test_what_was_said_is_drawn(recording, tmp_path):
    shipped = load_preset("studio").pipelines["draw"].stages
    config = toy_config(kinds=["diffusion"]).replace("the-diffusion", "pictures")
    config += (
        f'[stages.whisper]\nmodel = "openai/whisper-tiny"\n[pipelines.draw]\nstages = {[*shipped]}'
    )
    (tmp_path / "c.toml").write_text(config)
    flags = ["--config", tmp_path / "c.toml", "--input", recording]
    assert "pass -o FILE" in corestage("run", "draw", *flags).stderr
    assert corestage("run", "draw", *flags, "-o", tmp_path / "picture").returncode == 0
    assert b"capital of France" in (tmp_path / "picture").read_bytes()  # the toy paints its prompt
