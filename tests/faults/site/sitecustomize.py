"""Has the server and each stage count what they hold. On SIGUSR1 they write `$CENSUS/PID`.

It collects no garbage first, so what only the collector would release counts as held.
"""

import asyncio
import gc
import json
import os
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

COUNTED = {
    "corestage.orchestrator.admission.Admission": (
        "tickets",
        lambda admission: len(admission._running) + len(admission._waiting),
    ),
    "corestage.orchestrator.traffic.Traffic": ("requests", lambda traffic: traffic.open),
    "corestage.wire.limits.BufferPool": ("buffered bytes", lambda pool: pool.used),
    "corestage.server.stage.StageHandle": ("users of stages", lambda stage: stage.users),
    "corestage.jobs.runner.Jobs": ("jobs", lambda jobs: len(jobs._running)),
    "corestage.host.scheduler.Scheduler": ("sessions", lambda host: len(host._requests)),
    "corestage_runtime.decoding.page_pool.Page": ("pages", lambda page: page.users),
}
POOLED = re.compile(r"asyncio_\d+|AnyIO worker thread|event_engine")  # kept for reuse, and bounded


def held():
    classes, counts = {}, Counter()
    for path, how in COUNTED.items():
        module, _, name = path.rpartition(".")
        if module in sys.modules:
            classes[getattr(sys.modules[module], name)] = how
    for thing in gc.get_objects():
        if how := classes.get(type(thing)):
            counts[how[0]] += how[1](thing)
    return counts


def threads():
    names = {thread.native_id: thread.name for thread in threading.enumerate()}
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            name = names.get(int(task.name)) or (task / "comm").read_text().strip()
            if not POOLED.fullmatch(name):
                yield "thread " + re.sub(r"[\d_-]+", "", name)


def descriptors():
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            target = os.readlink(descriptor)
            yield "descriptor " + ("file" if target.startswith("/") else target.partition(":")[0])


def write_census(*_):
    counts = held()
    counts.update(f"task {task.get_coro().__qualname__}" for task in asyncio.all_tasks())
    counts.update([*threads(), *descriptors()])
    path = Path(os.environ["CENSUS"], str(os.getpid()))
    path.with_suffix(".draft").write_text(json.dumps(counts))
    path.with_suffix(".draft").replace(path)


gc.freeze = lambda: None  # which would hide the server's objects from us
signal.signal(signal.SIGUSR1, write_census)
