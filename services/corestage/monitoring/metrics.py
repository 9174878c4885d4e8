"""Each stage's figures and the event loop's lag, for Prometheus."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from corestage.records.durations import seconds_in
from corestage.records.info import StageStatus
from corestage_stages import Item, Progress

_PREFIX = "corestage_stage_"
_SECONDS = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 15, 60, 300, 1800)
_FACTORS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5)
_LAGS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5)
_LAG_EVERY = 0.25  # seconds
_OF_STATUS: Sequence[tuple[str, str, Callable[[StageStatus], float]]] = (
    ("up", "1 when it is loaded and answers", lambda s: s.state == "ready"),
    ("replicas", "Processes that answer for it", lambda s: s.replicas),
    ("active_requests", "Requests that it is serving", lambda s: s.active),
    ("queued_requests", "Requests that wait for room in it", lambda s: s.queued),
    ("memory_bytes", "Resident memory, if it runs here", lambda s: s.memory_bytes),
    ("restarts_total", "Times that it was started again", lambda s: s.restarts),
)


class CallMeter:
    """What is noted of one request in one stage."""

    def __init__(self, first_output: Histogram) -> None:
        self._first_output: Histogram | None = first_output
        self._began = time.monotonic()
        self.heard = self.made = self.busy = 0.0  # seconds: of audio in and out, and of computing

    async def reading(self, inputs: AsyncIterable[Item]) -> AsyncIterator[Item]:
        """Its clock starts at its first input, so that the stages before it are not counted."""
        fed = False
        async for item in inputs:
            if not fed:
                self._began, fed = time.monotonic(), True
            self.heard += seconds_in(item)
            yield item

    def gave(self, item: Item, busy: float) -> None:
        self.made, self.busy = self.made + seconds_in(item), busy
        if self._first_output and not isinstance(item, Progress):
            self._first_output.observe(time.monotonic() - self._began)
            self._first_output = None


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._statuses: Sequence[StageStatus] = ()
        self._requests = Counter(*_named("requests", "Requests sent"), registry=self._registry)
        self._errors = Counter(
            *_named("errors", "Calls that failed, retried or not", "code"), registry=self._registry
        )
        self._first_output = Histogram(
            *_named("first_output_seconds", "From the first input to the first output"),
            buckets=_SECONDS,
            registry=self._registry,
        )
        self._factor = Histogram(
            *_named("real_time_factor", "A request's computing time over its audio's length"),
            buckets=_FACTORS,
            registry=self._registry,
        )
        self._lag = Histogram(
            "corestage_event_loop_lag_seconds",
            "How late a timer fires. Every request waits while the loop is held up",
            buckets=_LAGS,
            registry=self._registry,
        )
        self._registry.register(self)

    def exposition(self, statuses: Sequence[StageStatus]) -> bytes:
        self._statuses = statuses
        return generate_latest(self._registry)

    async def measure_lag(self) -> NoReturn:
        while True:
            due = time.monotonic() + _LAG_EVERY
            await asyncio.sleep(_LAG_EVERY)
            self._lag.observe(max(0, time.monotonic() - due))

    @contextmanager
    def call(self, stage: str) -> Iterator[CallMeter]:
        self._requests.labels(stage).inc()
        yield (call := CallMeter(self._first_output.labels(stage)))
        if call.busy and (audio := call.made or call.heard):
            self._factor.labels(stage).observe(call.busy / audio)

    def failed(self, stage: str, code: str) -> None:
        self._errors.labels(stage, code).inc()

    def collect(self) -> Iterator[Metric]:
        for name, help, read in _OF_STATUS:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(_PREFIX + name, help, labels=["stage"])
            for status in self._statuses:
                family.add_metric([status.name], read(status))
            yield family


def _named(name: str, help: str, *labels: str) -> tuple[str, str, list[str]]:
    return _PREFIX + name, help, ["stage", *labels]
