"""A stage process: pin first, and only then import anything that might start a thread."""

import json
import os
import sys

from corestage.host.launch import Launch
from corestage_runtime.machine import pinning


def main() -> None:
    launch = Launch(**json.loads(sys.argv[1]))
    if launch.parent:
        pinning.die_with_parent(launch.parent)
    pinning.pin(launch.cpus, launch.threads, launch.memory_node)

    # Standard output carries one line, "ready" or why not. What plugins print joins the log.
    report = os.fdopen(os.dup(1) if launch.parent else 2, "w", buffering=1)
    os.dup2(2, 1)

    from corestage import logs
    from corestage.host.process import run

    logs.configure(launch.log_format, launch.name)
    run(launch, report)


if __name__ == "__main__":
    main()
