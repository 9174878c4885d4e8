"""The processes that compute. If one dies or freezes, its request fails, and the next starts them
all again.

They share only unnamed descriptors, so nothing is left behind however they end.
"""

import json
import logging
import os
import socket
import subprocess
import time
import weakref
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass, replace
from multiprocessing.connection import Pipe
from typing import NoReturn

from corestage_diffusers.channel import Channel
from corestage_diffusers.protocol import CANCEL, DONE, READY, Failure, RankConfig
from corestage_diffusers.request import RenderRequest
from corestage_runtime import Pinning, Watchdog, describe_exit, module_command, rank_pinnings
from corestage_stages import CorestageError, InvalidRequest, Item, Notice, Request, StageSpec, State

log = logging.getLogger(__name__)

_POLL_TIMEOUT = 0.1  # seconds for which a step waits for a message
_DEFAULT_VARIABLES = {
    "THP_MEM_ALLOC_ENABLE": "1",  # torch then takes far fewer page faults
    "GOMP_SPINCOUNT": "10000",  # or torch's idle threads hold the engine's cores for milliseconds
    "DIFFUSERS_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
}
_FORCED_VARIABLES = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1"}


@dataclass(frozen=True)
class _Rank:
    process: subprocess.Popen[bytes]
    channel: Channel


class Ranks:
    def __init__(self, spec: StageSpec, size: int, compiled: bool) -> None:
        if 1 < Request(options=spec.settings).integer("sp_size", 1, 1, 64) < size:
            raise InvalidRequest("ranks share either layers or tokens; set tp_size or sp_size")
        log.setLevel(logging.INFO)  # the precision that `auto` chose is always said
        self._spec, self._compiled = spec, compiled
        self._pinnings = [
            replace(share, threads=max(1, min(share.threads, spec.threads // size)))
            for share in rank_pinnings(size)
        ]
        self._ranks: list[_Rank] = []
        self._watchdog: Watchdog
        self._loading = 0  # ranks that have yet to send READY
        self._cancel_deadline: float | None = None  # while a cancelled render has yet to send DONE
        weakref.finalize(self, _kill, self._ranks)

    def get_ready(self) -> Iterator[State]:
        """Wait for the ranks to give up a render that was cancelled, and to load."""
        yield from self._finish_cancelling()
        if not self._ranks or any(rank.process.poll() is not None for rank in self._ranks):
            self._start()
        while self._loading:
            if (message := self._receive()) == READY:
                self._loading -= 1
            elif isinstance(message, Notice):
                log.info("%s", message.text)
            yield State.RUNNING

    def render(self, request: RenderRequest) -> Generator[Item | State, None, None]:
        self._ranks[0].channel.send(request)
        self._watchdog.reset()
        refusal = None
        try:
            while (message := self._receive()) != DONE:
                if isinstance(message, CorestageError):
                    refusal = message
                elif isinstance(message, Item):
                    yield message
                yield State.RUNNING
        except BaseException:  # above all GeneratorExit, when the caller has left
            if self._ranks:
                self._ranks[0].channel.send(CANCEL)
                self._cancel_deadline = time.monotonic() + self._spec.step_timeout
            raise
        if refusal:
            raise refusal

    def stop(self) -> None:
        _kill(self._ranks)
        self._loading, self._cancel_deadline = 0, None

    def _finish_cancelling(self) -> Iterator[State]:
        """Nobody wants that render, so ranks that are frozen or merely late are replaced."""
        while self._cancel_deadline is not None:
            try:
                message = self._receive()
            except CorestageError:
                return
            if message == DONE:
                self._cancel_deadline = None
            elif message is None and time.monotonic() > self._cancel_deadline:
                log.warning("a cancelled render outlasted step_timeout; restarting the ranks")
                self.stop()
            yield State.RUNNING

    def _receive(self) -> object:
        """The next message from any rank, or None. A rank that has failed ends them all."""
        channels = [rank.channel for rank in self._ranks]
        deadline = time.monotonic() + _POLL_TIMEOUT
        while Channel.wait(channels, max(0, deadline - time.monotonic())):
            # Rank 0 comes last, as its failure may only follow from another's.
            for number in reversed(range(len(channels))):
                if (message := self._receive_from(number)) is not None:
                    self._watchdog.reset()
                    return message
        if frozen := self._watchdog.poll():
            self._fail(frozen)
        return None

    def _receive_from(self, number: int) -> object:
        rank = self._ranks[number]
        try:
            message = rank.channel.receive()
        except EOFError:
            self._fail(f"rank {number} died ({describe_exit(rank.process.wait())})")
        if isinstance(message, Failure):
            self.stop()
            raise message.error
        return message

    def _fail(self, cause: str) -> NoReturn:
        activity = "loading" if self._loading else "rendering"
        log.warning("%s while %s", cause, activity)
        self.stop()
        raise CorestageError(f"{cause} while {activity}; the next request restarts the ranks")

    def _start(self) -> None:
        self.stop()
        size = len(self._pinnings)
        shared_memory = os.memfd_create("corestage-ranks")
        semaphores = [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(size)]
        relays = [Pipe() for _ in range(size - 1)]  # from rank 0 to each other one
        for number, pinning in enumerate(self._pinnings):
            ours, theirs = socket.socketpair()
            peers = [relays[number - 1][1]] if number else [relay[0] for relay in relays]
            config = RankConfig(
                model=self._spec.model,
                precision=self._spec.precision,
                compiled=self._compiled,
                rank=number,
                threads=pinning.threads,
                channel=theirs.fileno(),
                peers=[peer.fileno() for peer in peers],
                shared_memory=shared_memory,
                semaphores=semaphores,
                settings=dict(self._spec.settings),
            )
            channel = Channel(ours.detach(), blocking=False)
            self._ranks.append(_Rank(self._launch(config, pinning), channel))
            theirs.close()
        for descriptor in (shared_memory, *semaphores):
            os.close(descriptor)
        pids = {f"rank {number}": rank.process.pid for number, rank in enumerate(self._ranks)}
        self._watchdog = Watchdog(pids, self._spec.step_timeout)
        self._loading = size

    def _launch(self, config: RankConfig, pinning: Pinning) -> subprocess.Popen[bytes]:
        argument = json.dumps(asdict(config))
        return subprocess.Popen(
            module_command("corestage_diffusers.worker", argument, pinning=pinning),
            env=_DEFAULT_VARIABLES | os.environ | _FORCED_VARIABLES,
            pass_fds=[config.channel, *config.peers, config.shared_memory, *config.semaphores],
        )


def _kill(ranks: list[_Rank]) -> None:
    while ranks:
        rank = ranks.pop()
        rank.process.kill()
        rank.process.wait()
        rank.channel.close()
