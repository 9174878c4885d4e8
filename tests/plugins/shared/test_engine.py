"""A stage over a toy engine. The real ones are in tests/engines."""

import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from corestage_runtime.decoding.lockstep import next_input
from corestage_shared.engines.process import EngineProcess
from corestage_shared.engines.stage import EngineStage
from corestage_stages import InvalidRequest, StageSpec, Text, Unavailable, run_stage
from tests.support.servers import free_port

ENGINE = Path(__file__).parents[2] / "support/toy_engine.py"
TIMEOUT = 0.3  # seconds


class ToyStage(EngineStage):
    engine = "Toy"

    def start(self, spec, ports, key):
        return EngineProcess(spec, [Path(sys.executable).name, str(ENGINE), str(ports[0])], {})

    def run(self, request, context):
        code = yield from next_input(context.inputs)
        yield Text((yield from self.client.call("POST", "/", content=code.text)).text)


@pytest.fixture
def stage():
    spec = StageSpec(model="", settings={"environment": sys.prefix}, step_timeout=TIMEOUT)
    with closing(ToyStage(spec)) as stage:
        yield stage


def ask(stage, code):
    return list(run_stage(stage, [Text(code)]))


def test_an_engine_may_compute_in_silence_for_longer_than_step_timeout(stage):
    work = f"end = time.monotonic() + {3 * TIMEOUT}\nwhile time.monotonic() < end: pass"
    assert ask(stage, work) == [Text("done")]
    stage.check()


def test_a_stopped_worker_fails_its_request_and_the_stage_though_the_engine_says_healthy(stage):
    assert ask(stage, "pass") == [Text("done")]
    (worker,) = psutil.Process(stage.process.pid).children()
    worker.suspend()
    try:
        assert stage.client.send("GET", "/health").result().is_success
        with pytest.raises(Unavailable, match=r"Toy was stopped for step_timeout \(0.3 s\)"):
            ask(stage, "pass")
        with pytest.raises(Unavailable, match="Toy was stopped"):
            stage.check()
    finally:
        worker.kill()


def test_so_does_a_worker_that_waits_for_ever(stage):
    with pytest.raises(Unavailable, match="Toy made no progress"):
        ask(stage, "time.sleep(600)")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "http://127.0.0.1:{port}", "api_key_file": "absent"}, "api_key_file: No such"),
        ({"url": "http://127.0.0.1:{port}", "api_key_file": "/dev/null"}, "leads to no key"),
        ({"environment": sys.prefix, "arguments": "--name 'a"}, "arguments: No closing quotation"),
    ],
)
def test_a_mistaken_setting_is_named(settings, message):
    settings = {name: value.format(port=free_port()) for name, value in settings.items()}
    with pytest.raises(InvalidRequest, match=message):
        ToyStage(StageSpec(model="", settings=settings))
