"""The caller's end of a call that streams both ways, for code that has no event loop."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import Any

from corestage.records.events import Event
from corestage.wire import codec
from corestage.wire.credits import CreditWindow
from corestage_stages import Item


class BlockingStream:
    def __init__(self, start_call: Callable[[Iterator[Any]], Any], opening: Any) -> None:
        self._outgoing = type(opening)
        self._window = CreditWindow(opening.start.window)
        self._credited = threading.Condition()
        self._outbox: SimpleQueue[Any] = SimpleQueue()  # None closes our side of the stream
        self._outbox.put(opening)
        self._call = start_call(iter(self._outbox.get, None))
        self.input_error: Exception | None = None
        """What the inputs raised, for which the call was cancelled."""

    def exchange(self, inputs: Iterable[Item | Event]) -> Generator[tuple[Any, Any], None, None]:
        """Each item that comes, with its message. Closing this cancels the call."""
        feeder = threading.Thread(target=self._feed, args=[inputs], name="corestage-input")
        feeder.daemon = True
        feeder.start()
        try:
            for message in self._call:
                if message.flow.credits:
                    self._grant(message.flow.credits)
                if message.flow.end:
                    self._outbox.put(None)
                if (item := codec.unpack(message)) is not None:
                    yield message, item
                if codec.has_item(message) and (credits := self._window.used()):
                    self._outbox.put(self._outgoing(flow={"credits": credits}))
        finally:
            self._call.cancel()
            self._outbox.put(None)
            self._grant(1)  # so that the feeder finds the call over

    def _grant(self, credits: int) -> None:
        with self._credited:
            self._window.grant(credits)
            self._credited.notify()

    def _feed(self, inputs: Iterable[Item | Event]) -> None:
        try:
            for item in inputs:
                for piece in codec.pieces(item):
                    with self._credited:
                        self._credited.wait_for(self._window.spend)
                    if self._call.done():
                        return
                    self._outbox.put(codec.pack(self._outgoing, piece))
            self._outbox.put(self._outgoing(flow={"end": True}))
        except Exception as error:
            self.input_error = error
            self._call.cancel()
