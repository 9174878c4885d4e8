"""Each command that writes names the file that did not fit, and leaves the older one as it was."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from corestage.bench.results import write_result
from corestage.cli import media_out
from corestage.media.audio_writing import audio_file
from corestage.narration.parts import parts_of
from corestage_stages import Audio, Media
from tests.support import media
from tests.support.disks import files_limited_to
from tests.support.servers import CORESTAGE, corestage, with_toys

LIMIT = 1000  # bytes, which leaves room for what the commands print


@pytest.fixture
def recording(tmp_path_factory):
    (path := tmp_path_factory.mktemp("in") / "a.wav").write_bytes(media.wav(media.tone(1)))
    return path


@pytest.mark.parametrize(
    "command", ["speak tide", "run speak tide", "transcribe {}", "generate --prompt heron"]
)
def test_a_full_device_is_named(toys, recording, command):
    result = corestage(
        *command.format(recording).split(), "-o", "/dev/full", "--server", toys.address
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "error: /dev/full: No space left on device"
    for kept in result.stderr.splitlines()[:-1]:
        Path(kept.removeprefix("The result is kept in ").removesuffix(".")).unlink()


@pytest.mark.parametrize("command", ["transcribe {}", "speak tide -o -", "status --json"])
def test_full_standard_output_is_named_once(toys, recording, command):
    arguments = [*command.format(recording).split(), "--server", toys.address]
    with open("/dev/full", "w") as full:
        how = {"stdout": full, "stderr": subprocess.PIPE, "env": with_toys(PYTHONUNBUFFERED="")}
        result = subprocess.run([*CORESTAGE, *arguments], text=True, **how)
    assert result.returncode == 1
    assert set(result.stderr.splitlines()) == {"error: standard output: No space left on device"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("transcribe {} --format json -o", "a.json"),
        ("speak tide -o", "a.wav"),
        ("speak tide -o", "a.ogg"),
        ("speak tide -o", "a.m4b"),
        ("generate --prompt heron -O repeat=1000 -o", "a"),
    ],
)
def test_a_file_that_does_not_fit_is_named_and_the_older_one_is_kept(
    toys, recording, tmp_path, command, name
):
    (path := tmp_path / name).write_text("older")
    deep = recording.parent.joinpath(*["a" * 200] * 5)  # its name alone fills a JSON transcript
    deep.mkdir(parents=True)
    arguments = command.format(recording.rename(deep / "a.wav")).split()
    with files_limited_to(LIMIT):
        result = corestage(*arguments, path, "--server", toys.address)
    assert (result.returncode, result.stderr) == (1, f"error: {path}: File too large\n")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "older")


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "opus", "m4a"])
def test_speech_is_whole_or_refused_wherever_the_room_ends(tmp_path, suffix):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 12_000).astype(np.float32)

    def write(path):
        with audio_file(path) as add:
            add(Audio(noise, 24_000))
        return path.stat().st_size

    size = write(tmp_path / f"whole.{suffix}")
    for room in (0, 20, size // 2, size - 1):
        with pytest.raises(OSError, match="File too large") as failure, files_limited_to(room):
            write(path := tmp_path / f"cut.{suffix}")
        assert failure.value.filename == str(path)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_render_is_refused_before_it_starts_when_there_is_no_room_at_all(tmp_path):
    with pytest.raises(OSError, match=r"File too large: .*a\.png"), files_limited_to(0):
        media_out.check_writable(tmp_path / "a.png")


def test_a_render_that_does_not_fit_is_kept_elsewhere(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(OSError, match="No space left"):
        media_out.save_render(Media(b"heron", "image/png"), Path("/dev/full"))
    (spare,) = tmp_path.glob("*.png")
    assert spare.read_bytes() == b"heron" and str(spare) in capsys.readouterr().err


def test_previews_that_do_not_fit_get_one_warning_and_stop_nothing():
    save = media_out.preview_saver(Path("/dev/full"))
    with pytest.warns(UserWarning, match="not saved in /dev/full: No space left") as warned:
        for _ in range(3):
            save(Media(b"heron"))
    assert len(warned) == 1


def test_a_book_that_cannot_begin_leaves_nothing_in_the_way(tmp_path):
    path = tmp_path / "a.m4b"
    with pytest.raises(OSError, match=f"too large: '{path}'"), files_limited_to(5), parts_of(path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_benchmarks_results_do_not_spoil_the_older_ones(tmp_path):
    (path := tmp_path / "a.json").write_text("older")
    with pytest.raises(OSError, match=f"too large: '{path}'"), files_limited_to(20):
        write_result(path, {})
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "older")


def test_a_voice_that_does_not_fit_is_named(tmp_path, recording, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with files_limited_to(LIMIT):
        result = corestage("voices", "add", "anna", recording)
    assert result.stderr.startswith(f"error: {tmp_path}/corestage/voices/anna-")
    assert result.stderr.endswith(".voice: File too large\n")
    assert not list((tmp_path / "corestage/voices").iterdir())
