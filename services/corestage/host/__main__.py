"""A stage process: pin first, and only then import anything that might start a thread."""

import json
import logging
import os
import sys

from corestage.host.launch import Launch
from corestage_runtime.machine import pinning


def main() -> None:
    launch = Launch(**json.loads(sys.argv[1]))
    if launch.parent:
        pinning.die_with_parent(launch.parent)
    pinning.pin(launch.cpus, launch.threads, launch.memory_node)

    logging.basicConfig(format=f"[{launch.name}] %(message)s")
    logging.getLogger("corestage_runtime").setLevel(logging.INFO)
    # Standard output carries one line, "ready" or why not. What plugins print joins the log.
    report = os.fdopen(os.dup(1) if launch.parent else 2, "w", buffering=1)
    os.dup2(2, 1)

    from corestage.host.process import run

    run(launch, report)


if __name__ == "__main__":
    main()
