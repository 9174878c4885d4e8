"""The server's ports, and the sound card."""

import errno
import socket
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

import psutil

from corestage.deployment.config import ServerConfig
from corestage.doctor.finding import Finding
from corestage.wire.security import is_loopback

_WITHOUT_SOUND = "Only `talk`, `transcribe --live` and speaking aloud need it; a server does not."


def check_ports(server: ServerConfig) -> Iterator[Finding]:
    ports = {"grpc": server.grpc_port, "http": server.http_port, "wyoming": server.wyoming_port}
    taken: dict[int, str] = {}
    for protocol, port in ports.items():
        if not port:
            continue
        key = f"{protocol}_port"
        if port in taken:
            text = f"{taken[port]} and {key} are both {port}"
            yield Finding("problem", "ports", text, "Give each a port of its own.")
        else:
            yield _check_port(server.host, port, key)
        taken[port] = key
    if server.wyoming_port and is_loopback(server.host):
        text = f"only this machine can reach Wyoming on {server.host}"
        yield Finding(
            "warning", "ports", text, 'For Home Assistant on another, set host = "0.0.0.0".'
        )


def _check_port(host: str, port: int, key: str) -> Finding:
    """The socket is bound and never listens, so nobody can connect to it."""
    name = f"{host}:{port} ({key})"
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            probe.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            advice = f"Set host to an address of this machine, and {key} to 1024 or more."
            return Finding("problem", "ports", f"{name} cannot be used: {error.strerror}", advice)
        owner, is_ours = _owner(port)
        if is_ours:
            return Finding("ok", "ports", f"{name} is served by {owner}")
        return Finding("problem", "ports", f"{name} is taken by {owner}", f"Stop it, or set {key}.")
    return Finding("ok", "ports", f"{name} is free")


def _owner(port: int) -> tuple[str, bool]:
    """Who listens on the port, and whether that is a server of ours."""
    with suppress(psutil.Error):
        for found in psutil.net_connections("tcp"):
            if found.status == "LISTEN" and found.laddr and found.laddr.port == port and found.pid:
                process = psutil.Process(found.pid)
                command = process.cmdline()
                if "serve" in command and any("corestage" in word for word in command):
                    return f"Corestage (process {found.pid})", True
                return f"{process.name()} (process {found.pid})", False
    return "a process of another user or container", False


def check_audio() -> Iterator[Finding]:
    try:
        sounddevice = import_module("sounddevice")
    except OSError:
        advice = f"On Debian, install libportaudio2. {_WITHOUT_SOUND}"
        yield Finding("warning", "audio", "PortAudio is not installed", advice)
        return
    for kind, device in (("input", "microphone"), ("output", "loudspeaker")):
        try:
            name = sounddevice.query_devices(kind=kind)["name"]
        except sounddevice.PortAudioError:
            advice = (
                f"Connect one, and see that this user is in the group `audio`. {_WITHOUT_SOUND}"
            )
            yield Finding("warning", "audio", f"there is no default {device}", advice)
        else:
            yield Finding("ok", "audio", f"the {device} is {name}")
