"""A stage process. Its argument is a `Launch` as JSON, and the launcher has already pinned it."""

import json
import os
import sys

from corestage.host.launch import Launch
from corestage.host.process import run
from corestage.monitoring import logs


def main() -> None:
    launch = Launch(**json.loads(sys.argv[1]))
    # Standard output carries one line, "ready" or why not. What plugins print joins the log.
    report = os.fdopen(os.dup(1) if launch.supervised else 2, "w", buffering=1)
    os.dup2(2, 1)
    logs.configure(launch.log_format, launch.name)
    run(launch, report)


if __name__ == "__main__":
    main()
