"""Tell systemd how the service is, by the protocol of sd_notify(3). Elsewhere this does nothing."""

import logging
import os
import socket
import time

log = logging.getLogger(__name__)


def ready() -> None:
    """Every stage has loaded and every port listens, or a reload is over."""
    _notify("READY=1")


def reloading() -> None:
    _notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")


def stopping() -> None:
    _notify("STOPPING=1")


def _notify(state: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
            manager.sendto(state.encode(), address)
    except OSError as error:
        log.warning("cannot notify systemd: %s", error)
