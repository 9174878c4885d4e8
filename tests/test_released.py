"""What users wrote for a released version still runs, and what they stored still opens whole."""

import json
import math
import os
import shutil
import site
import subprocess
import sys
import tomllib
from dataclasses import asdict
from pathlib import Path

import pytest

import corestage
import corestage_stages
from corestage.deployment.config import load_config, parse_config
from corestage.jobs.store import JobStore
from corestage.voices.store import StoredVoice, VoiceStore
from tests.support.voices import tone

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests/released"
COMMIT = "3a9015f"
# Names may be added to these, and never taken away.
CLIENT_NAMES = """
    AsyncClient Cancel Clear Client Commit Committed InputWarning Job ModelStatus Output Played
    ReplyEnded ReplyStarted Respond ServerInfo Speaker SpeechStarted StageChanges StageStatus
    TruncatedWarning TurnReport Update
"""
PLUGIN_NAMES = """
    API_VERSION Audio Context CorestageError DeadlineExceeded Description Finish Frames
    GeneratorStage Inbox InvalidRequest Item Kind Logprob Media Message Notice Overloaded Priority
    Progress PublishedVoice Reasoning Request Samples Segment Sentence Session Span Stage StageSpec
    StageType State Step Steps Text TimedWord Timings ToolCall Unauthenticated Unavailable Voice
    Word hookimpl not_found run_stage whole_calls
"""


def test_a_config_keeps_every_value():
    tables = tomllib.loads((RELEASED / "config.toml").read_text())
    read = parse_config(tables).model_dump(mode="json", exclude_unset=True)
    tables["stages"]["ears"] |= {"cpus": [0, 1], "options": {"beam_size": "2"}}
    tables["pipelines"]["answer"]["options"] = {"task": "translate", "chat.max_tokens": "20"}
    assert read == tables
    assert load_config(RELEASED / "config.toml").server.jobs == str(RELEASED / "jobs")


def test_a_job_keeps_every_field_and_its_result(tmp_path):
    store = JobStore(shutil.copytree(RELEASED / "jobs", tmp_path / "jobs"), math.inf)
    (job,) = store.all()
    stored = json.loads((RELEASED / "jobs" / job.id / "job.json").read_text())
    assert stored.items() <= (asdict(job) | {"schema": 1}).items()
    assert store.result(job).read_bytes() == b"heron"


def test_a_stored_voice_keeps_its_name_words_and_recording():
    store, stored = (
        VoiceStore(RELEASED / "voices"),
        StoredVoice("Zoë Straße", "de-AT", "Grüß Gott."),
    )
    assert store.all() == ([stored], [])
    voice, recording = store.load("ZOË STRASSE")
    assert (voice, recording.sample_rate) == (stored, 8000)
    assert recording.pcm16() == tone(500, 0.5, 8000).pcm16()


def test_the_public_names_are_all_there():
    assert sorted(corestage.__all__) == CLIENT_NAMES.split()
    assert sorted(corestage_stages.__all__) == PLUGIN_NAMES.split()
    for module in (corestage, corestage_stages):
        assert all(getattr(module, name) for name in module.__all__)


@pytest.mark.slow
def test_a_program_on_the_released_client_runs_against_this_server(toys, tmp_path):
    archive = subprocess.check_output(["git", "archive", COMMIT, "services", "stages"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    # Without `site`, our own editable install is not found, and only its libraries are.
    folders = [tmp_path / "services", tmp_path / "stages", *site.getsitepackages()]
    command = [sys.executable, "-S", RELEASED / "client_program.py", toys.address]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    ran = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True)
    assert ran.stdout.startswith(str(tmp_path))


def test_the_same_program_runs_on_this_client(toys):
    subprocess.run([sys.executable, RELEASED / "client_program.py", toys.address], check=True)
