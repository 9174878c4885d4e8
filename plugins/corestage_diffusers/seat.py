"""A rank's process: pin first, and only then import anything that might start a thread."""

import json
import os
import sys
from dataclasses import dataclass

from corestage_runtime.machine import pinning

READY, DONE, CANCEL = "ready", "done", "cancel"


@dataclass(frozen=True)
class Seat:
    """All that a rank is told as it starts."""

    model: str
    precision: str
    compiled: bool
    number: int
    cpus: list[int]
    threads: int
    node: int | None
    parent: int
    # The rest are inherited descriptors.
    line: int
    """To the stage."""
    peers: list[int]
    """For the first rank, to each of the others; for those, to the first."""
    memory: int
    bells: list[int]

    def as_json(self) -> str:
        return json.dumps(vars(self))


def main() -> None:
    seat = Seat(**json.loads(sys.argv[1]))
    pinning.die_with_parent(seat.parent)
    pinning.pin(seat.cpus, seat.threads, seat.node)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TQDM_DISABLE="1")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then takes far fewer page faults
    for library in ("DIFFUSERS", "TRANSFORMERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")

    from corestage_diffusers.worker import serve

    serve(seat)


if __name__ == "__main__":
    main()
