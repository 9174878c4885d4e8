import json
import time

import pytest

from corestage.jobs.store import JobStore
from corestage.records.job import Job
from corestage_stages import InvalidRequest, Media
from tests.support.servers import corestage, serve, toy_config, with_constants

ENDLESS = {"steps": 10**6}


def studio(folder):
    tables = f'[server]\njobs = "{folder}"\n[pipelines.generate]\nstages = ["the-diffusion"]\n'
    return serve(tables + toy_config(kinds=["diffusion"]))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with studio(tmp_path_factory.mktemp("jobs")) as server:
        yield server


def test_a_result_over_the_message_limit_arrives_whole(server):
    options, expected = {"repeat": 10**6}, Media(b"heron" * 10**6, "image/toy")
    assert server.client.generate("heron", options=options) == expected
    job = server.client.jobs.submit("heron", options=options)
    assert list(server.client.jobs.watch(job.id))[-1].state == "done"
    assert server.client.jobs.fetch(job.id) == expected


def test_a_job_outlives_its_client_and_can_be_watched_and_cancelled(server):
    flags, jobs = ["--server", server.address], server.client.jobs
    id = corestage(
        "generate", "--prompt=[b]owl", "--detach", "-O", "steps=999999", *flags
    ).stdout.strip()
    watching = jobs.watch(id)
    first = next(job for job in watching if job.progress)
    assert next(watching).progress.done > first.progress.done
    listed = corestage("jobs", "list", *flags).stdout.splitlines()[-1]
    assert id in listed and "of 999999" in listed and "[b]owl" in listed
    with pytest.raises(InvalidRequest, match="no result, as it is running"):
        jobs.fetch(id)
    assert corestage("jobs", "cancel", id, *flags).stdout == "cancelled\n"
    assert list(watching)[-1].state == "cancelled"
    assert corestage("jobs", "watch", id, *flags).stderr == f"error: job {id} was cancelled\n"


def test_a_wrong_request_fails_when_it_is_submitted_and_leaves_no_job(server):
    before = server.client.jobs.list()
    with pytest.raises(InvalidRequest, match="repeat must be a number"):
        server.client.jobs.submit("heron", options={"repeat": "many"})
    assert server.client.jobs.list() == before


def test_a_job_waits_for_its_turn_however_long(tmp_path):
    tables = f'server.jobs = "{tmp_path}"\nlimits.queue_seconds = 0.1\n'
    config = tables + toy_config(extra="max_requests = 1", kinds=["diffusion"])
    program = with_constants({"corestage.jobs.runner._ACCEPTED_AFTER": 0.4})
    with serve(config, program=program) as server:
        jobs = server.client.jobs
        first, second = jobs.submit("heron", options=ENDLESS), jobs.submit("owl")
        jobs.cancel(first.id)
        assert list(jobs.watch(second.id))[-1].state == "done"


@pytest.mark.parametrize("id", ["", "..", "0" * 12])
def test_an_unknown_id_is_refused(server, id):
    with pytest.raises(InvalidRequest, match="there is no job"):
        server.client.jobs.fetch(id)


def test_a_result_survives_a_crash_and_unfinished_work_is_reported(tmp_path):
    with studio(tmp_path / "jobs") as first:
        done, endless = (first.client.jobs.submit("heron", options=o) for o in ({}, ENDLESS))
        list(first.client.jobs.watch(done.id))
        assert JobStore(tmp_path / "jobs", 1).get(endless.id).state == "running"
        first.process.kill()
    with studio(tmp_path / "jobs") as second:
        states = [(job.state, job.error) for job in second.client.jobs.list()]
        assert states == [("done", ""), ("failed", "the server stopped before it was done")]
        corestage("jobs", "fetch", done.id, "--server", second.address, cwd=tmp_path)
    assert (tmp_path / f"{done.id}.bin").read_text() == "heron"


def test_jobs_expire_by_when_they_ended_and_a_damaged_one_hides_no_other(tmp_path):
    store = JobStore(tmp_path, keep_hours=1)
    for digit, age in (("a", 3500), ("b", 3700), ("c", 0)):
        how = {"state": "done", "created_seconds": 0, "ended_seconds": time.time() - age}
        with store.running(Job(id=digit * 12, model="m", prompt="p", **how)):
            pass
    (tmp_path / ("c" * 12) / "job.json").write_text("{")
    assert [job.id for job in store.all()] == ["a" * 12]
    assert not (tmp_path / ("b" * 12)).exists()
    assert json.loads((tmp_path / ("a" * 12) / "job.json").read_text())["schema"] == 1


def test_the_command_fetches_an_image_url_itself(server, tmp_path):
    url = f"http://127.0.0.1:{server.http_port}"
    how = ["--prompt=heron", "-o", "-", "--server", server.address]
    assert '"stages"' in corestage("generate", "--image-path", f"{url}/v1/stages", *how).stdout
    assert "404" in corestage("generate", "--image-path", f"{url}/gone.png", *how).stderr
