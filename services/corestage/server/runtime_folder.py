"""A private folder for the stages' sockets and temporary files."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A killed process cleans nothing up. So a detached shell waits for the end of a pipe that only we
# hold, which comes however we end.
_REMOVE_AFTER_US = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$1") &'


@contextmanager
def runtime_folder() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix="corestage-", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            ["/bin/sh", "-c", _REMOVE_AFTER_US, "corestage-cleanup", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as shell,
    ):
        shell.wait()
        yield Path(folder)
