"""`corestage voices add` and `remove`, and the files that they keep."""

import json
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from corestage.voices.store import StoredVoice, VoiceStore
from corestage_stages import Audio, InvalidRequest
from tests.support.servers import CORESTAGE, corestage, toy_config
from tests.support.voices import add, tone, try_add, wav


def names(folder):
    return [voice.name for voice in VoiceStore(folder).all()[0]]


def test_a_voice_keeps_its_recording_words_and_language_for_its_owner_alone(folder, tmp_path):
    recording = tone(rate=44_100)
    stereo = np.stack([recording.samples] * 2, axis=1)
    soundfile.write(tmp_path / "me.flac", stereo, 44_100)
    flags = ["--reference-text", " Grüß dich.\n", "--language", "DE_at"]
    assert corestage("voices", "add", "Anna", tmp_path / "me.flac", *flags).returncode == 0
    voice, kept = VoiceStore(folder).load("Anna")
    assert voice == StoredVoice("Anna", "de-AT", "Grüß dich.")
    assert (kept.sample_rate, kept.pcm16()) == (44_100, recording.pcm16())
    assert folder.stat().st_mode & 0o077 == 0


def test_a_recording_may_come_through_a_pipe(folder):
    subprocess.run([*CORESTAGE, "voices", "add", "anna", "-"], input=wav(tone()), check=True)
    assert VoiceStore(folder).load("anna")[1].pcm16() == tone().pcm16()


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Zoë Müller", " zoe\u0308  MU\u0308LLER"),
        ("Straße", "STRASSE"),
        ("小明" * 32, "小明" * 32),
        ("ＡＢＣ", "abc"),
        ("../../up", "../../UP"),
        ("/etc/x", "/etc/x"),
        ("..", ".."),
        ("-[bold]*", "-[bold]*"),
    ],
)
def test_any_name_stays_text_and_is_found_as_users_type_it(name, typed, folder, state):
    before = set(state.rglob("*")) | {folder, folder.parent}
    add(name)
    (file,) = set(state.rglob("*")) - before
    assert file.parent == folder and names(folder) == [name]
    assert corestage("voices", "remove", "--", typed).returncode == 0
    assert not file.exists()


def test_names_that_only_look_alike_in_a_file_name_are_different_voices(folder):
    for name in (given := ["a b", "a-b", "a/b", "小明", "小红"]):
        add(name)
    assert names(folder) == given


def test_a_name_is_replaced_only_when_that_is_asked_for_and_the_new_recording_is_good(folder):
    add("Anna")
    assert "--replace" in try_add("ANNA", audio=tone(330)).stderr
    assert try_add("anna", "--replace", audio=tone(seconds=0.1)).returncode == 1
    assert VoiceStore(folder).load("anna")[1].pcm16() == tone().pcm16()
    add("ANNA", "--replace", audio=tone(330))
    assert names(folder) == ["ANNA"]
    assert VoiceStore(folder).load("anna")[1].pcm16() == tone(330).pcm16()


def test_of_several_adding_one_name_at_once_only_one_succeeds(folder):
    store = VoiceStore(folder)
    with ThreadPoolExecutor(6) as threads:
        tries = [threads.submit(store.add, StoredVoice("a", "", str(i)), tone()) for i in range(6)]
    (winner,) = (i for i, attempt in enumerate(tries) if not attempt.exception())
    assert store.load("a")[0].reference_text == str(winner)


def test_a_write_that_fails_leaves_the_old_voice_and_no_draft(folder, monkeypatch):
    add("anna")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    assert "No space left" in try_add("anna", "--replace", audio=tone(330)).stderr
    assert len(list(folder.iterdir())) == 1
    assert VoiceStore(folder).load("anna")[1].pcm16() == tone().pcm16()


@pytest.mark.parametrize("seconds", [0.5, 60])
def test_the_shortest_and_longest_recordings_are_taken(seconds, folder):
    add("anna", audio=tone(seconds=seconds, rate=11_025 if seconds == 60 else 8000))
    assert VoiceStore(folder).load("anna")[1].seconds == seconds


@pytest.mark.parametrize(
    ("name", "flags", "audio", "cause"),
    [
        ("a", [], tone(seconds=0.49), "must last 0.5 to 60 s, and this one lasts 0.49 s"),
        ("a", [], tone(seconds=60.01, rate=8000), "must last 0.5 to 60 s, and this one is longer"),
        ("a", [], Audio(np.zeros(8000, np.float32), 8000), "is silent"),
        ("a", ["--language", "German"], None, "such as de or de-DE"),
        ("a", ["--reference-text", "caf\udce9"], None, "not valid Unicode"),
        ("a", ["--reference-text", "a" * 4001], None, "4000 characters at most"),
        (" ", [], None, "1 to 64 characters"),
        ("a" * 65, [], None, "1 to 64 characters"),
        ("a\x1b[2J", [], None, "printable"),
        ("caf\udce9", [], None, "printable"),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_cause(name, flags, audio, cause, folder):
    result = try_add(name, *flags, audio=audio)
    assert result.returncode == 1 and cause in result.stderr
    assert not list(folder.glob("*"))


def test_removing_an_unknown_voice_suggests_the_nearest():
    add("anna")
    assert "did you mean 'anna'?" in corestage("voices", "remove", "ana").stderr


def test_voices_go_beside_a_configs_jobs(tmp_path, folder):
    (config := tmp_path / "c.toml").write_text('server.jobs = "kept/jobs"\n' + toy_config())
    add("anna", "--config", config)
    assert (names(tmp_path / "kept/voices"), names(folder)) == (["anna"], [])
    assert corestage("voices", "--config", config, "remove", "anna").returncode == 2
    assert corestage("voices", "remove", "anna", "--config", config).returncode == 0


def rewrite(path, fields):
    with zipfile.ZipFile(path) as archive:
        recording = archive.read("recording.wav")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("voice.json", json.dumps(fields))
        archive.writestr("recording.wav", recording)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "is damaged"),
        (lambda path: rewrite(path, ["bob"]), "is damaged"),
        (lambda path: rewrite(path, {"name": "bob"}), "is damaged"),
        (lambda path: rewrite(path, {"schema": 1, "name": 7}), "has a wrong field"),
        (lambda path: rewrite(path, {"schema": 1, "name": "rob"}), "rename its file to rob-"),
        (lambda path: rewrite(path, {"schema": 2}), "has schema 2.*upgrade Corestage"),
    ],
)
def test_a_damaged_or_newer_voice_says_so_and_hides_no_other(spoil, cause, folder):
    add("bob")
    (path,) = folder.iterdir()
    spoil(path)
    add("anna")
    (folder / "notes.txt").write_text("not ours")
    voices, (problem,) = VoiceStore(folder).all()
    assert [voice.name for voice in voices] == ["anna"] and str(path) in problem
    with pytest.raises(InvalidRequest, match=f"the stored voice 'bob' .*{cause}"):
        VoiceStore(folder).load("bob")
    assert "--replace" in try_add("bob").stderr
    assert corestage("voices", "remove", "bob").returncode == 0


def test_a_changed_byte_anywhere_is_harmless_or_reported(folder):
    store, voice, recording = VoiceStore(folder), StoredVoice("a", "en", "Hi."), tone(rate=4400)
    store.add(voice, recording)
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
        try:
            read, audio = store.load("a")
        except InvalidRequest:
            continue
        assert (read, audio.pcm16()) == (voice, recording.pcm16())
