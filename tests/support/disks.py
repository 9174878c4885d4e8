"""Disks that fill up, none of which needs root."""

import errno
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from tests.support.hardware import only_if


def on_a_small_disk(folder, size="256k"):
    """What to put before a command, for it to see a disk of that size at the folder."""
    script = f'mount -t tmpfs -o size={size} none {folder} && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-"]


needs_mounts = only_if(not subprocess.run([*on_a_small_disk(gettempdir()), "true"]).returncode)


def as_seen_by(process, path):
    """A way into a small disk from outside."""
    return Path(f"/proc/{process.pid}/root{path}")


def fill(folder):
    """Take all the room that is left, and give the file that holds it."""
    with (filler := folder / "filler").open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 16))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return filler


@contextmanager
def files_limited_to(size, pid=0):
    """As under a quota, writes fail with "File too large" though the disk has room."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
