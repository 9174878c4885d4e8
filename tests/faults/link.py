"""A client's way to the server, which can break after any byte in either direction."""

import select
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class HangUp:
    direction: str
    """`up` or `down`."""
    after: int
    """Bytes."""
    silence: float
    """Seconds for which nothing passes before the end."""
    reset: bool


class Link:
    def __init__(self, port, hang_up=None):
        self._port, self._hang_up = port, hang_up
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.carried, self.broke, self.closed = Counter(), False, False
        self._over, self._end = socket.socketpair()
        self._thread = threading.Thread(target=self._carry, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._end.close()
        self._thread.join()
        self.closed = True

    def _carry(self):
        routes = {}  # for each socket, its peer and the direction of what it receives
        with self._listener, self._over, ExitStack() as sockets:
            while not self.broke:
                ready, _, _ = select.select([self._over, self._listener, *routes], [], [])
                if self._over in ready:
                    return
                if self._listener in ready:
                    client = sockets.enter_context(self._listener.accept()[0])
                    server = socket.create_connection(("127.0.0.1", self._port))
                    routes[client] = sockets.enter_context(server), "up"
                    routes[server] = client, "down"
                    for end in (client, server):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                elif not self._pass_on(ready[0], *routes[ready[0]]):
                    with suppress(OSError):
                        routes.pop(ready[0])[0].shutdown(socket.SHUT_WR)
            time.sleep(self._hang_up.silence)
            linger = struct.pack("ii", self._hang_up.reset, 0)
            for end in routes:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    def _pass_on(self, source, peer, direction):
        """False once nothing more can go that way."""
        try:
            data = source.recv(1 << 16)
            if self._hang_up and self._hang_up.direction == direction:
                room = self._hang_up.after - self.carried[direction]
                self.broke, data = len(data) >= room, data[:room]
            self.carried[direction] += len(data)
            peer.sendall(data)
        except OSError:
            return False
        return bool(data) or self.broke
