"""A full disk, an interrupted download and a damaged file."""

import hashlib
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from corestage_runtime import model_files
from tests.support.disks import needs_mounts, on_a_small_disk
from tests.support.servers import CORESTAGE, corestage, with_toys

MODEL = "openai/whisper-tiny"


@needs_mounts
@pytest.mark.slow  # it loads real models
def test_a_full_disk_is_named_by_the_cache_and_by_an_output_file(tmp_path):
    for arguments, variables in (
        (
            [
                "speak",
                "The kettle is on. " * 20,
                "--model=en_US-ljspeech-medium",
                "-o",
                tmp_path / "a.wav",
            ],
            {},
        ),
        (["transcribe", __file__, f"--model={MODEL}"], {"CORESTAGE_CACHE": str(tmp_path)}),
    ):
        command = [*on_a_small_disk(tmp_path), *CORESTAGE, *arguments]
        result = subprocess.run(command, env=with_toys(**variables), capture_output=True, text=True)
        assert result.returncode == 1
        assert "No space left" in result.stderr.splitlines()[-1]
        assert "Traceback" not in result.stderr


@needs_mounts
@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_a_book_that_fills_the_disk_keeps_what_was_spoken(toys, tmp_path, suffix):
    """The toys' passages pack into almost nothing, so the disk fills as they are joined."""
    (book := tmp_path / "book.txt").write_text("A tide went out. " * 12)
    (disk := tmp_path / "disk").mkdir()
    flags = ["-i", book, "-o", disk / f"a.{suffix}", "--server", toys.address, "-Orepeat=12"]
    command = [*on_a_small_disk(disk), *CORESTAGE, "speak", *flags]
    kept, error = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "The same command resumes" in kept
    assert error == f"error: {disk}/a.{suffix}: No space left on device"


@contextmanager
def hub(files, cut):
    """A hub on loopback. While `cut` is set, it breaks off in the middle of the weights."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            listing = ",".join(f'{{"type":"file","path":"{n}","size":1,"oid":"0"}}' for n in files)
            content = files.get(name, f"[{listing}]".encode())
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            return content[: len(content) // 2 if cut.is_set() and "safetensors" in name else None]

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow  # the hub's client waits between its own retries
def test_an_interrupted_download_says_what_to_do_and_that_heals_it(tmp_path):
    weights, cut = bytes(range(256)) * 1000, threading.Event()
    files = {"config.json": b'{"model_type": "whisper"}', "tokenizer.json": b"{}"}
    with hub(files | {"model.safetensors": weights}, cut) as url:
        variables = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path)}
        cut.set()
        failed = corestage("pull", "some/model", env=variables)
        assert (failed.returncode, list(tmp_path.rglob("model.safetensors"))) == (1, [])
        assert "then run `corestage pull some/model`" in failed.stderr
        cut.clear()
        assert corestage("pull", "some/model", env=variables).returncode == 0
    assert next(tmp_path.rglob("model.safetensors")).read_bytes() == weights


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.slow  # each case starts a command and a stage
def test_a_damaged_model_file_is_named(tmp_path, name):
    assert corestage("pull", MODEL).returncode == 0
    shutil.copytree(model_files.require(MODEL, name).parent, model := tmp_path / "model")
    with (model / name).open("r+b") as file:
        file.truncate(1000)
    result = corestage(
        "transcribe", __file__, "--model", model, env={"CORESTAGE_CACHE": str(tmp_path)}
    )
    assert result.returncode == 1
    assert str(model / name) in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
