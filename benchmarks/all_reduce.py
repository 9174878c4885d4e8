"""The shared-memory all-reduce beside gloo's, between two processes of one core each."""

import multiprocessing
import os
import tempfile
import time

import torch
import torch.distributed as gloo

from benchmarks.measuring import print_machine
from corestage.bench.turns import ratio, spread
from corestage_diffusers.collectives import Group

ROUNDS = 60


def rank(number: int, memory: int, bells: list[int], meeting: str) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[number]])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    gloo.init_process_group("gloo", f"file://{meeting}", rank=number, world_size=2)
    group = Group(number, memory, bells)
    for megabytes in (1, 4, 16):
        x, theirs, ours = torch.zeros(megabytes << 18), [], []
        for reduce, times in [(gloo.all_reduce, theirs), (group.all_reduce, ours)] * ROUNDS:
            group.all_gather(torch.zeros(1))  # both start together
            began = time.perf_counter()
            reduce(x)
            times.append(1000 * (time.perf_counter() - began))
        if not number:
            figures = f"gloo {spread(theirs, 2)} ms, ours {spread(ours, 2)} ms"
            print(f"{megabytes} MB: {figures}, {ratio(theirs, ours):.1f}x", flush=True)


def main() -> None:
    print_machine("torch")
    shared = os.memfd_create("ranks"), [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(2)]
    with tempfile.TemporaryDirectory() as folder:
        forking = multiprocessing.get_context("fork")
        ranks = [forking.Process(target=rank, args=(n, *shared, f"{folder}/a")) for n in range(2)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()


if __name__ == "__main__":
    main()
