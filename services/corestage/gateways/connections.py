"""Accept the connections of HTTP and Wyoming, and close those that are not being used.

gRPC accepts its own, and `wire/endpoint.py` gives it the same limits.
"""

import asyncio
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from corestage.wire.limits import Limits
from corestage.wire.tasks import task_group
from corestage_stages import Unavailable

log = logging.getLogger(__name__)

_BACKLOG = 2048
_GRACE_SECONDS = 1.0  # in which a gateway that can tell its client the cause gets there first
_RETRY_SECONDS = 0.1


class Connection:
    def __init__(self, accepted: socket.socket, idle_seconds: float) -> None:
        self.socket, self._idle_seconds = accepted, idle_seconds
        self._requests = 0
        self.expiry: asyncio.TimerHandle | None = None
        """Runs while it has no request."""
        self._become_idle()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """A request is being served, and has limits of its own."""
        self._requests += 1
        self._cancel_expiry()
        try:
            yield
        finally:
            self._requests -= 1
            if self._requests == 0:
                self._become_idle()

    def hang_up(self) -> None:
        """Whoever reads the socket then finds its end, and closes it."""
        self._cancel_expiry()
        with suppress(OSError):  # it is closed already
            self.socket.shutdown(socket.SHUT_RDWR)

    def _become_idle(self) -> None:
        seconds = self._idle_seconds + _GRACE_SECONDS
        self.expiry = asyncio.get_running_loop().call_later(seconds, self.hang_up)

    def _cancel_expiry(self) -> None:
        if self.expiry:
            self.expiry.cancel()
            self.expiry = None


def listen(host: str, port: int, limits: Limits) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit these. The first drops a client that has stopped reading. Without the
    # second, a first chunk would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.idle_milliseconds)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    listener.setblocking(False)
    return listener


async def accept_forever(
    listener: socket.socket, limits: Limits, serve: Callable[[Connection], Awaitable[None]]
) -> NoReturn:
    """`serve` takes each connection over, and sees that its socket is closed in the end."""

    async def served(connection: Connection) -> None:
        try:
            await serve(connection)
        except OSError:  # the client has left, or failed its handshake
            pass
        except Exception:  # which must not end the other connections
            log.exception("a connection failed")

    loop, most = asyncio.get_running_loop(), limits.connections_per_port
    connections: set[Connection] = set()
    async with task_group() as tasks:
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
            except OSError:  # out of descriptors, or the client has left
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if len(connections) >= most:
                _make_room(connections)
            if len(connections) < most:
                connections.add(connection := Connection(accepted, limits.idle_seconds))
                tasks.create_task(served(connection))
            else:
                accepted.close()
            await asyncio.sleep(0)  # accepting does not yield while others are waiting


def _make_room(connections: set[Connection]) -> None:
    """Forget those that have closed. If that is not enough, the longest idle one has to go."""
    leaving = [connection for connection in connections if connection.socket.fileno() < 0]
    if not leaving:
        idle = {other: other.expiry.when() for other in connections if other.expiry}
        leaving = [min(idle, key=idle.__getitem__)] if idle else []
    for connection in leaving:
        connection.hang_up()
        connections.remove(connection)
