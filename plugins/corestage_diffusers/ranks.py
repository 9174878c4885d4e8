"""The processes that compute. If one dies, its request fails, and the next starts them all again.

They share only unnamed descriptors, so nothing is left behind however they end.
"""

import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait

from corestage_diffusers.order import Order
from corestage_diffusers.seat import CANCEL, DONE, READY, Seat
from corestage_runtime.machine.topology import read_topology, share_out
from corestage_stages import CorestageError, Item, StageSpec, State

_PATIENCE = 0.1  # seconds that a step waits for news


@dataclass(frozen=True)
class _Rank:
    process: subprocess.Popen[bytes]
    line: Connection


class Ranks:
    def __init__(self, spec: StageSpec, size: int, compiled: bool) -> None:
        topology = read_topology()
        self._spec, self._compiled, self._numa = spec, compiled, topology.nodes > 1
        self._shares = share_out(topology.cores, size)
        self._ranks: list[_Rank] = []
        self._owed: list[str] = []  # the messages that must come before the next order
        weakref.finalize(self, _stop, self._ranks)

    def get_ready(self) -> Iterator[State]:
        """Wait for the ranks to load, or to give up an order that was cancelled."""
        if not self._ranks or any(rank.process.poll() is not None for rank in self._ranks):
            self._start()
        while self._owed:
            if (news := self._news()) in (READY, DONE):
                self._owed.remove(str(news))
            yield State.RUNNING

    def render(self, order: Order) -> Generator[Item | State, None, None]:
        line, refusal = self._ranks[0].line, None
        line.send(order)
        self._owed = [DONE]
        try:
            while (news := self._news()) != DONE:
                if isinstance(news, CorestageError):
                    refusal = news
                elif isinstance(news, Item):
                    yield news
                yield State.RUNNING
            self._owed = []
        finally:
            if self._owed:
                with suppress(OSError):  # the rank has died, which the next request will find
                    line.send(CANCEL)
        if refusal:
            raise refusal

    def _news(self) -> object:
        """The next message from any rank, or None. A rank that has failed ends them all."""
        arrived = wait([rank.line for rank in self._ranks], _PATIENCE)
        for number, rank in reversed(list(enumerate(self._ranks))):
            if rank.line not in arrived:
                continue
            try:
                news = rank.line.recv()
            except (EOFError, OSError):
                code = rank.process.wait()
                how = f"exited with {code}" if code >= 0 else str(signal.strsignal(-code)).lower()
                news = [CorestageError(f"rank {number} died ({how}); the next request restarts it")]
            if isinstance(news, list):  # its last words
                _stop(self._ranks)
                self._owed = []
                raise news[0]
            return news
        return None

    def _start(self) -> None:
        _stop(self._ranks)
        size = len(self._shares)
        memory = os.memfd_create("corestage-ranks")
        bells = [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(size)]
        relays = [Pipe() for _ in range(size - 1)]  # from the first rank to each other one
        for number, cores in enumerate(self._shares):
            ours, theirs = Pipe()
            peers = [relays[number - 1][1]] if number else [relay[0] for relay in relays]
            nodes = {core.node for core in cores}
            seat = Seat(
                model=self._spec.model,
                precision=self._spec.precision,
                compiled=self._compiled,
                number=number,
                cpus=[cpu for core in cores for cpu in core.cpus],
                threads=max(1, min(len(cores), self._spec.threads // size)),
                node=nodes.pop() if self._numa and len(nodes) == 1 else None,
                parent=os.getpid(),
                line=theirs.fileno(),
                peers=[peer.fileno() for peer in peers],
                memory=memory,
                bells=bells,
            )
            command = [sys.executable, "-P", "-m", "corestage_diffusers.seat", seat.as_json()]
            inherited = [seat.line, *seat.peers, memory, *bells]
            self._ranks.append(_Rank(subprocess.Popen(command, pass_fds=inherited), ours))
            theirs.close()
        for descriptor in (memory, *bells):
            os.close(descriptor)
        self._owed = [READY] * size


def _stop(ranks: list[_Rank]) -> None:
    while ranks:
        rank = ranks.pop()
        rank.process.kill()
        rank.process.wait()
        rank.line.close()
