"""What users stored with a released version still opens whole."""

import json
import math
import shutil
import tomllib
from dataclasses import asdict
from pathlib import Path

from corestage.deployment.config import load_config, parse_config
from corestage.jobs.store import JobStore

RELEASED = Path(__file__).with_name("released")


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
