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
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from corestage.jobs.result import damage_to, write_result
from corestage.media.server_disk import storing
from corestage.media.whole_file import write_whole
from corestage.records.job import Job
from corestage_stages.errors import CorestageError, InvalidRequest, NotFound

log = logging.getLogger(__name__)

SCHEMA = 1
_ID = re.compile(r"[0-9a-f]{12}")
_JOB = TypeAdapter(Job)
_RECORD = "job.json"
_RESERVE = "reserve"  # holds room for the record of a job's ending, in case the disk fills
_ENDING_BYTES = 4096  # that an ending may add to the record
_LATEST = 1e11  # seconds since 1970 that any calendar can still show


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "corestage/jobs")


class JobStore:
    def __init__(self, folder: Path, keep_hours: float) -> None:
        self._folder, self._keep_seconds = folder, 3600 * keep_hours
        self._unsaved: dict[str, Job] = {}  # endings that the disk has refused so far

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """Add a job, which counts as running for the length of the block."""
        folder, record = self._folder / job.id, _record_of(job)
        with ExitStack() as owned:
            with storing("the job"), ExitStack() as unless_added:
                folder.mkdir(0o700, parents=True)
                unless_added.callback(self.delete, job)
                fcntl.flock(owned.enter_context(_opened(folder)), fcntl.LOCK_EX)
                (folder / _RESERVE).write_bytes(os.urandom(len(record) + _ENDING_BYTES))
                write_whole(folder / _RECORD, record)
                unless_added.pop_all()
            yield

    def end(self, job: Job) -> None:
        """It cannot fail. What the disk refuses is remembered, and saved at a later reading."""
        folder = self._folder / job.id
        self._unsaved[job.id] = job
        with suppress(OSError, InvalidRequest):
            (folder / _RESERVE).unlink(missing_ok=True)
            write_whole(folder / _RECORD, _record_of(job))
            del self._unsaved[job.id]

    def save_result(self, job: Job, data: bytes | bytearray) -> None:
        with storing("the result"):
            write_result(self.result(job), data)

    def result(self, job: Job) -> Path:
        return self._folder / job.id / "result"

    def check_result(self, job: Job) -> None:
        """It reads the whole file, and may be called on any thread."""
        if damage := damage_to(self.result(job), job.mime_type):
            raise CorestageError(f"the stored result of job {job.id} {damage}")

    def get(self, id: str) -> Job:
        if not (_ID.fullmatch(id) and (job := self._read(id))):
            raise NotFound(f"there is no job {id[:40]!r}; it may have expired", "job")
        return job

    def delete(self, job: Job) -> None:
        self._unsaved.pop(job.id, None)
        shutil.rmtree(self._folder / job.id, ignore_errors=True)

    def expiry(self, job: Job) -> float:
        """When a job that has ended is deleted."""
        return job.ended_seconds + self._keep_seconds

    def all(self) -> list[Job]:
        """Oldest first. One that cannot be read is left out, with a warning."""
        ids = {path.name for path in self._folder.glob("*") if _ID.fullmatch(path.name)}
        jobs = []
        for id in ids | self._unsaved.keys():
            try:
                jobs.append(self._read(id))
            except CorestageError as error:
                log.warning("in %s, %s", self._folder, error)
        return sorted(filter(None, jobs), key=lambda job: job.created_seconds)

    def _read(self, id: str) -> Job | None:
        """A job that has expired is deleted as it is found."""
        if job := self._unsaved.get(id):
            self.end(job)
        else:
            job = self._stored(id)
        if job and job.state != "running" and time.time() > self.expiry(job):
            self.delete(job)
            return None
        return job

    def _stored(self, id: str) -> Job | None:
        folder = self._folder / id
        try:
            owned = _locked(folder)  # asked first: the owner saves the ending before it lets go
            job = _job_in((folder / _RECORD).read_bytes(), id)
        except (FileNotFoundError, NotADirectoryError):
            self._expire_remains(folder)
            return None
        except OSError as error:
            raise CorestageError(f"job {id} cannot be read: {error.strerror}") from None
        except (ValueError, TypeError, KeyError, RecursionError):
            self._expire_remains(folder)
            raise CorestageError(f"job {id} cannot be read: its {_RECORD} is damaged") from None
        if job.state == "running" and not owned:
            cause = "the server stopped before it was done"
            self.end(job := replace(job, state="failed", error=cause, ended_seconds=time.time()))
        return job

    def _expire_remains(self, folder: Path) -> None:
        """With no record to go by, a job counts as having ended when its folder last changed."""
        with suppress(OSError):
            if time.time() > folder.stat().st_mtime + self._keep_seconds and not _locked(folder):
                shutil.rmtree(folder)


def _record_of(job: Job) -> bytes:
    fields = {"schema": SCHEMA} | asdict(job)
    del fields["progress"]
    return json.dumps(fields, indent=1).encode()


def _job_in(record: bytes, id: str) -> Job:
    fields = json.loads(record)
    if fields["schema"] > SCHEMA:
        raise CorestageError(
            f"job {id} has schema {fields['schema']}, and this Corestage reads "
            f"up to {SCHEMA}; upgrade Corestage"
        )
    json.dumps(fields, ensure_ascii=False).encode()  # which half a surrogate pair fails
    job = _JOB.validate_python(fields | {"progress": None})
    times = (job.created_seconds, job.ended_seconds)
    if job.id != id or not all(0 <= seconds < _LATEST for seconds in times):
        raise ValueError("it is not the record of this job")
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
