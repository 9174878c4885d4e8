"""Whisper through real processes, as users reach it."""

import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import threading
from itertools import groupby

import av
import numpy as np
import pytest
import soundfile
import soxr

from corestage.bench.words import words
from corestage.client import InputWarning
from corestage_stages import Audio
from tests.support.media import wav
from tests.support.servers import CORESTAGE, corestage
from tests.support.speech import RATE, joined, read, recordings, silence
from tests.support.whisper import pieces, text_of, words_of

SAID = (
    "and so my fellow americans ask not what your country can do for you "
    "ask what you can do for your country"
)


@pytest.fixture(scope="module")
def jfk(speech):
    return read({"audio": speech / "classic/jfk.flac"})


def encoded(samples, container, codec, rate, layout="mono", video=False, delay=0):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as out:
        sound = out.add_stream(codec, rate=rate, layout=layout)
        if video:
            picture = out.add_stream("mpeg4", width=16, height=16)
            out.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")) + picture.encode())
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, RATE, rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, delay * rate
        out.mux(sound.encode(frame) + sound.encode())
    return file.getvalue()


@pytest.mark.parametrize(
    "how",
    [
        ("webm", "libopus", 48_000),
        ("ipod", "aac", 44_100),
        ("wav", "pcm_mulaw", 8_000),
        ("mp3", "libmp3lame", 44_100, "stereo"),
        ("mp4", "aac", 48_000, "stereo", True),
    ],
    ids=lambda how: how[0],
)
def test_any_format_under_any_name_gives_the_same_words(starter, speech, tmp_path, how):
    clip = max(recordings(speech / "commands.jsonl"), key=lambda clip: len(clip["text"]))
    (tmp_path / "a.wav").write_bytes(encoded(read(clip), *how))
    assert words(text_of(starter.client.transcribe(tmp_path / "a.wav"))) == clip["text"]


def test_a_video_whose_sound_starts_late_keeps_its_clock(starter, jfk):
    videos = (encoded(jfk, "matroska", "flac", RATE, video=True, delay=d) for d in (0, 4))
    prompt, late = (words_of(starter.client.transcribe(video))[-1].start for video in videos)
    assert late - prompt == pytest.approx(4, abs=0.2)


def test_a_call_is_told_in_turns_by_channel(starter, jfk, question, tmp_path):
    asked = soxr.resample(question.samples, question.sample_rate, RATE)
    left = np.concatenate([asked, silence(13), asked])
    right = np.concatenate([np.zeros_like(asked), silence(1), jfk])
    (tmp_path / "call.wav").write_bytes(wav(left, np.pad(right, (0, len(left) - len(right)))))
    how = ["--channels=split", "--format=json", "--server", starter.address]
    segments = json.loads(corestage("transcribe", tmp_path / "call.wav", *how).stdout)["segments"]
    turns = [
        (speaker, words(" ".join(segment["text"] for segment in turn)))
        for speaker, turn in groupby(segments, lambda segment: segment["speaker"])
    ]
    assert [speaker for speaker, _ in turns] == ["Channel 1", "Channel 2", "Channel 1"]
    assert turns[1][1] == SAID
    assert all("capital of france" in text for _, text in turns[::2])
    assert all(word["speaker"] == s["speaker"] for s in segments for word in s["words"])


@pytest.mark.parametrize(("gain", "stray"), [(1, 1e30), (32767, 0)])
def test_raw_floats_out_of_range_are_still_understood(starter, question, gain, stray):
    samples = question.samples * np.float32(gain)
    samples[5000] = stray
    with pytest.warns(InputWarning, match="out of range|turned down"):
        heard = text_of(starter.client.transcribe(Audio(samples, question.sample_rate)))
    assert "capital of France" in heard


def test_a_thank_you_that_was_spoken_survives(starter):
    speech = starter.client.speak("Thank you.", seed=1)
    assert words(text_of(starter.client.transcribe(speech))) == "thank you"


def test_a_short_request_overtakes_a_long_one(starter, speech, jfk):
    samples, order = joined(recordings(speech / "chapter.jsonl")[:10])[0], []
    long = starter.client.transcribe(pieces(samples))
    next(long)
    reader = threading.Thread(target=lambda: order.extend(segment.end for segment in long))
    reader.start()
    assert words(text_of(starter.client.transcribe(Audio(jfk, RATE)))) == SAID
    reached = max(order, default=0)
    reader.join()
    assert reached < 31 < max(order)


def test_subtitles_for_many_files_leave_a_pause_empty(starter, speech, tmp_path):
    first, second = map(read, recordings(speech / "chapter.jsonl")[:2])
    soundfile.write(tmp_path / "talk.flac", np.concatenate([first, silence(5), second]), RATE)
    (tmp_path / "notes.txt").write_text("Dear diary,\n" * 50)
    how = ["--format=srt", "--output-dir=out", "--server", starter.address]
    result = corestage("transcribe", "notes.txt", "talk.flac", *how, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: notes.txt: the file is not audio")
    assert os.listdir(tmp_path / "out") == ["talk.srt"]
    with av.open(tmp_path / "out/talk.srt") as container:
        cues = [(p.pts / 1000, p.duration / 1000, bytes(p)) for p in container.demux() if p.size]
    pause = len(first) / RATE
    assert len(cues) > 5
    for start, seconds, text in cues:
        assert seconds <= 7
        assert re.fullmatch(r".{1,42}(\n.{1,42})?", text.decode())
        assert start + seconds < pause + 0.3 or start > pause + 4.7


def test_the_output_files_suffix_chooses_the_format(starter, speech, tmp_path):
    how = ["--beam-size=2", "--task=translate", "--prompt=Hello.", "--server", starter.address]
    (tmp_path / "a.json").touch(0o600)
    corestage("transcribe", speech / "classic/jfk.flac", "-o", tmp_path / "a.json", *how)
    assert (tmp_path / "a.json").stat().st_mode & 0o777 == 0o600
    record = json.loads((tmp_path / "a.json").read_text())
    assert words(" ".join(w["text"] for s in record["segments"] for w in s["words"])) == SAID


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--live", "--language=xx", "-o", "old.txt"], "language 'xx' not found"),
        (["old.txt", "old.txt", "--task=foo"], "task 'foo' not found"),
        (["old.txt", "--prompt", "caf\udce9"], "not valid Unicode"),
    ],
)
def test_a_wrong_choice_is_one_line_and_harms_no_file(starter, tmp_path, arguments, message):
    (tmp_path / "old.txt").write_text("precious")
    result = corestage(
        "transcribe", *arguments, "--server", starter.address, cwd=tmp_path, input=""
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert (tmp_path / "old.txt").read_text() == "precious"


def test_a_burst_of_live_audio_is_reported_and_flushed(starter, jfk):
    with pytest.warns(InputWarning, match="overloaded"):
        segments = list(starter.client.transcribe(pieces(jfk, 1), options={"live": True}))
    assert "can do for your country" in text_of(segments)


@pytest.mark.slow
def test_raw_audio_is_heard_as_it_comes_and_ctrl_c_keeps_the_last_words(starter, jfk):
    data = Audio(soxr.resample(np.tile(jfk, 20), RATE, 8000), 8000).pcm16()
    command = [*CORESTAGE, "transcribe", "--live", "--format=json", "--sample-rate=8000"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        for start in range(0, 64_000, 1601):  # in pieces that split samples
            process.stdin.write(data[start : start + 1601])
        events = [json.loads(process.stdout.readline())]
        while not events[-1]["partial"]:  # speak on, at a speaker's pace
            start += 1601
            process.stdin.write(data[start : start + 1601])
            if select.select([process.stdout], [], [], 0.1)[0]:
                events.append(json.loads(process.stdout.readline()))
        os.killpg(process.pid, signal.SIGINT)  # as a terminal would
        events += map(json.loads, process.stdout)
        assert process.wait() == 0
    assert not events[-1]["partial"]
    assert words(" ".join(e["text"] for e in events if not e["partial"])).startswith("and so")


def test_the_microphone_is_heard_and_captioned(starter, jfk, tmp_path):
    pytest.importorskip("sounddevice", exc_type=OSError)
    (tmp_path / "voice.raw").write_bytes(Audio(np.tile(jfk, 30), RATE).pcm16())
    (tmp_path / ".asoundrc").write_text(
        "pcm.!default { type plug; slave { format S16_LE; rate 16000; channels 1; pcm "
        f'{{ type file; slave.pcm null; file /dev/null; infile "{tmp_path}/voice.raw" }} }} }}'
    )
    ours, theirs = pty.openpty()
    command = [*CORESTAGE, "transcribe", "--live", "--server", starter.address]
    how = {"env": os.environ | {"HOME": str(tmp_path), "TERM": "xterm"}, "text": True}
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=-1, **how) as process:
        try:
            assert "my fellow" in process.stdout.readline()
            assert b"Listening" in os.read(ours, 1 << 16)
        finally:
            process.kill()


@pytest.mark.slow
def test_bench_asr_scores_a_manifest_and_names_a_bad_file(speech, tmp_path):
    lines = [
        {"audio": str(speech / "classic/jfk.flac"), "text": SAID.replace("fellow", "yellow")},
        {"audio_filepath": "gone.wav", "text": "Gone."},
    ]
    manifest = tmp_path / "list.jsonl"
    manifest.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    result = corestage("bench", "asr", manifest, "--output-dir", tmp_path)
    assert result.returncode == 1
    assert result.stderr.endswith(f"{tmp_path}/gone.wav: No such file or directory\n")
    (path,) = tmp_path.glob("asr/whisper-base/*.json")
    summary = json.loads(path.read_text())["summary"]
    assert summary["word_errors"] == pytest.approx(100 / 22)
    assert summary["audio_s"] == pytest.approx(11, abs=0.01)
