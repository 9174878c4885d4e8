"""The unit as systemd reads it, and what the server tells systemd. No service is started."""

import configparser
import re
import select
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from corestage.deployment.config import ServerConfig
from corestage.monitoring import systemd
from tests.support.programs import run
from tests.support.servers import serve, toy_config, wait_for

UNIT = Path(__file__).parents[2] / "deploy/systemd/corestage.service"


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    text = UNIT.read_text().replace("/opt/corestage/bin", str(Path(sys.executable).parent))
    (unit := tmp_path / UNIT.name).write_text(text)
    said = run("systemd-analyze", "verify", unit, stderr=subprocess.STDOUT)
    assert UNIT.name not in said
    (parsed := configparser.ConfigParser()).read_string(text)
    assert parsed.getint("Service", "TimeoutStopSec") > ServerConfig().drain_seconds


def test_the_server_says_when_it_is_ready_reloading_and_stopping(tmp_path, capfd):
    """The toys stay cold until their model's folder has a file called `go`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(tmp_path / "notify"))
        manager.settimeout(60)
        variables = {"NOTIFY_SOCKET": address, "TZ": "IST-5:30"}
        with serve(toy_config(tmp_path), env=variables, wait=False) as server:
            wait_for(
                lambda: server.get("/health")[0] == 503 and len([*tmp_path.glob("*.warming")]) == 2
            )
            assert not select.select([manager], [], [], 0)[0]
            (tmp_path / "go").touch()
            assert manager.recv(100) == b"READY=1"
            assert server.ready()
            server.process.send_signal(signal.SIGHUP)
            assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", manager.recv(100))
            assert manager.recv(100) == b"READY=1"
            list(server.client.speak("word"))
            server.process.terminate()
            assert manager.recv(100) == b"STOPPING=1"
    logged = re.findall(r"(?m)^(\S+) (?:ready:|\[the-ar\] request) ", capfd.readouterr().err)
    assert len(logged) == 2 and all(time.endswith("+05:30") for time in logged)
    assert all(
        0 < (datetime.now(UTC) - datetime.fromisoformat(t)).total_seconds() < 300 for t in logged
    )


def test_an_abstract_socket_is_told_too_and_a_missing_one_is_no_failure(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path}")
    systemd.ready()
    assert "cannot notify systemd" in caplog.text
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(f"\0{tmp_path}")
        systemd.ready()
        assert manager.recv(100) == b"READY=1"
