"""The shared-memory all-reduce beside gloo's, between two processes of one core each."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as gloo

from corestage.bench.suite.report import OURS, reporting
from corestage_diffusers.collectives import Group

ROUNDS = 60
SIZES = (1, 4, 16)  # megabytes


def rank(number: int, memory: int, semaphores: list[int], meeting: str, results: Any) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[number]])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    gloo.init_process_group("gloo", f"file://{meeting}", rank=number, world_size=2)
    group = Group(number, memory, semaphores)
    reducers: list[Callable[[torch.Tensor], object]] = [gloo.all_reduce, group.all_reduce]
    for megabytes in SIZES:
        x = torch.zeros(megabytes << 18)
        theirs: list[float] = []
        ours: list[float] = []
        for reduce, times in [*zip(reducers, (theirs, ours), strict=True)] * ROUNDS:
            group.all_gather(torch.zeros(1))  # both start together
            began = time.perf_counter()
            reduce(x)
            times.append(1000 * (time.perf_counter() - began))
        if not number:
            results.put((megabytes, theirs, ours))


def main() -> None:
    forking = multiprocessing.get_context("fork")
    shared = os.memfd_create("ranks"), [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(2)]
    with tempfile.TemporaryDirectory() as folder, reporting("torch") as report:
        given = (*shared, f"{folder}/a", results := forking.Queue())
        for number in range(2):
            forking.Process(target=rank, args=(number, *given)).start()
        for megabytes, theirs, ours in [results.get(timeout=600) for _ in SIZES]:
            report.compare(f"All-reduce of {megabytes} MB", "ms", {"gloo": theirs, OURS: ours}, 2)


if __name__ == "__main__":
    main()
