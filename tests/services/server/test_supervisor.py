import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from corestage_stages import Unavailable
from tests.support.hardware import only_if
from tests.support.servers import (
    CORESTAGE,
    QUICK_CHECKS,
    corestage,
    free_port,
    serve,
    toy_config,
    wait_for,
    with_constants,
    with_toys,
)

CPUS = sorted(os.sched_getaffinity(0))


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def thread_ids(pid):
    return [thread.id for thread in psutil.Process(pid).threads()]


def speaks(server):
    return len(list(server.client.speak("two words"))) == 2


def test_stages_warm_up_in_parallel_and_only_then_is_the_server_ready(tmp_path):
    with serve(toy_config(model=tmp_path), wait=False) as server:
        wait_for(lambda: len(list(tmp_path.glob("*.warming"))) == 2 and server.get("/health")[0])
        assert server.get("/health")[0] == 503
        assert {stage["state"] for stage in server.stages().values()} == {"starting"}
        with pytest.raises(Unavailable, match="stage 'the-ar' is starting"):
            speaks(server)
        (tmp_path / "go").touch()
        wait_for(server.ready)
        assert speaks(server)


def test_only_the_front_door_has_ports_and_they_are_on_loopback(toys):
    parent = psutil.Process(toys.process.pid)
    listening = [c.laddr.ip for c in parent.net_connections() if c.status == psutil.CONN_LISTEN]
    assert [ip.removeprefix("::ffff:") for ip in listening] == ["127.0.0.1"] * 3
    assert sorted(child.pid for child in parent.children()) == sorted(
        stage["pid"] for stage in toys.stages().values()
    )
    assert not any(child.net_connections() for child in parent.children())


@pytest.mark.parametrize("how", ["config", "taskset"])
def test_every_thread_of_a_stage_is_pinned(how):
    extra = f'cpus = "{CPUS[-1]}"' if how == "config" else ""
    prefix = ["taskset", "-c", str(CPUS[-1])] if how == "taskset" else []
    with serve(toy_config(extra=extra), prefix=prefix) as server:
        assert speaks(server)
        for stage in server.stages().values():
            assert stage["cpus"] == [CPUS[-1]]
            assert {tuple(os.sched_getaffinity(t)) for t in thread_ids(stage["pid"])} == {
                (CPUS[-1],)
            }


def test_nothing_imported_before_pinning_can_start_a_thread():
    imports = "import sys, corestage_runtime.machine.child, corestage_runtime.machine.pinning"
    script = f"{imports}; print({{'numpy', 'grpc'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def memory_policy():
    script = (
        f"from corestage_runtime.machine.pinning import pin; pin({CPUS}, 1, 0);"
        "print(open('/proc/self/numa_maps').read())"
    )
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@only_if(Path("/proc/self/numa_maps").exists() and "not permitted" not in memory_policy().stderr)
def test_memory_is_bound_to_the_planned_node():
    assert "bind:0" in memory_policy().stdout


def test_a_background_stage_lowers_only_its_compute_thread(toys):
    def policies(name):
        return [os.sched_getscheduler(thread) for thread in thread_ids(toys.stages()[name]["pid"])]

    assert policies("the-diffusion").count(os.SCHED_IDLE) == 1
    assert os.SCHED_IDLE not in policies("the-ar")


def test_a_stage_that_dies_or_sticks_fails_its_requests_by_name_and_comes_back(capfd):
    with serve(toy_config(extra="step_timeout = 1")) as server:
        for kind, fault in (("ar", "exit"), ("ar", "hang"), ("vocoder", "exit")):
            pids = {name: stage["pid"] for name, stage in server.stages().items()}
            with pytest.raises(Unavailable, match=f"stage 'the-{kind}' is unavailable"):
                list(server.client.speak("a b c d e", options={"fault": f"{kind}:{fault}"}))
            wait_for(lambda: server.get("/health")[0] == 503)
            wait_for(server.ready)
            assert speaks(server)
            changed = [
                name for name, stage in server.stages().items() if stage["pid"] != pids[name]
            ]
            assert changed == [f"the-{kind}"]
    log = capfd.readouterr().err
    assert "'the-ar': exited with 3; trying again in 0.25 s" in log
    assert "'the-ar': a step took more than step_timeout (1 s); trying again in 0.5 s" in log


def test_an_illegal_instruction_and_a_kill_for_memory_are_explained_to_the_open_request(tmp_path):
    (counters := tmp_path / "vmstat").write_text("pgfault 9\noom_kill 3\n")
    program = with_constants({"corestage.server.exits._COUNTERS": str(counters)})
    with serve(toy_config(), program=program) as server:
        for ending, kills, cause in (
            (signal.SIGILL, 3, "illegal instruction: .*virtual machine"),
            (signal.SIGKILL, 3, "killed$"),
            (signal.SIGKILL, 4, "killed, most likely because memory ran out; use a smaller"),
        ):
            wait_for(server.ready)
            next(speech := server.client.speak("a", options={"repeat": 10**6}))
            counters.write_text(f"pgfault 9\noom_kill {kills}\n")
            os.kill(server.stages()["the-vocoder"]["pid"], ending)
            with pytest.raises(Unavailable, match=f"stage 'the-vocoder' is unavailable: {cause}"):
                list(speech)


def test_a_frozen_stage_is_replaced():
    with serve(toy_config(), program=QUICK_CHECKS) as server:
        pid = server.stages()["the-vocoder"]["pid"]
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(Unavailable, match="the-vocoder"):
            speaks(server)
        wait_for(lambda: gone(pid) and server.stages()["the-vocoder"]["pid"] and server.ready())
        assert speaks(server)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_stages_and_their_files_end_with_their_parent(ending, tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    with serve(toy_config(), env={"TMPDIR": str(folder)}) as server:
        pids = [stage["pid"] for stage in server.stages().values()]
        assert list(folder.iterdir())
        server.process.send_signal(ending)
        assert server.process.wait(60) == (-ending if ending is signal.SIGKILL else 0)
        wait_for(lambda: all(map(gone, pids)))
        wait_for(lambda: not list(folder.iterdir()), 10)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (toy_config("toy-unloadable"), "failed to start: RuntimeError: the weights are cursed"),
        (toy_config(extra='cpus = "9999"'), "asks for CPU 9999"),
    ],
    ids=["load", "cpus"],
)
def test_a_server_that_cannot_start_exits_with_the_cause(tmp_path, config, message):
    (tmp_path / "c.toml").write_text(config)
    result = corestage("serve", "--config", tmp_path / "c.toml", "--grpc-port=0", "--http-port=0")
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("taken", "free"), [("grpc", "http"), ("http", "grpc")])
def test_a_port_in_use_is_named(tmp_path, taken, free):
    (tmp_path / "c.toml").write_text(toy_config())
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        ports = [f"--{taken}-port={port}", f"--{free}-port=0"]
        result = corestage("serve", "--config", tmp_path / "c.toml", *ports)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: cannot listen on 127.0.0.1:{port}")


def test_a_stage_with_an_address_runs_by_itself_and_joins_the_chain(tmp_path):
    address = f'address = "127.0.0.1:{free_port()}"'
    config = toy_config().replace('kind = "vocoder"', f'kind = "vocoder"\n{address}')
    (tmp_path / "c.toml").write_text(config)
    command = [*CORESTAGE, "stage", "the-vocoder", "--config", tmp_path / "c.toml"]
    with subprocess.Popen(command, env=with_toys()) as stage:
        try:
            with serve(config) as server:
                assert server.stages()["the-vocoder"]["pid"] is None
                assert speaks(server)
        finally:
            stage.terminate()
