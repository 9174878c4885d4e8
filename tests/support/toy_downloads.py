"""A hub cache of toy voices, whose stages hold their weights in memory."""

import os
import shutil

REVISION = "0" * 40


def download(cache, name, megabytes=0):
    """As `corestage pull toy/NAME` would leave it."""
    folder = cache.with_name("partial")
    (snapshot := folder / "snapshots" / REVISION).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(REVISION)
    (snapshot / "config.json").write_text("{}")
    (snapshot / "model.safetensors").touch()
    os.truncate(snapshot / "model.safetensors", megabytes * 10**6)
    cache.mkdir(exist_ok=True)
    shutil.move(folder, cache / f"models--toy--{name}")
    return f"toy/{name}"
