import json
import os
import pty
import subprocess

import huggingface_hub.constants
import pytest
import soundfile

from tests.support.servers import CORESTAGE, corestage, free_port, wait_for, with_toys


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_speak_writes_the_format_that_the_name_asks_for(toys, tmp_path, suffix):
    path = tmp_path / f"[red] a.{suffix}"
    result = corestage("speak", "one two three", "-o", path, "--server", toys.address)
    assert (result.returncode, result.stderr) == (0, "")
    info = soundfile.info(path)
    assert (info.format, info.frames) == (suffix.upper(), 7200)
    assert list(tmp_path.iterdir()) == [path]


def test_piped_text_gives_piped_wav_before_the_text_ends(toys):
    command = [*CORESTAGE, "speak", "-", "-o", "-", "--server", toys.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("\ufeffOne. T".encode())
        process.stdin.flush()
        early = process.stdout.read(44 + 4800)
        rest, _ = process.communicate(b"wo")
    assert process.returncode == 0
    assert (early[:8], early[36:44]) == (b"RIFF\xff\xff\xff\xff", b"data\xff\xff\xff\xff")
    assert len(rest) == 4800
    heard = corestage(
        "transcribe", "-", "--format=json", "--server", toys.address, input=early + rest, text=False
    )
    assert json.loads(heard.stdout)["segments"] == [{"start": 0, "end": 0.2, "text": "heard it"}]


def test_a_failure_midway_leaves_the_old_file_alone(toys, tmp_path):
    path = tmp_path / "out.wav"
    path.write_text("precious")
    result = corestage(
        "speak", "a b c d", "-o", path, "--server", toys.address, "-O", "fault=ar:raise"
    )
    assert (result.returncode, result.stderr) == (
        1,
        "error: stage 'the-ar': RuntimeError: out of cheese\n",
    )
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_one_bad_file_does_not_stop_the_others(toys, tmp_path):
    soundfile.write(tmp_path / "good.wav", [0.0] * 800, 8000)
    (tmp_path / "empty.wav").touch()
    files = ["empty.wav", "absent.wav", "good.wav"]
    result = corestage("transcribe", *files, "--server", toys.address, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "good.wav: heard it\n")
    assert result.stderr.splitlines() == [
        "error: empty.wav: the file is empty",
        "error: absent.wav: No such file or directory",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["speak", "hi", "-o", "a.wav", "--server", f"127.0.0.1:{free_port()}"],
            "no server answers",
        ),
        (["speak", "hi", "-o", "no/such/a.wav"], "cannot write no/such/a.wav"),
        (["speak", "hi", "-o", "a.xyz"], "audio format '.xyz' not found"),
        (["speak", "hi", "-o", "a.wav", "-O", "fast"], "KEY=VALUE"),
        (["speak", "hi", "-o", "a.wav", "--model", "nonesuch"], "the model 'nonesuch'"),
        (["speak", "hi", "-o", "a.wav", "--precision", "int3"], "precision 'int3' not found"),
        (["transcribe", "absent.wav"], "absent.wav: No such file"),
        (["transcribe", "a", "b", "--format=srt"], "give --output-dir"),
        (["transcribe", "a.mp3", "b/a.m4a", "--output-dir=."], "would both be written to a.txt"),
        (["transcribe", "a.mp3", "-o", "a.mp3"], "a.mp3 is the recording itself"),
        (["transcribe", "--live", "a.mp3"], "--live reads a microphone"),
        (["bench", "asr", "/dev/null"], "has no recording with a transcript"),
        (["bench", "asr", __file__], "line 1: Invalid JSON"),
        (["plan", "--config", "absent.toml"], "absent.toml: No such file"),
        (["plan", "--preset", "startr"], "did you mean 'starter'"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failing_exit(tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert_refused(corestage(*arguments, cwd=tmp_path), message, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pull", "openai/whisper-base"], "corestage pull openai/whisper-base"),
        (["speak", "hi", "-o", "a.wav"], "corestage pull en_US-ljspeech-medium"),
    ],
)
def test_so_does_a_model_that_cannot_be_downloaded(tmp_path, arguments, message):
    no_models = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    assert_refused(corestage(*arguments, cwd=tmp_path, env=no_models), message, tmp_path)


def assert_refused(result, message, tmp_path):
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert not list(tmp_path.glob("*.wav"))


def test_progress_shows_on_a_terminal(toys, tmp_path):
    ours, theirs = pty.openpty()
    command = [*CORESTAGE, "speak", "a b", "-o", tmp_path / "a.wav", "--server", toys.address]
    subprocess.run(command, stderr=theirs, env=with_toys(TERM="xterm"), check=True)
    assert b"Speaking" in os.read(ours, 1 << 16)


def test_plugins_lists_a_broken_one_beside_those_that_work():
    result = corestage("plugins")
    assert result.returncode == 0
    assert "broken (corestage-toys 1.0) failed to load: ImportError: libmissing.so" in result.stdout
    assert {"piper", "whisper", "toy", "kept_padding"} <= set(result.stdout.split())


def test_plan_shows_the_same_placement_as_a_table_and_as_json():
    stages = json.loads(corestage("plan", "--json").stdout)["stages"]
    rows = {line.split()[0]: line.split() for line in corestage("plan").stdout.splitlines() if line}
    assert {stage["kind"] for stage in stages} == {"asr", "ar", "vocoder"}
    for stage in stages:
        assert set(stage["cpus"]) <= os.sched_getaffinity(0)
        assert rows[stage["name"]][4] == str(stage["threads"])


def test_being_terminated_leaves_no_partial_file(toys, tmp_path):
    flags = [
        "-o",
        tmp_path / "a.wav",
        "--server",
        toys.address,
        "-O",
        "repeat=1e9",
        "-O",
        "pause=0.1",
    ]
    with subprocess.Popen([*CORESTAGE, "speak", "a", *flags]) as process:
        wait_for(lambda: any(file.stat().st_size for file in tmp_path.iterdir()))
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


def test_run_reads_its_text_from_standard_input(toys, tmp_path):
    flags = ["--server", toys.address, f"-Oprompts={tmp_path / 'prompts'}"]
    assert corestage("run", "chat", "-", *flags, input="\ufeffZoë's\nnotes").stdout == "chatter \n"
    assert json.loads((tmp_path / "prompts").read_text()) == [["user", "Zoë's\nnotes"]]
    assert b"not UTF-8" in corestage("run", "chat", "-", *flags, input=b"\xff", text=False).stderr


def test_a_model_for_another_job_is_refused_before_it_is_downloaded():
    result = corestage("transcribe", os.devnull, "--model", "xx_XX-nobody-low")
    assert result.stderr == "error: the model 'xx_XX-nobody-low' cannot transcribe\n"
