"""What is done to the server, and a model of what each deed may spoil."""

import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
import pytest

from corestage_stages import DeadlineExceeded, InvalidRequest, Unavailable
from tests.faults.cases import EXTRA, HANG
from tests.faults.subject import STAGES, config_text
from tests.support.disks import fill
from tests.support.servers import wait_for

EXTRA_STAGES = (EXTRA, f"{EXTRA}-vocoder")


@dataclass
class Model:
    """What must be true of the server. The first two last, and the rest are of one round."""

    editions: Counter = field(default_factory=Counter)
    loaded: bool = False
    """The extra model."""
    pids: dict = field(default_factory=dict)
    """As the round began."""
    lost: set = field(default_factory=set)
    """Stages whose process was killed, or frozen for good. Their requests may fail."""
    replaced: set = field(default_factory=set)
    """Stages that must have a new process, which no request may notice."""
    extra_absent: bool = False
    disk_filled: bool = False

    def begin_round(self, pids):
        self.pids, self.lost, self.replaced = pids, set(), set()
        self.extra_absent, self.disk_filled = not self.loaded, False

    def explains(self, kind, error):
        """Whether something was done for which this request may end with these words."""
        if any(f"stage {name!r}" in error for name in self.lost.intersection(kind.stages)):
            return True
        if self.disk_filled and kind.stores and error.endswith("No space left on device"):
            return True
        return self.extra_absent and EXTRA in kind.stages and f"{EXTRA!r} not found" in error


def _process_of(subject, model, name):
    """Raises `NoSuchProcess` once it has ended, even if another has taken its id."""
    children = psutil.Process(subject.server.process.pid).children()
    for child in children:
        if child.pid == model.pids[name]:
            return child
    raise psutil.NoSuchProcess(model.pids[name])


def kill(subject, model, rng):
    process = _process_of(subject, model, name := rng.choice(sorted(model.pids)))
    model.lost.add(name)
    process.kill()


def freeze(subject, model, rng):
    """Until the server gives the stage up."""
    process = _process_of(subject, model, name := rng.choice(sorted(model.pids)))
    model.lost.add(name)
    process.suspend()
    wait_for(lambda: not process.is_running(), HANG)


def freeze_briefly(subject, model, rng):
    """A stage or the server itself, which must spoil nothing."""
    if name := rng.choice(["", *sorted(model.pids)]):
        process = _process_of(subject, model, name)
    else:
        process = psutil.Process(subject.server.process.pid)
    process.suspend()
    time.sleep(rng.uniform(0.02, 0.3))
    with suppress(psutil.NoSuchProcess):
        if name not in model.lost:
            process.resume()


def fill_the_disk(subject, model, rng):
    model.disk_filled = True
    filler = fill(subject.disk)
    time.sleep(rng.uniform(0.1, 0.6))
    filler.unlink(missing_ok=True)


def _edit_config(subject, model, rng):
    model.editions[name := rng.choice(sorted(STAGES))] += 1
    model.replaced.add(name)
    subject.server.config.write_text(config_text(subject.folder, model.editions))
    return name


def reload(subject, model, rng):
    name = _edit_config(subject, model, rng)
    changes = subject.server.client.reload(timeout=HANG)
    assert changes.started == changes.stopped == (name,)


def reload_by_signal(subject, model, rng):
    reloads = subject.log.count("reloaded")
    _edit_config(subject, model, rng)
    subject.server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: subject.log.count("reloaded") > reloads, HANG)


def reload_a_bad_file(subject, model, rng):
    good = config_text(subject.folder, model.editions)
    bad = [
        good + "\n[[",
        good.replace("step_timeout", "step_timeuot"),
        good.replace('"asr"', '"ar"'),
    ]
    subject.server.config.write_text(rng.choice(bad))
    with pytest.raises(InvalidRequest) as refusal:
        subject.server.client.reload(timeout=HANG)
    assert str(subject.server.config.parent) not in str(refusal.value)


def load_or_unload(subject, model, rng):
    client, model.extra_absent = subject.server.client, True
    model.replaced.update(EXTRA_STAGES)
    if model.loaded:
        assert sorted(client.unload(EXTRA, timeout=HANG).stopped) == list(EXTRA_STAGES)
    else:
        if rng.random() < 0.3:  # the first caller leaves before it is done
            with suppress(DeadlineExceeded):
                client.load(EXTRA, timeout=rng.uniform(0.01, 0.3))
        client.load(EXTRA, timeout=HANG)
    model.loaded = not model.loaded


def load_in_vain(subject, model, rng):
    with pytest.raises(Unavailable, match="the weights are cursed"):
        subject.server.client.load("toy-unloadable", timeout=HANG)


BLOWS = (*[kill] * 3, freeze, *[freeze_briefly] * 3, *[fill_the_disk] * 2)
"""These fall at any time."""
CHANGES = (
    reload,
    reload_by_signal,
    reload_a_bad_file,
    load_or_unload,
    load_or_unload,
    load_in_vain,
)
"""These come one after another, as from one operator."""
