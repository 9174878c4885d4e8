"""Real rank processes: their cores, and what follows when one dies or freezes."""

import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from PIL import Image

from corestage_diffusers.stage import DiffusionStage
from corestage_stages import CorestageError, Media, Progress, Request, StageSpec, Text, run_stage
from tests.support.hardware import TWO_CORES, only_if
from tests.support.render_cases import PROMPT, png
from tests.support.stepping import steps_of

TIMEOUT = 0.5  # seconds; loading takes many times as long, and says nothing meanwhile
SMALL = Request(seed=1, options={"width": "32", "height": "32"})
ENDLESS = Request(options={"width": "256", "height": "256", "num_inference_steps": "1000"})


def load(checkpoint, ranks=1, step_timeout=TIMEOUT):
    model, settings = str(checkpoint("klein")[0]), {"tp_size": str(ranks)}
    spec = StageSpec(model=model, precision="float32", settings=settings, step_timeout=step_timeout)
    return closing(DiffusionStage(spec))


def processes():
    """In the order of their ranks."""
    children = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
    ranks = [child for child in children if "corestage_diffusers.worker" in child.cmdline()]
    return sorted(ranks, key=lambda rank: rank.cmdline()[-1])


def picture(stage):
    return list(run_stage(stage, [Text(PROMPT)], SMALL))[-1]


def endless(stage):
    """A render that has begun, and would take minutes."""
    outputs = run_stage(stage, [Text(PROMPT)], ENDLESS)
    next(item for item in outputs if isinstance(item, Progress) and item.done)
    return outputs


@pytest.mark.slow  # each rank that it starts imports torch
def test_a_frozen_rank_fails_its_request_by_name_and_the_next_is_served(checkpoint):
    with load(checkpoint) as stage:
        before, outputs = picture(stage), endless(stage)
        (rank,) = processes()
        rank.suspend()
        with pytest.raises(CorestageError, match=r"rank 0 .* step_timeout \(0.5 s\) while render"):
            list(outputs)
        assert not rank.is_running()

        steps = steps_of(stage, [Text(PROMPT)], SMALL)
        next(_ for _ in steps if processes())
        processes()[0].suspend()
        with pytest.raises(CorestageError, match=r"rank 0 .* while loading"):
            list(steps)

        assert picture(stage) == before


@pytest.mark.slow
def test_a_rank_may_freeze_as_its_render_is_cancelled_or_before_it_is_sent_a_photo(checkpoint):
    with load(checkpoint) as stage:
        before, outputs = picture(stage), endless(stage)
        (rank,) = processes()
        rank.suspend()
        outputs.close()
        assert picture(stage) == before
        assert not rank.is_running()

        processes()[0].suspend()
        photo = Media(png(Image.new("RGB", (1024, 1024))))  # too large for the socket's buffer
        with pytest.raises(CorestageError, match="rank 0 was stopped"):
            list(run_stage(stage, [Text(PROMPT), photo], SMALL))


@pytest.mark.slow
@only_if(TWO_CORES)
def test_ranks_have_cores_of_their_own_stop_together_and_die_together(checkpoint):
    with load(checkpoint, ranks=2, step_timeout=120) as stage:
        first, second = ranks = processes()
        assert not set(first.cpu_affinity()) & set(second.cpu_affinity())
        before, names = picture(stage), set(Path("/dev/shm").iterdir())
        endless(stage).close()
        assert picture(stage) == before
        assert processes() == ranks

        outputs = endless(stage)
        second.send_signal(signal.SIGKILL)
        with pytest.raises(CorestageError, match=r"rank 1 died \(killed\)"):
            list(outputs)
        assert not any(rank.is_running() for rank in ranks)
        assert set(Path("/dev/shm").iterdir()) <= names
        assert picture(stage) == before


@pytest.mark.slow
@only_if(TWO_CORES)
def test_whichever_rank_freezes_is_the_one_named(checkpoint):
    with load(checkpoint, ranks=2) as stage:
        for number in (1, 0):
            outputs, ranks = endless(stage), processes()
            ranks[number].suspend()
            with pytest.raises(CorestageError, match=f"^rank {number} was stopped"):
                list(outputs)
            assert not any(rank.is_running() for rank in ranks)
