"""Downloads that fail, through the hub's own library, and caches that cannot be written."""

import shutil
import subprocess
import sys

import pytest

from corestage_runtime import model_files
from corestage_runtime.weights.cache import derived
from corestage_stages import Unavailable
from tests.support.disks import needs_mounts
from tests.support.hub import TOKEN, loopback_hub
from tests.support.servers import with_toys

FILES = {"config.json": "{}", "model.safetensors": "weights"}
IN_A_NAMESPACE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def hub(tmp_path):
    with loopback_hub(tmp_path / "home") as hub:
        hub.publish("a/b", FILES)
        yield hub


def pull():
    model_files.pull_checkpoint("a/b", ["config.json"], ["extra.json"])


def run_after(mount, program, variables):
    """What a Python program prints, when it sees the mount."""
    imports = "from corestage_runtime.model_files import *\n"
    imports += "from corestage_runtime.weights.cache import derived\n"
    imports += "from corestage_stages import Unavailable\n"
    command = ["sh", "-c", f'{mount} && exec "$@"', "-", sys.executable, "-c", imports + program]
    how = {"env": with_toys(**variables), "stdout": subprocess.PIPE, "text": True, "check": True}
    return subprocess.run([*IN_A_NAMESPACE, *command], **how).stdout.splitlines()


def test_a_gated_model_says_so_until_the_token_is_right(hub, monkeypatch):
    hub.gated.add("a/b")
    with pytest.raises(Unavailable, match=r"is gated; accept .*/a/b, and set HF_TOKEN"):
        pull()
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    with pytest.raises(Unavailable, match=r"gated, and the token in use .*HF_TOKEN") as refusal:
        pull()
    assert "hf_other" not in str(refusal.value) and "network" not in str(refusal.value)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    pull()
    assert model_files.require("a/b", "model.safetensors").read_text() == "weights"


def test_an_unknown_model_may_be_a_private_one(hub):
    with pytest.raises(Unavailable, match=r"no such model, or it is private.*HF_TOKEN"):
        model_files.published("a/typo")


def test_a_whole_model_is_not_asked_about_again_nor_noted_in_the_hubs_own_records(hub):
    pull()
    hub.asked.clear()
    pull()
    assert hub.asked == []
    assert not list(hub.home.rglob(".no_exist"))


def test_completing_another_programs_download_keeps_its_revision(hub):
    hub.publish("a/b", FILES | {"extra.json": "old"})
    for name in FILES:
        hub.download_as_another_program("a/b", name)
    hub.publish("a/b", FILES | {"extra.json": "new", "model.safetensors": "retrained"})
    pull()
    found = [model_files.require("a/b", n).read_text() for n in ("extra.json", "model.safetensors")]
    assert found == ["old", "weights"]


@needs_mounts
def test_whole_caches_work_read_only_and_at_another_path(hub, tmp_path):
    pull()
    split = derived("split", model_files.weight_files("a/b"), [], lambda f: (f / "a").touch())
    derived("packed", [split / "a"], [], lambda folder: (folder / "b").write_text("packed"))
    (copy := tmp_path / "copy").mkdir()
    archive = f"tar -cC {hub.home} --format=gnu . | tar -xC {copy}"  # which keeps whole seconds
    subprocess.run(archive, shell=True, check=True)
    shutil.rmtree(hub.home)
    hub.home, hub.asked = copy, []
    program = """
pull_checkpoint("a/b", ["config.json"], ["extra.json", "never-asked-for.json"])
split = derived("split", weight_files("a/b"), [], None)
print((derived("packed", [split / "a"], [], None) / "b").read_text())
try:
    derived("other", weight_files("a/b"), [], None)
except Unavailable as error:
    print(error)

from corestage.inventory import models, removal
(model,) = models.stored_models()
print(len(model.derived), all(folder.usable for folder in model.derived))
try:
    removal.remove(model)
except Unavailable as error:
    print(error)
"""
    used, refusal, listed, kept = run_after(
        f"mount --bind -o ro {copy} {copy}", program, hub.variables
    )
    assert (used, hub.asked) == ("packed", [])
    assert listed == "2 True" and "models--a--b: it is read-only" in kept
    assert "Read-only file system" in refusal and "CORESTAGE_CACHE" in refusal


@needs_mounts
def test_a_full_disk_is_named_and_spoils_nothing(hub):
    hub.publish("a/large", {"model.safetensors": bytes(1 << 20)})
    hub.home.mkdir()
    program = """
import contextlib, shutil

def fill(folder):
    (folder / "a").write_bytes(bytes(1 << 20))

def fill_and_blame_something_else(folder):
    with contextlib.suppress(OSError):
        fill(folder)
    raise RuntimeError("serialization failed")

pull("a/b", ["model.safetensors"])
weights = weight_files("a/b")
for attempt in (
    lambda: pull("a/large", ["model.safetensors"]),
    lambda: derived("large", weights, [], fill),
    lambda: derived("large", weights, [], fill_and_blame_something_else),
):
    try:
        attempt()
    except Unavailable as error:
        print(error)
print(shutil.disk_usage(weights[0]).used < 50_000, find("a/large", "model.safetensors"))
print((derived("small", weights, [], lambda f: shutil.copy(weights[0], f / "a")) / "a").read_text())
"""
    lines = run_after(f"mount -t tmpfs -o size=256k none {hub.home}", program, hub.variables)
    download, build, other_build, *rest = lines
    assert f"{hub.home}/hub is full" in download and "network" not in download
    assert f"{hub.home}/derived: the disk is full" in build and other_build == build
    assert rest == ["True None", "weights"]
