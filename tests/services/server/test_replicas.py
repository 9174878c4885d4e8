"""Replicas of a stage on loopback addresses, behind one name."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from corestage_stages import Unavailable
from tests.support.names import name_server
from tests.support.servers import (
    CORESTAGE,
    QUICK_CHECKS,
    Journal,
    answers,
    free_port,
    running,
    serve,
    toy_config,
    wait_for,
)

CONFIG = toy_config()


@dataclass
class Replica:
    process: object
    journal: Journal


@pytest.fixture
def cluster(tmp_path):
    """Functions that start a server whose vocoder runs elsewhere, and add a replica of that."""
    port = free_port()
    with ExitStack() as cleanup:
        names = cleanup.enter_context(name_server())

        def add():
            host = f"127.0.0.{2 + len(names.setdefault('vocoders', []))}"
            journal, file = Journal(tmp_path / host), tmp_path / f"{host}.toml"
            file.write_text(toy_config(extra=f'options = {{ journal = "{journal.path}" }}'))
            flags = ["the-vocoder", f"--config={file}", f"--listen={host}:{port}"]
            process = cleanup.enter_context(running([*CORESTAGE, "stage", *flags]))
            wait_for(lambda: answers(f"{host}:{port}"))
            names["vocoders"].append(host)
            return Replica(process, journal)

        def start():
            remote = f"--remote=the-vocoder={names.target(f'vocoders:{port}')}"
            return cleanup.enter_context(serve(CONFIG, flags=[remote], program=QUICK_CHECKS))

        yield start, add


def lengths(speech):
    """Of each word: the toy stages' audio tells it."""
    return [round(128 * float(audio.samples[0])) for audio in speech]


def opened(replica):
    return replica.journal.count("vocoder open")


def test_load_spreads_and_a_killed_replica_loses_nothing_that_had_no_output(cluster, tmp_path):
    start, add = cluster
    doomed, survivor, server = add(), add(), start()
    wait_for(lambda: lengths(server.client.speak("a")) and opened(doomed) and opened(survivor))
    before = opened(doomed), opened(survivor)
    for _ in range(20):
        assert lengths(server.client.speak("a bb")) == [1, 2]
    assert min(opened(doomed) - before[0], opened(survivor) - before[1]) >= 7

    def held_back():
        yield "a bb "
        wait_for((tmp_path / "go").exists)
        yield "ccc"

    before = opened(doomed), opened(survivor)
    with ThreadPoolExecutor(8) as callers:
        waiting = [callers.submit(lengths, server.client.speak(held_back())) for _ in range(8)]
        wait_for(lambda: opened(doomed) + opened(survivor) == sum(before) + 8)
        assert opened(doomed) > before[0]
        doomed.process.kill()
        (tmp_path / "go").touch()
        assert [call.result() for call in waiting] == [[1, 2, 3]] * 8


@pytest.mark.slow  # it starts a cluster
def test_input_that_a_lost_replica_had_read_is_sent_again(cluster):
    start, add = cluster
    first, second, server = add(), add(), start()
    wait_for(lambda: lengths(server.client.speak("a")) and opened(first) and opened(second))
    while first.process.poll() is None:
        speech = server.client.speak("a bb ccc", options={"fatal_to": first.process.pid})
        assert lengths(speech) == [1, 2, 3]
    assert first.process.returncode == 3


@pytest.mark.slow  # it starts a cluster
def test_a_request_that_has_given_output_is_never_started_again(cluster):
    start, add = cluster
    replicas, server = [add(), add()], start()
    with pytest.raises(Unavailable, match="the-vocoder"):
        list(server.client.speak("a b c d", options={"fault": "vocoder:exit", "pause": 0.2}))
    assert sum(map(opened, replicas)) == 1


@pytest.mark.slow  # a replica's connections last 10 s, and only then is its name looked up again
def test_a_new_replica_is_found_and_an_old_stream_outlasts_a_drain(cluster):
    start, add = cluster
    old, server = add(), start()
    assert server.stages()["the-vocoder"]["cpus"] == sorted(os.sched_getaffinity(0))
    next(speech := server.client.speak("word " * 100))
    new = add()
    wait_for(lambda: server.stages()["the-vocoder"]["replicas"] == 2)
    wait_for(lambda: lengths(server.client.speak("a")) and opened(new))
    old.process.terminate()
    for _ in range(6):
        assert lengths(server.client.speak("a bb")) == [1, 2]
    assert len(list(speech)) == 99
    assert old.process.wait(60) == 0


@pytest.mark.slow  # it starts a cluster
def test_a_stage_whose_name_appears_late_is_found():
    port = free_port()
    with name_server() as names:
        remote = f"--remote=the-vocoder={names.target(f'vocoders:{port}')}"
        with serve(CONFIG, flags=[remote], wait=False, program=QUICK_CHECKS) as server:
            wait_for(lambda: server.get("/health")[0])
            wait_for(lambda: server.stages()["the-vocoder"]["state"] == "unreachable")
            file = server.process.args[-1]
            flags = ["the-vocoder", f"--config={file}", f"--listen=127.0.0.2:{port}"]
            with running([*CORESTAGE, "stage", *flags]):
                names["vocoders"] = ["127.0.0.2"]
                wait_for(server.ready)
                assert lengths(server.client.speak("a bb")) == [1, 2]
