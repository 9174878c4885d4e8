"""A full-size random FLUX.2-klein-4B makes a picture in int4, in a cgroup of 6 GB.

It needs 20 GB of disk, and the right to make a cgroup.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from corestage.bench.rendering import PROMPT, SEED, pixels_of
from corestage.bench.suite.report import Report, reporting
from corestage.bench.suite.scratch import scratch_folder
from corestage.bench.turns import spread
from corestage_runtime.machine.topology import cgroups
from corestage_stages import Progress
from tests.support.diffusion import config_of, make_checkpoint
from tests.support.random_weights import resize
from tests.support.servers import serve

LIMIT, SIDE = 6_000_000_000, 512
VAE = {"widths": (128, 256, 512, 512), "groups": 32, "layers_per_block": 2}
QWEN3 = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "layer_types": ["full_attention"] * 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
TRANSFORMER = {
    "num_attention_heads": 24,
    "num_layers": 5,
    "num_single_layers": 20,
    "joint_attention_dim": 3 * 2560,
}


def make(folder: Path) -> None:
    make_checkpoint("klein", folder, vae=VAE)
    resize(folder, "text_encoder", **QWEN3)
    resize(folder, "transformer", **TRANSFORMER)


@contextmanager
def limited_cgroup() -> Iterator[Path]:
    """In version 2, one that has processes can have no children, so it goes beside ours."""
    own, legacy = next(cgroups(Path("/"), "memory"))
    (group := (own if legacy else own.parent) / f"corestage-{os.getpid()}").mkdir()
    try:
        (group / ("memory.limit_in_bytes" if legacy else "memory.max")).write_text(str(LIMIT))
        yield group
    finally:
        while (group / "cgroup.procs").read_text():
            time.sleep(0.1)
        group.rmdir()


@contextmanager
def cold_server(scratch: Path) -> Iterator[Any]:
    """Files leave memory first: a cgroup is not charged for pages that another one has read."""
    for path in filter(Path.is_file, scratch.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    config = config_of(generate=(scratch / "model", 'precision = "int4"\nload_timeout = 3600'))
    with limited_cgroup() as group:
        enter = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
        with serve(config, prefix=enter, timeout=3600) as server:
            yield server


def processes(server: Any) -> list[psutil.Process]:
    first = psutil.Process(server.process.pid)
    return [first, *first.children(recursive=True)]


def time_picture(report: Report, scratch: Path) -> None:
    began = time.perf_counter()
    with cold_server(scratch) as server:
        asked, reached = time.perf_counter(), {}

        def note(progress: Progress) -> None:
            """Step 0 is reached when the prompt is accepted, and again at the first block."""
            if not progress.done % 1:
                reached[progress.done] = time.perf_counter()

        size = {"width": str(SIDE), "height": str(SIDE)}
        made = server.client.generate(PROMPT, seed=SEED, options=size, on_progress=note)
        ended, marks = time.perf_counter(), list(reached.values())
        statuses = [Path(f"/proc/{p.pid}/status").read_text() for p in processes(server)]
    pixels = pixels_of(made.data)
    assert pixels.shape == (SIDE, SIDE, 3) and pixels.std() > 1, "the picture is blank"
    steps = [after - before for before, after in pairwise(marks)]
    peak = 1024 * sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)
    report.figure("A later start", f"{asked - began:.0f} s", "Nothing is in the page cache")
    report.figure("Encoding the prompt", f"{marks[0] - asked:.1f} s")
    report.figure(f"Each of {len(steps)} steps", f"{spread(steps, 1)} s")
    report.figure("The VAE and the PNG", f"{ended - marks[-1]:.1f} s")
    report.figure("From prompt to PNG", f"{ended - asked:.0f} s")
    report.figure("Peak memory", f"{peak / 1e9:.1f} GB", "Every process, with the mapped weights")


def main() -> None:
    with scratch_folder() as scratch, reporting("torch", "diffusers") as report:
        make(scratch / "model")
        with cold_server(scratch) as server:
            spent = sum(sum(process.cpu_times()[:2]) for process in processes(server))
        packed = sum(path.stat().st_size for path in scratch.glob("*/tensors.bin"))
        report.figure("The first start", f"{spent:.0f} s of CPU", f"It packs {packed / 1e9:.1f} GB")
        time_picture(report, scratch)


if __name__ == "__main__":
    main()
