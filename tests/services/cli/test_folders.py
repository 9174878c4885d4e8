"""`corestage transcribe` on folders."""

import os
import signal
import subprocess

import pytest

from tests.support.media import tone, video, wav
from tests.support.servers import CORESTAGE, corestage, wait_for

SOUND = wav(tone(1))


@pytest.fixture
def transcribe(toys, tmp_path):
    return lambda *given: corestage("transcribe", *given, "--server", toys.address, cwd=tmp_path)


def make(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def listing(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_with_one_output_the_last_format_counts(transcribe, tmp_path):
    make(tmp_path, {"a.wav": SOUND})
    assert transcribe("a.wav", "--format=json", "--format=vtt").stdout.startswith("WEBVTT")


def test_an_untidy_tree_is_mirrored(transcribe, tmp_path):
    recordings = ["a.wav", "A.MP3", "a.wav.flac", "z/v1.2 final.m4a", "z/caf\udce9.ogg"]
    hidden = ["._a.wav", ".trash/old.wav"]
    others = {"cover.jpg": b"", "notes.txt": b"", "bad.wav": b"Dear diary"}
    film = {"film.mkv": video(1, {"eng": tone(1), "deu": tone(1)})}
    make(tmp_path / "in", dict.fromkeys(recordings + hidden, SOUND) | others | film)
    (tmp_path / "in/z/loop").symlink_to("..")
    (tmp_path / "in/link.wav").symlink_to("a.wav")
    (tmp_path / "in/self.wav").symlink_to("self.wav")
    os.mkfifo(tmp_path / "in/pipe.wav")
    result = transcribe("in/", "--output-dir=out", "--format=srt,json", "--format=text")
    stems = ["a.wav", "A.MP3", "a.wav.flac", "z/v1.2 final", "z/caf\udce9", "link", "film"]
    assert listing(tmp_path / "out") == {s + x for s in stems for x in (".srt", ".json", ".txt")}
    assert all("heard it" in (tmp_path / "out" / n).read_text() for n in listing(tmp_path / "out"))
    assert result.returncode == 1
    starts = [
        "warning: in/z/loop is a link to a folder",
        "warning: passed over 2 file(s) in in/",
        "error: in/bad.wav: the file is not audio",
        "warning: in/film.mkv: the file has 2 sound tracks",
        "error: in/self.wav: Too many levels",
    ]
    for line, start in zip(result.stderr.splitlines(), starts, strict=True):
        assert line.startswith(start)


@pytest.mark.parametrize("out", ["in", "in/out"])
def test_a_rerun_writes_only_what_is_missing(transcribe, tmp_path, out):
    make(tmp_path, {"in/a.wav": SOUND, "in/z/b.wav": SOUND})
    how = ["in", "--output-dir", out, "--skip-existing", "--format=srt"]
    assert transcribe(*how).returncode == 0
    (tmp_path / out / "z/b.srt").write_text("corrected")
    assert transcribe(*how, "--format=vtt").stderr == ""
    assert (tmp_path / out / "z/b.srt").read_text() == "corrected"
    assert "heard it" in (tmp_path / out / "z/b.vtt").read_text()
    unserved = corestage("transcribe", *how, "--model=never-loaded", cwd=tmp_path)
    assert (unserved.returncode, unserved.stderr[:19]) == (0, "skipped 2 recording")
    assert len(listing(tmp_path)) == 6
    transcribe("in", "--output-dir", out, "--format=srt")
    assert "heard it" in (tmp_path / out / "z/b.srt").read_text()


def test_folders_among_other_arguments_keep_their_names(transcribe, tmp_path):
    make(tmp_path, dict.fromkeys(["x/a.wav", "y/a.wav", "a.dat"], SOUND))
    transcribe("x", "y/", "a.dat", "--output-dir=out")
    assert listing(tmp_path / "out") == {"x/a.txt", "y/a.txt", "a.txt"}
    assert transcribe("x").stdout == "x/a.wav: heard it\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_that_a_rerun_skips(toys, transcribe, tmp_path, ending):
    how = ["a.wav", "--output-dir=out", "--format=srt,text", "--skip-existing"]
    os.mkfifo(tmp_path / "a.wav")
    endless = os.open(tmp_path / "a.wav", os.O_RDWR)
    heeding = ["env", "--default-signal=INT"]  # a shell's background jobs inherit it as ignored
    command = [*heeding, *CORESTAGE, "transcribe", *how, "--server", toys.address]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            wait_for(lambda: len(listing(tmp_path / "out")) == 2)
        finally:
            process.send_signal(ending)
    os.close(endless)
    assert all(name.startswith(".") for name in listing(tmp_path / "out"))
    (tmp_path / "a.wav").unlink()
    make(tmp_path, {"a.wav": SOUND})
    transcribe(*how)
    assert (tmp_path / "out/a.txt").read_text() == "heard it\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty", "--output-dir=out"], "found no recordings in empty"),
        (["in", "--format=srt"], "several recordings need a file each"),
        (["in/a.wav", "--format=srt,vtt"], "several formats need a file each"),
        (["in", "--format=doc"], "'doc' is not one of text, json, srt, vtt"),
        (["in", "--skip-existing"], "needs -o or --output-dir"),
        (["--live", "--channels=split"], "not for --live"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(transcribe, tmp_path, arguments, message):
    make(tmp_path, {"in/a.wav": SOUND, "in/b.wav": SOUND, "empty/notes.txt": b""})
    result = transcribe(*arguments)
    assert result.returncode
    assert message in result.stderr
