import json
import os
import signal
import subprocess
import threading
from itertools import count

import av
import numpy as np
import pytest
import soundfile

from corestage import Client
from corestage.narration.parts import Parts
from tests.support.servers import CORESTAGE, Journal, corestage, serve, toy_config, wait_for

BOOK = """# The Shore

A tide went out. Nobody saw it go! [pause:2s] Then gulls came down.

They stayed
till dark.

[pause:300ms]

Night fell.

* * *

Morning broke.

# The Boat

It leaked badly. We bailed. She sank.
"""
WORDS = 31  # each of which is one output of the toy stages, as are the sample's three
SAMPLES = 6


@pytest.fixture(autouse=True)
def this_process_keeps_its_priority(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)


@pytest.fixture
def narrate(toys, tmp_path):
    (tmp_path / "book.md").write_text(BOOK)

    def narrate(*flags, output="a.wav", server=toys, **how):
        flags = ("-i", "book.md", "-o", output, "--server", server.address, *flags)
        return corestage("speak", *flags, cwd=tmp_path, **how)

    return narrate


@pytest.fixture
def interrupt(narrate, monkeypatch):
    """Runs until the disk seems full, after a sample and four passages."""

    def interrupt(*flags, **how):
        save, calls = Parts.save, count()

        def failing(*arguments):
            if next(calls) == 5:
                raise OSError(28, "No space left on device")
            save(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Parts, "save", failing)
            assert "No space left" in narrate("--batch=1", *flags, **how).stderr

    return interrupt


def whole(server, text=BOOK, **choices):
    return b"".join(audio.pcm16() for audio in server.client.speak(text, **choices))


def samples(path):
    return soundfile.read(path, dtype="int16")[0].tobytes()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_passages_join_into_the_audio_of_the_whole_text(narrate, toys, tmp_path):
    assert narrate("-O", "heading_pause=0.7").returncode == 0
    assert samples(tmp_path / "a.wav") == whole(toys, options={"heading_pause": 0.7})
    assert names(tmp_path) == ["a.wav", "book.md"]
    assert narrate(output="-", text=False).stdout[44:] == whole(toys)


def test_chapters_start_at_their_headings(narrate, toys, tmp_path):
    assert narrate("--author", "<b>Me</b>", output="a.m4b").returncode == 0
    with av.open(tmp_path / "a.m4b") as file:
        assert (file.metadata["title"], file.metadata["artist"]) == ("book", "<b>Me</b>")
        found = [(c["metadata"]["title"], c["start"] * c["time_base"]) for c in file.chapters()]
    start = len(whole(toys, BOOK.partition("# The Boat")[0])) / 48_000 + 1
    assert found == [("The Shore", 0), ("The Boat", pytest.approx(start, abs=0.001))]


def test_passages_are_spoken_side_by_side_in_the_background(narrate, monkeypatch):
    speak, priorities, three_at_once = Client.speak, [], threading.Barrier(3, timeout=60)

    def watched(client, text, **choices):
        priorities.append(choices["priority"])
        if text.startswith(("# The Shore", "A tide", "Nobody")):
            three_at_once.wait()
        return speak(client, text, **choices)

    monkeypatch.setattr(Client, "speak", watched)
    assert narrate("--batch=3").returncode == 0
    assert set(priorities) == {"background"}


def test_a_killed_run_resumes_and_keeps_out_a_second_one_meanwhile(narrate, toys, tmp_path):
    (tmp_path / "a.wav").write_text("precious")
    flags = ["--server", toys.address, "--batch=1", "-O", "pause=0.05"]
    command = [*CORESTAGE, "speak", "-i", "book.md", "-o", "a.wav", *flags]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_for(lambda: len(list(tmp_path.glob("a.wav.parts/passage*"))) > 1)
        process.send_signal(signal.SIGSTOP)
        try:
            assert os.getpriority(os.PRIO_PROCESS, process.pid) >= 10
            assert "another command is writing a.wav" in narrate().stderr
        finally:
            process.kill()
    assert (tmp_path / "a.wav").read_text() == "precious"
    (tmp_path / "a.wav.parts/.corestage-1.wav").write_text("a draft that was cut short")
    resumed = corestage(*command[len(CORESTAGE) :], cwd=tmp_path, env={})
    assert resumed.stderr.startswith("Resuming: ")
    assert samples(tmp_path / "a.wav") == whole(toys)
    assert names(tmp_path) == ["a.wav", "book.md"]


def test_only_what_is_missing_changed_or_damaged_is_spoken_again(
    narrate, interrupt, toys, tmp_path
):
    journal = Journal(tmp_path / "journal")
    interrupt(option := f"-Ojournal={journal.path}")
    kept = list(tmp_path.glob("a.wav.parts/passage*"))
    damaged = max(kept, key=lambda path: path.stat().st_mtime_ns)
    damaged.write_bytes(damaged.read_bytes().replace(b"fLaC", b"flac"))
    (tmp_path / "book.md").write_text(edited := BOOK.replace("The Shore", "The Coastline"))
    before = journal.settled_count("ar output")
    assert narrate(option).returncode == 0
    assert SAMPLES < journal.count("ar output") - before < SAMPLES + WORDS
    assert samples(tmp_path / "a.wav") == whole(toys, edited)


def test_audio_of_other_options_is_never_used(narrate, interrupt, toys, tmp_path):
    (tmp_path / "words").write_text("tide = current")
    interrupt()
    assert narrate("--lexicon", "words").returncode == 0
    assert samples(tmp_path / "a.wav") == whole(toys, BOOK.replace("tide", "current"))
    assert names(tmp_path) == ["a.wav", "book.md", "words"]


def test_a_voice_that_changed_on_a_busy_server_is_noticed(narrate, interrupt, tmp_path):
    interrupt()
    config = (
        "limits.queue = 0\n" + toy_config(extra="max_requests = 1") + "options = { repeat = 2 }"
    )
    with serve(config) as other:
        assert narrate("--batch=3", server=other).returncode == 0
        assert samples(tmp_path / "a.wav") == whole(other)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [("narration.json", '{"schema": 2}', "newer version"), ("mine.part", "mine", "is in the way")],
)
def test_a_folder_that_is_not_ours_is_left_alone(narrate, tmp_path, file, text, message):
    (folder := tmp_path / "a.wav.parts").mkdir()
    (folder / file).write_text(text)
    assert message in narrate().stderr
    assert [path.read_text() for path in folder.iterdir()] == [text]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "a.xyz"], "audio format '.xyz' not found"),
        (["-o", "no/a.wav"], "cannot write no/a.wav"),
        (["-i", "absent.txt"], "absent.txt: No such file"),
        (["-i", os.devnull], "nothing to say"),
        (["--timings", "a.xyz"], "timings format"),
        (["-O", "fault=ar:raise"], "out of cheese"),
        (["some text"], "not both"),
    ],
)
def test_a_run_that_fails_at_once_leaves_nothing(narrate, tmp_path, flags, message):
    result = narrate(*flags)
    assert (bool(result.returncode), message in result.stderr) == (True, True)
    assert names(tmp_path) == ["book.md"]


def test_word_times_index_the_file_and_the_recording_across_a_resume(
    narrate, interrupt, starter, tmp_path
):
    text = "---\r\ntitle: Salt\r\n---\r\n" + BOOK.replace("The Boat", "Chapter IV").replace(
        "\n", "\r\n"
    )
    (tmp_path / "book.md").write_bytes(text.encode())
    interrupt("--timings=a.json", server=starter)
    assert narrate("--timings=a.json", server=starter).returncode == 0
    sentences = json.loads((tmp_path / "a.json").read_text())["sentences"]
    words = [word for sentence in sentences for word in sentence["words"]]
    assert [text[slice(*word["span"])] for word in words] == [word["text"] for word in words]
    assert (len(words), words[-8]["text"]) == (WORDS, "IV")
    starts = [word["start"] for word in words]
    assert starts == sorted(starts)
    sound, rate = soundfile.read(tmp_path / "a.wav")
    assert all(
        np.abs(sound[int(w["start"] * rate) : int(w["end"] * rate)]).max() > 0.01 for w in words
    )
    assert 0 <= len(sound) / rate - words[-1]["end"] < 0.5


def test_show_text_reads_a_file(narrate):
    assert narrate("--show-text").stdout.splitlines()[:2] == ["The Shore", "A tide went out."]


def test_a_text_that_names_a_file_is_spoken_with_a_hint(narrate, toys, tmp_path):
    result = corestage("speak", "book.md", "-o", "a.m4a", "--server", toys.address, cwd=tmp_path)
    assert (result.returncode, "-i book.md" in result.stderr) == (0, True)
