"""Calls to an engine. They run on a thread of their own, so that no step waits for one."""

import asyncio
import re
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import httpx2

from corestage_runtime import Script
from corestage_stages import CorestageError, InvalidRequest, Overloaded, State, Unavailable

T = TypeVar("T")

_PRINTS_WITHIN = 0.3  # seconds
_LONGEST_ERROR = 1000  # characters, as a proxy may answer with a whole page
_RETRY_AFTER = 1  # seconds, when a busy server does not say
_ERRORS: dict[int, type[CorestageError]] = {
    400: InvalidRequest,
    413: Overloaded,
    422: InvalidRequest,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


def signed(seed: int | None) -> int | None:
    """Other servers' seeds are signed, and ours are not."""
    return seed - 2**64 if seed and seed >= 2**63 else seed


def read_key(file: str) -> str:
    """From the setting `api_key_file`, which no error quotes, in case it is the key itself."""
    try:
        key = Path(file).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InvalidRequest(f"cannot read api_key_file: {error.strerror}") from None
    if not key:
        raise InvalidRequest("api_key_file leads to no key")
    return key


def until_done(future: Future[Any]) -> Script[None]:
    while not future.done():
        yield State.RUNNING


class EngineClient:
    def __init__(
        self,
        name: str,
        url: str,
        key: str,
        *,
        printed: Callable[[], list[str]] = list,
        silence: float | None = None,
        proxied: bool = False,
    ) -> None:
        """`printed` gives the errors that the engine has lately printed. A call fails after
        `silence` seconds without a byte. If `proxied`, the environment may name a proxy."""
        if not re.fullmatch(r"[!-~]*", key):
            raise InvalidRequest(f"the key of {name} must be printable ASCII, without spaces")
        self.name, self.printed, self._key = name, printed, key
        self._loop = asyncio.new_event_loop()
        self._http = httpx2.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(silence, connect=10),
            # An idle connection may be closed by the server just as we use it.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=proxied,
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

    def events(self, path: str, **how: Any) -> Generator[str | None, None, None]:
        """The data of each event that answers a POST, and None while there is none."""
        arrived: SimpleQueue[str] = SimpleQueue()

        def take(data: str) -> None:
            arrived.put(data)
            self.updated.set()

        future = self._submit(self._exchange("POST", path, how, take))
        try:
            while not (future.done() and arrived.empty()):
                yield None if arrived.empty() else arrived.get()
            future.result()
        finally:
            future.cancel()

    def error(self, status: int, body: Any, retry_after: str = "") -> CorestageError:
        if status in (401, 403):  # the server's own words may quote a part of the key
            return CorestageError(f"{self.name} refused the stage's API key ({status})")
        while isinstance(body, dict) and (keys := body.keys() & {"error", "detail", "message"}):
            body = body[min(keys)]
        message = f"{self.name}: {self._quotable(str(body))}"
        if status == 429:
            seconds = re.fullmatch(r"[1-9]\d{0,5}", retry_after)
            return Overloaded(message, int(seconds[0]) if seconds else _RETRY_AFTER)
        return _ERRORS.get(status, CorestageError)(message)

    def _quotable(self, text: str) -> str:
        return (text.replace(self._key, "[key]") if self._key else text)[:_LONGEST_ERROR]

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
                    async for event in httpx2.EventSource(reply):
                        take(event.data)
                else:
                    await reply.aread()
        except httpx2.HTTPError as error:
            where = f"{self.name} at {self._http.base_url.netloc.decode()}"
            raise Unavailable(f"no answer from {where}: {self._quotable(repr(error))}") from None
        if not reply.is_success:
            body: object = reply.text or reply.reason_phrase
            try:
                body = reply.json()
            except ValueError:
                if reply.status_code == 500:  # a bare one, whose cause is only in its output
                    await asyncio.sleep(_PRINTS_WITHIN)
                    body = [f"{body}; its own log has the cause", *self.printed()][-1]
            raise self.error(reply.status_code, body, reply.headers.get("retry-after", ""))
        return reply
