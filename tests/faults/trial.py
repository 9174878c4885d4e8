"""Rounds of random requests and faults, after each of which the server must be at rest.

The seed fixes what is done and when, but not how the processes interleave.
"""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import httpx2
import psutil

from tests.faults import faults, grpc_requests, http_requests, socket_requests
from tests.faults.cases import EXTRA, HANG, Case, CutOff, Kind, Refused
from tests.faults.link import HangUp, Link
from tests.faults.subject import STAGES
from tests.support.servers import wait_for

KINDS = [
    *grpc_requests.KINDS,
    *http_requests.KINDS,
    *socket_requests.REALTIME,
    *socket_requests.PLAYGROUND,
    *socket_requests.WYOMING,
]
_FRESH = ["grpc run_a_pipeline", "http chat", "grpc decode", "grpc run_a_job"]  # every stage
_FRESH += ["grpc speak_with_the_extra_model"]
_CALLS, _HANG_UPS, _BLOWS, _CHANGES = 8, 6, 3, 2  # in a round
_SPREAD = 0.4  # seconds, over which the requests begin
_LOST_LINK = re.compile(r"the call was cut off|no server answers at [\d.:]+: [\w ;,:/]+")
_ALARMING = re.compile(
    r"Traceback|a (request|connection) failed|Exception|never (retrieved|awaited)|was destroyed"
    r"|outcome=(?!ok|cancelled|Unavailable|DeadlineExceeded|NotFound|InvalidRequest)"
)


@dataclass(frozen=True)
class Call:
    kind: Kind
    case: Case
    hang_up: HangUp | None = None


def _dealt(cards, rng):
    """Each comes once before any comes again."""
    while True:
        yield from rng.sample(cards, len(cards))


def _together(works):
    """The outcome of each (delay, work). A thread that hangs must not keep the test from ending."""

    def run(future, delay, work):
        time.sleep(delay)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    futures = [Future() for _ in works]
    for future, work in zip(futures, works, strict=True):
        threading.Thread(target=run, args=(future, *work), daemon=True).start()
    outcomes = []
    for future, (_, work) in zip(futures, works, strict=True):
        try:
            outcomes.append(future.result(HANG))
        except BaseException as error:
            error.add_note(f"{'in' if future.done() else 'a hang in'} {work}")
            raise
    return outcomes


def _until_none(left_over):
    deadline = time.monotonic() + HANG / 3
    while (left := left_over()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not left, f"left over: {dict(left)}"


class Trial:
    def __init__(self, subject, seed):
        self.subject, self.model, self._rng = subject, faults.Model(), random.Random(seed)
        self.faults, self.endings, self.rounds = Counter(), Counter(), 0
        self._kinds, self._hung_up = _dealt(KINDS, self._rng), _dealt(KINDS, self._rng)
        self._blows = _dealt(faults.BLOWS, self._rng)
        self._changes = _dealt(faults.CHANGES, self._rng)
        self._sizes = {}  # the bytes that each kind of request carries each way
        self._at_rest = {}  # a census without the extra model, and one with it
        self._links = []  # of this round's requests
        self._log_read = 0

    def calibrate(self):
        """Serve every kind with no fault, and note what the server then holds."""
        client = self.subject.server.client
        client.load(EXTRA)
        self.model.loaded = True
        self.model.begin_round(self.subject.pids())
        calls = [Call(kind, Case.random(self._rng)) for kind in KINDS]
        for call, link in zip(calls, self._serve(calls), strict=True):
            self._sizes[call.kind] = link.carried
        self._note_rest()
        client.unload(EXTRA)
        self.model.loaded = False
        self._note_rest()

    def play_round(self):
        rng, self.rounds = self._rng, self.rounds + 1
        self.model.begin_round(self.subject.pids())
        calls = [Call(next(self._kinds), Case.random(rng)) for _ in range(_CALLS)]
        calls += [self._doomed(next(self._hung_up)) for _ in range(_HANG_UPS)]
        deeds = [[next(self._blows)] for _ in range(_BLOWS)]
        deeds.append([next(self._changes) for _ in range(_CHANGES)])
        self._links = []
        works = [(rng.uniform(0, _SPREAD), partial(self._make, call)) for call in calls]
        for row in deeds:
            moment = partial(self._has_reached, rng.uniform(-0.1, 0.6), calls)
            works.append((0, partial(self._do, row, moment, random.Random(rng.random()))))
        try:
            outcomes = _together(works)
            for call, (link, error) in zip(calls, outcomes, strict=False):
                self.endings[self._judge(call, link, error)] += 1
                self.faults["hang_up"] += link.broke
            self.faults.update(name for done in outcomes[len(calls) :] for name in done)
            self.check_rest()
        except BaseException as error:
            names = [deed.__name__ for row in deeds for deed in row]
            error.add_note(f"round {self.rounds}: {names}, {self.model}")
            error.add_note(self.subject.log[-2500:])
            raise

    def check_rest(self):
        model, pids = self.model, wait_for(self._recovered, HANG)
        assert pids.keys() == {*STAGES, *faults.EXTRA_STAGES * model.loaded}
        changed = {name for name, pid in pids.items() if pid != model.pids.get(name)}
        assert changed == (model.lost | model.replaced) & pids.keys()
        fresh = [kind for kind in KINDS if kind.name in _FRESH]
        fresh = [kind for kind in fresh if model.loaded or EXTRA not in kind.stages]
        self._serve([Call(kind, Case.random(self._rng)) for kind in fresh])
        _until_none(partial(self.left_over, pids))
        log = self.subject.log
        alarm = _ALARMING.search(log, self._log_read)
        assert not alarm, log[max(0, alarm.start() - 300) :][:4000]
        self._log_read = len(log)

    def left_over(self, pids):
        self._clear_jobs()
        return self.subject.census(pids) - self._at_rest[self.model.loaded]

    def _recovered(self):
        self._clear_jobs()  # an endless one would keep a replaced stage draining
        pids = self.subject.pids() or {}
        lost = (self.model.pids[name] for name in self.model.lost)
        return pids if set(lost).isdisjoint(pids.values()) else None

    def _note_rest(self):
        """Health checks come and go, so this keeps the most of each thing in three looks."""
        self._clear_jobs()
        pids, usual = wait_for(self.subject.pids), Counter()
        in_use = ("tickets", "requests", "buffered bytes", "users of stages", "sessions", "pages")

        def held():
            census = self.subject.census(pids)
            census["server", "processes"] -= len(pids)
            return {key: n for key, n in census.items() if n and key[1] in (*in_use, "processes")}

        _until_none(held)
        for _ in range(3):
            usual |= self.subject.census(pids)
        self._at_rest[self.model.loaded] = usual

    def _clear_jobs(self):
        """Those whose callers have gone are held to the same model as the rest."""
        server, (kind,) = self.subject.server, (k for k in KINDS if k.name == "grpc run_a_job")
        for job in server.client.jobs.list():
            if job.state == "done":
                assert server.client.jobs.fetch(job.id).data == Case(job.prompt, 0).picture
            assert not job.error or self.model.explains(kind, job.error), job
            httpx2.delete(f"{server.url}/v1/videos/{job.id}", verify=False).raise_for_status()

    def _doomed(self, kind):
        """Most of the bytes are sound, so the start and the end get more than their share."""
        rng, direction = self._rng, self._rng.choice(["up", "down"])
        size = self._sizes[kind][direction]
        first, last = rng.choice([(0, size), (0, size), (0, 600), (size - 200, size)])
        after = rng.randint(max(1, first), min(last, size))
        silence = rng.choice([0, rng.uniform(0, 0.2)])
        return Call(kind, Case.random(rng), HangUp(direction, after, silence, rng.random() < 0.5))

    def _serve(self, calls):
        outcomes = _together([(0, partial(self._make, call)) for call in calls])
        for call, (_, error) in zip(calls, outcomes, strict=True):
            assert not error, f"{call.kind.name} failed with no fault: {error!r}"
        return [link for link, _ in outcomes]

    def _make(self, call):
        with Link(self.subject.port_of(call.kind.gateway), call.hang_up) as link:
            self._links.append(link)
            try:
                call.kind.ask(link.address, call.case)
            except (Refused, CutOff) as error:
                return link, error
        return link, None

    def _has_reached(self, share, calls):
        """Faults go by the replies' progress, so they meet requests on a machine of any speed."""
        due = share * sum(self._sizes[call.kind]["down"] for call in calls if not call.hang_up)
        ended = sum(link.closed for link in self._links) == len(calls)
        return ended or sum(link.carried["down"] for link in self._links) >= due

    def _do(self, deeds, moment, rng):
        """The names of those that found their target."""
        wait_for(moment, HANG)
        done = []
        for deed in deeds:
            try:
                deed(self.subject, self.model, rng)
            except psutil.NoSuchProcess:
                continue
            done.append(deed.__name__)
        return done

    def _judge(self, call, link, error):
        kind = call.kind
        if error is None:
            return "whole"
        if link.broke and (isinstance(error, CutOff) or _LOST_LINK.fullmatch(str(error))):
            return "hung up"
        if isinstance(error, CutOff):
            assert kind.cut_short and self.model.lost.intersection(kind.stages), f"{call} was cut"
            return "cut off"
        assert self.model.explains(kind, str(error)), f"{kind.name} failed: {error}"
        assert str(self.subject.folder) not in str(error)
        return "told of a lost stage" if "is unavailable" in str(error) else "refused with a cause"
