"""Calls to an engine. They run on a thread of their own, so that no step waits for one."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

import httpx2

from corestage_runtime.decoding.lockstep import Script
from corestage_stages import CorestageError, InvalidRequest, Overloaded, State, Unavailable

T = TypeVar("T")

_PRINTS_WITHIN = 0.3  # seconds
_ERRORS: dict[int, type[CorestageError]] = {
    400: InvalidRequest,
    413: Overloaded,
    422: InvalidRequest,
    503: Unavailable,
}


def until_done(future: Future[Any]) -> Script[None]:
    while not future.done():
        yield State.RUNNING


class EngineClient:
    def __init__(self, name: str, url: str, key: str, printed: Callable[[], list[str]]) -> None:
        """`printed` gives the errors that the engine has lately printed."""
        self._name, self.printed, self._loop = name, printed, asyncio.new_event_loop()
        self._http = httpx2.AsyncClient(
            base_url=url.rstrip("/").removesuffix("/v1"),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(None, connect=10),
            # An idle connection may be closed by the server just as we use it.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=False,
        )
        self.updated = threading.Event()
        """Set whenever any call has something to give."""
        threading.Thread(target=self._loop.run_forever, name="engine", daemon=True).start()

    def send(self, method: str, path: str, **how: Any) -> Future[httpx2.Response]:
        """Cancelling the future closes the connection."""
        return self._submit(self._exchange(method, path, how))

    def call(self, method: str, path: str, **how: Any) -> Script[httpx2.Response]:
        """`send`, for a session."""
        future = self.send(method, path, **how)
        try:
            yield from until_done(future)
            return future.result()
        finally:
            future.cancel()

    def lines(self, path: str, **how: Any) -> Generator[str | None, None, None]:
        """The lines of the reply to a POST as they come, and None while there is none."""
        arrived: SimpleQueue[str] = SimpleQueue()

        def take(line: str) -> None:
            arrived.put(line)
            self.updated.set()

        future = self._submit(self._exchange("POST", path, how, take))
        try:
            while not (future.done() and arrived.empty()):
                yield None if arrived.empty() else arrived.get()
            future.result()
        finally:
            future.cancel()

    def error(self, status: int, body: Any) -> CorestageError:
        while isinstance(body, dict) and (keys := body.keys() & {"error", "detail", "message"}):
            body = body[min(keys)]
        return _ERRORS.get(status, CorestageError)(f"{self._name}: {body}")

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(lambda _: self.updated.set())
        return future

    async def _exchange(
        self, method: str, path: str, how: Any, take: Callable[[str], None] | None = None
    ) -> httpx2.Response:
        try:
            async with self._http.stream(method, path, **how) as reply:
                if take and reply.is_success:
                    async for line in reply.aiter_lines():
                        take(line)
                else:
                    await reply.aread()
        except httpx2.HTTPError as error:
            where = f"{self._name} at {self._http.base_url.netloc.decode()}"
            raise Unavailable(f"no answer from {where}: {error!r}") from None
        if not reply.is_success:
            body: object = reply.text or reply.reason_phrase
            try:
                body = reply.json()
            except ValueError:
                if reply.status_code == 500:  # a bare one, whose cause is only in its output
                    await asyncio.sleep(_PRINTS_WITHIN)
                    body = [f"{body}; its own log has the cause", *self.printed()][-1]
            raise self.error(reply.status_code, body)
        return reply
