"""Jobs on disk: a folder for each, with `job.json` and, once it is whole, `result`.

The server that runs a job holds a lock on its folder. So any server can tell a job that is still
running from one that was interrupted, and several can share the store.
"""

import fcntl
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from corestage.media.whole_file import draft_of
from corestage.records.job import Job
from corestage_stages.errors import InvalidRequest, NotFound

log = logging.getLogger(__name__)

SCHEMA = 1
_ID = re.compile(r"[0-9a-f]{12}")


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "corestage/jobs")


class JobStore:
    def __init__(self, folder: Path, keep_hours: float) -> None:
        self._folder, self._keep_seconds = folder, 3600 * keep_hours

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """Add a job, which counts as running for the length of the block."""
        (folder := self._folder / job.id).mkdir(0o700, parents=True)
        with _opened(folder) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.save(job)
            yield

    def save(self, job: Job) -> None:
        fields = {"schema": SCHEMA} | asdict(job)
        del fields["progress"]
        with draft_of(self._folder / job.id / "job.json") as draft:
            draft.write_text(json.dumps(fields, indent=1))

    def save_result(self, job: Job, data: bytes | bytearray) -> None:
        with draft_of(self.result(job)) as draft:
            draft.write_bytes(data)

    def result(self, job: Job) -> Path:
        return self._folder / job.id / "result"

    def get(self, id: str) -> Job:
        if not (_ID.fullmatch(id) and (job := self._read(self._folder / id))):
            raise NotFound(f"there is no job {id[:40]!r}; it may have expired", "job")
        return job

    def delete(self, job: Job) -> None:
        shutil.rmtree(self._folder / job.id, ignore_errors=True)

    def expiry(self, job: Job) -> float:
        """When a job that has ended is deleted."""
        return job.ended_seconds + self._keep_seconds

    def all(self) -> list[Job]:
        folders = (path for path in self._folder.glob("*") if _ID.fullmatch(path.name))
        return sorted(filter(None, map(self._read, folders)), key=lambda job: job.created_seconds)

    def _read(self, folder: Path) -> Job | None:
        """A job that has expired is deleted as it is found."""
        try:
            owned = _locked(folder)  # asked first: the owner saves the ending before it lets go
            fields = json.loads((folder / "job.json").read_bytes())
            job = Job(**{key: value for key, value in fields.items() if key != "schema"})
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            log.warning("%s is damaged: %s", folder, error)
            return None
        if job.state == "running" and not owned:
            cause = "the server stopped before it was done"
            job = replace(job, state="failed", error=cause, ended_seconds=time.time())
            with suppress(OSError, InvalidRequest):  # a full disk must not hide the jobs
                self.save(job)
        if job.state != "running" and time.time() > self.expiry(job):
            shutil.rmtree(folder, ignore_errors=True)
            return None
        return job


def _locked(folder: Path) -> bool:
    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
