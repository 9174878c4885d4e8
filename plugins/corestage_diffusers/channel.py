"""Pickled messages between the stage and a rank.

A photo or a video is far larger than a socket's buffer. A rank may wait for one to pass, but the
stage must not, or a rank that froze half way would freeze the stage too.
"""

import pickle
import select
import socket
from collections.abc import Iterable
from contextlib import suppress

_HEADER = 8  # bytes, which give the pickle's length
_PIECE = 1 << 20  # bytes read at a time


class Channel:
    def __init__(self, descriptor: int, blocking: bool) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(blocking)
        self._unsent, self._received = bytearray(), bytearray()

    def send(self, message: object) -> None:
        """Unless it is blocking, what does not fit at once is left to `wait`."""
        pickled = pickle.dumps(message)
        self._unsent += len(pickled).to_bytes(_HEADER)
        self._unsent += pickled
        self._flush()

    def receive(self) -> object:
        """Raises `EOFError` at the end. Unless it is blocking, gives None for half a message."""
        try:
            self._fill(_HEADER)
            self._fill(_HEADER + int.from_bytes(self._received[:_HEADER]))
        except BlockingIOError:
            return None
        whole, self._received = self._received, bytearray()
        return pickle.loads(memoryview(whole)[_HEADER:])

    def poll(self) -> bool:
        """Whether a blocking channel has something to receive."""
        return self.wait([self], 0)

    def close(self) -> None:
        self._socket.close()

    @staticmethod
    def wait(channels: Iterable["Channel"], timeout: float) -> bool:
        """Whether any can be read or go on sending within `timeout` seconds."""
        poller = select.poll()
        for channel in channels:
            channel._flush()
            sending = select.POLLOUT if channel._unsent else 0
            poller.register(channel._socket, select.POLLIN | sending)
        return bool(poller.poll(1000 * timeout))

    def _flush(self) -> None:
        # If the other end has gone, `receive` will say so.
        with suppress(BlockingIOError, ConnectionError):
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]

    def _fill(self, size: int) -> None:
        while (missing := size - len(self._received)) > 0:
            try:
                piece = self._socket.recv(min(missing, _PIECE))
            except ConnectionError:
                raise EOFError from None
            if not piece:
                raise EOFError
            self._received += piece
