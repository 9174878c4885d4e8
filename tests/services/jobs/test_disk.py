"""A server whose disk fills up, and jobs that were damaged where they lay."""

import io
import json
import os
import time

import av
import httpx2
import pytest
from PIL import Image

from corestage.jobs.store import JobStore
from corestage.records.job import Job
from corestage_stages import CorestageError, InvalidRequest, Unavailable
from tests.support import media
from tests.support.disks import as_seen_by, files_limited_to, fill, needs_mounts, on_a_small_disk
from tests.support.servers import Journal, serve, toy_config, wait_for

ENDLESS = {"steps": 10**6}
NO_SPACE = "No space left on device"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its jobs and its temporary files are on a disk of 256 KiB."""
    folder = tmp_path_factory.mktemp("disk")
    config = f'server.jobs = "{folder}/jobs"\n' + toy_config(
        kinds=("asr", "ar", "vocoder", "diffusion")
    )
    config += '[pipelines.generate]\nstages = ["the-diffusion"]'
    with serve(config, prefix=on_a_small_disk(folder), env={"TMPDIR": str(folder)}) as server:
        server.disk = as_seen_by(server.process, folder)
        yield server


@pytest.fixture
def server(small):
    yield small
    (small.disk / "filler").unlink(missing_ok=True)
    for job in small.client.jobs.list():
        httpx2.delete(f"{small.url}/v1/videos/{job.id}").raise_for_status()


def ending(server, job):
    return list(server.client.jobs.watch(job.id))[-1]


def on_disk(server, job):
    return json.loads((server.disk / "jobs" / job.id / "job.json").read_text())


@needs_mounts
def test_a_result_that_does_not_fit_fails_its_job_and_leaves_room_for_the_next(server):
    jobs = server.client.jobs
    large = ending(server, jobs.submit("x", options={"repeat": 10**6, "steps": 50}))
    assert large.error == f"the server cannot store the result: {NO_SPACE}"
    small = ending(server, jobs.submit("x", options={"repeat": 10**5}))
    assert jobs.fetch(small.id).data == b"x" * 10**5


@needs_mounts
def test_on_a_full_disk_jobs_are_cancelled_and_fail_for_good_and_by_name(server, tmp_path):
    jobs, journal = server.client.jobs, Journal(tmp_path / "journal")
    done = ending(server, jobs.submit("heron"))
    cancelled = jobs.submit("a", options=ENDLESS | journal.option)
    failed = jobs.submit("b", options={"steps": 100})
    fill(server.disk)
    with pytest.raises(Unavailable, match=f"^the server cannot store the job: {NO_SPACE}$"):
        jobs.submit("c")
    assert jobs.cancel(cancelled.id).state == on_disk(server, cancelled)["state"] == "cancelled"
    wait_for(lambda: journal.count("diffusion close"))
    fill(server.disk)
    assert ending(server, failed).error == f"the server cannot store the result: {NO_SPACE}"
    assert NO_SPACE in on_disk(server, failed)["error"]
    assert [job.state for job in jobs.list()] == ["done", "cancelled", "failed"]
    assert len(list((server.disk / "jobs").iterdir())) == 3
    assert jobs.fetch(done.id).data == b"heron"


@needs_mounts
@pytest.mark.parametrize("spare", [0, 70 << 10], ids=["at once", "at the end"])
def test_an_upload_that_does_not_fit_is_not_blamed_on_the_recording(server, spare):
    with fill(server.disk).open("ab") as filler:
        filler.truncate(filler.tell() - spare)
    recording = media.wav(media.tone(2.35), subtype="PCM_16")  # 73.5 KiB
    with pytest.raises(Unavailable, match=f"^the server cannot store the upload: {NO_SPACE}$"):
        list(server.client.transcribe(recording))
    whole_speech = {"input": "Tide " * 16, "response_format": "wav", "stream": False}
    for route, what, how in (
        ("transcriptions", "upload", {"files": {"file": recording}}),
        ("speech", "speech", {"json": whole_speech}),
    ):
        reply = httpx2.post(f"{server.url}/v1/audio/{route}", timeout=60, **how)
        assert reply.status_code == 503
        assert reply.json()["error"]["message"] == f"the server cannot store the {what}: {NO_SPACE}"
    assert [s.end for s in server.client.transcribe(media.wav(media.tone(0.5)))][-1] == 0.5


@needs_mounts
def test_a_truncated_result_is_not_served(server):
    job = ending(server, server.client.jobs.submit("heron", options={"repeat": 100}))
    os.truncate(server.disk / "jobs" / job.id / "result", 123)
    cause = f"the stored result of job {job.id} is cut short: 123 of its 500 bytes are left"
    with pytest.raises(CorestageError, match=f"^{cause}$"):
        server.client.jobs.fetch(job.id)
    reply = httpx2.get(f"{server.url}/v1/videos/{job.id}/content")
    assert (reply.status_code, reply.json()["error"]["message"]) == (500, cause)


def job_called(digit, **fields):
    return Job(id=digit * 12, model="m", prompt="p", created_seconds=time.time(), **fields)


def finished(store, digit, data=b"heron", mime_type=""):
    with store.running(job := job_called(digit, mime_type=mime_type)):
        store.save_result(job, data)
        store.end(job := job_called(digit, mime_type=mime_type, state="done", ended_seconds=2e9))
    return job


def test_an_ending_that_the_disk_refuses_is_still_told_and_is_saved_later(tmp_path):
    store = JobStore(tmp_path, 1)
    cancelled = job_called("a", state="cancelled", ended_seconds=time.time())
    with store.running(job_called("a")), files_limited_to(0):
        store.end(cancelled)
    with files_limited_to(0):
        told = store.all()
    assert told == store.all() == JobStore(tmp_path, 1).all() == [cancelled]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b"Heron"), "has changed since it was written"),
        (lambda path: path.write_bytes(b"herons"), "has changed since it was written"),
        (lambda path: path.unlink(), "cannot be read: No such file or directory"),
    ],
)
def test_any_change_to_a_result_is_found(tmp_path, spoil, cause):
    store = JobStore(tmp_path, 1)
    store.check_result(job := finished(store, "a"))
    spoil(store.result(job))
    with pytest.raises(CorestageError, match=f"{cause}$"):
        store.check_result(job)


def made(mime_type):
    file = io.BytesIO()
    if mime_type != "video/mp4":
        Image.effect_noise((8, 8), 50).save(file, mime_type.removeprefix("image/"))
        return file.getvalue()
    with av.open(file, "w", "mp4") as out:
        stream = out.add_stream("mpeg4", rate=2, width=16, height=16)
        out.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("mime_type", ["image/png", "image/jpeg", "image/webp", "video/mp4"])
def test_a_released_servers_result_has_no_digest_and_is_checked_by_its_format(tmp_path, mime_type):
    store = JobStore(tmp_path, 1)
    job = finished(store, "a", data := made(mime_type), mime_type)
    (tmp_path / job.id / "result.json").unlink()
    store.check_result(job)
    for size in reversed(range(len(data))):
        os.truncate(store.result(job), size)
        with pytest.raises(CorestageError, match="is cut short"):
            store.check_result(job)


@pytest.mark.parametrize(
    "damage",
    [
        *(b"", b"{", b"null", b"[]", b"7", b"{}", b"\xff\xfe\x00", b"\0" * 200, b"[" * 10**5),
        *({"created_seconds": value} for value in (None, "soon", float("nan"), 1e300)),
        *({"state": "asleep"}, {"options": {"a": 1}}, {"prompt": "\ud800"}, {"schema": None}),
        {"id": "../elsewhere"},
    ],
    ids=lambda damage: str(damage)[:30],
)
def test_a_damaged_record_says_so_and_hides_no_other_job(tmp_path, damage):
    store = JobStore(tmp_path, 1)
    good, bad = finished(store, "a"), finished(store, "b")
    record = tmp_path / bad.id / "job.json"
    if isinstance(damage, dict):
        damage = json.dumps(json.loads(record.read_text()) | damage).encode()
    record.write_bytes(damage)
    assert store.all() == [good]
    with pytest.raises(CorestageError, match=r"its job\.json is damaged$"):
        store.get(bad.id)


def test_what_has_no_record_to_go_by_expires_by_its_folder_unless_it_is_newer(tmp_path):
    store = JobStore(tmp_path, 1)
    records = {digit: tmp_path / finished(store, digit).id / "job.json" for digit in "abcd"}
    records["a"].write_text("null")
    records["b"].unlink()
    records["c"].write_text('{"schema": 2}')
    records["d"].unlink()
    records["d"].mkdir()
    (tmp_path / ("e" * 12)).touch()
    assert store.all() == [] and len(list(tmp_path.iterdir())) == 5
    for folder in tmp_path.iterdir():
        os.utime(folder, (0, 0))
    assert store.all() == []
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["c", "d", "e"]
    with pytest.raises(CorestageError, match=r"has schema 2.*upgrade Corestage"):
        store.get("c" * 12)
    with pytest.raises(CorestageError, match="cannot be read: Is a directory"):
        store.get("d" * 12)
    with pytest.raises(InvalidRequest, match="there is no job"):
        store.get("e" * 12)
