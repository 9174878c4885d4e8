"""A few rounds of what `make test-endurance` does a thousand times."""

import socket
from contextlib import ExitStack, closing

import pytest

from tests.faults import faults
from tests.faults.subject import subject_in
from tests.faults.trial import Trial
from tests.support.disks import needs_mounts
from tests.support.servers import wait_for

pytestmark = pytest.mark.filterwarnings("ignore::corestage.TruncatedWarning")


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with subject_in(tmp_path_factory.mktemp("faults")) as subject:
        (trial := Trial(subject, seed=1)).calibrate()
        yield trial


@needs_mounts
def test_the_census_sees_what_open_requests_hold(trial):
    server, pids = trial.subject.server, trial.subject.pids()
    with ExitStack() as requests:
        reply = server.client.chat("w1", pipeline="decode", options={"max_tokens": 4000})
        next(requests.enter_context(closing(reply)))
        requests.enter_context(socket.create_connection(("127.0.0.1", server.wyoming_port)))
        held = {("server", "tickets"), ("server", "descriptor socket")}
        held |= {("server", "task Session._answer_forever")}
        held |= {("the-decoder", "sessions"), ("the-decoder", "pages")}
        wait_for(lambda: held <= trial.left_over(pids).keys())
    wait_for(lambda: not trial.left_over(pids))


@needs_mounts
def test_the_server_returns_to_rest_after_every_kind_of_fault(trial):
    for _ in range(3):
        trial.play_round()
    assert {deed.__name__ for deed in faults.CHANGES} | {"hang_up"} <= (+trial.faults).keys()
    assert trial.endings["whole"] and trial.endings["hung up"]
