"""Pages, prefixes and preemption, with a small random decoder."""

import random

import numpy as np
import pytest

from corestage_runtime.decoding import scheduler as scheduling
from corestage_runtime.decoding.decoder import Decoder
from corestage_runtime.decoding.scheduler import Scheduler
from corestage_stages import InvalidRequest, Overloaded, Priority, StageSpec, State
from tests.support.decoders import SIZES, TOKENS, load, logits, save

LONGROPE = {"type": "longrope", "short_factor": [1] * 8, "long_factor": [3] * 8}
CONFIG = SIZES | {"model_type": "phi3", "rms_norm_eps": 1e-5, "rope_scaling": LONGROPE}
CONFIG |= {"original_max_position_embeddings": 450}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    save(folder := tmp_path_factory.mktemp("decoder"), CONFIG)
    return load(folder)


@pytest.fixture
def read(monkeypatch):
    """The rows of each feed of each pass."""
    passes, step = [], Decoder.step

    def watched(decoder, feeds):
        passes.append([len(feed.rows) for feed in feeds])
        return step(decoder, feeds)

    monkeypatch.setattr(Decoder, "step", watched)
    return passes


def scheduler_of(model, pages=None):
    settings = {"kv_bytes": str(pages * model.decoder.layout.page_bytes)} if pages else {}
    spec = StageSpec(model="", settings=settings)
    return Scheduler(spec, model.decoder, model.head, model.embed, model.context)


class Job:
    """Follows a given text, and keeps the logits after each token of its reply."""

    def __init__(self, scheduler, tokens, prompt, priority=Priority.NORMAL):
        self.tokens, self.prompt, self.logits = tokens, prompt, []
        self.opened = scheduler.open(inputs := tokens[:prompt], inputs, priority)
        self.sequence, self.done = self.opened.__enter__(), False

    def take(self, answer):
        if not isinstance(answer, State):
            self.logits.append(answer[1])
            if len(self.sequence.inputs) == len(self.tokens):
                self.close()
            else:
                self.sequence.inputs.append(self.tokens[len(self.sequence.inputs)])

    def close(self):
        self.opened.__exit__(None, None, None)
        self.done = True

    def check(self, model):
        expected = logits(model, self.tokens)[self.prompt - 1 :]
        np.testing.assert_array_equal(self.logits, expected[: len(self.logits)])


def step(scheduler, jobs):
    jobs = [job for job in jobs if not job.done]
    answers = scheduler.advance([job.sequence for job in jobs])
    for job, answer in zip(jobs, answers, strict=True):
        job.take(answer)
    return answers


def finish(scheduler, *jobs):
    """The jobs in the order in which they ended."""
    ended = []
    while len(ended) < len(jobs):
        assert any(answer is not State.BLOCKED for answer in step(scheduler, jobs))
        ended += [job for job in jobs if job.done and job not in ended]
    return ended


@pytest.mark.parametrize("shared", [0, 5, 64, 100, 128, 150])
def test_a_known_prefix_is_not_read_again(model, read, shared):
    scheduler = scheduler_of(model)
    finish(scheduler, Job(scheduler, TOKENS[:150], 120))
    read.clear()
    finish(scheduler, job := Job(scheduler, TOKENS[:shared] + TOKENS[300:320], shared + 20))
    assert read == [[20]]
    job.check(model)


def test_running_sequences_share_the_pages_of_their_prefix(model, read):
    scheduler = scheduler_of(model, pages=6)
    step(scheduler, jobs := [Job(scheduler, TOKENS[:150], 130)])
    jobs += [Job(scheduler, TOKENS[:128] + TOKENS[n : n + 20], 130) for n in (200, 300, 400)]
    read.clear()
    assert State.BLOCKED not in [a for a in step(scheduler, jobs) if isinstance(a, State)]
    assert read == [[1, 2, 2, 2]]


def test_the_last_to_come_gives_up_its_pages_and_loses_nothing(model, read):
    scheduler = scheduler_of(model, pages=4)
    jobs = [Job(scheduler, TOKENS[n : n + 200], 10) for n in (0, 100, 200)]
    assert finish(scheduler, *jobs) == jobs
    assert read[1] == [1, 1, 1]
    for job in jobs:
        job.check(model)


def test_a_large_request_is_not_overtaken_by_small_ones(model):
    scheduler = scheduler_of(model, pages=4)
    first, large = Job(scheduler, TOKENS[:20], 10), Job(scheduler, TOKENS[100:350], 245)
    small = [Job(scheduler, TOKENS[n : n + 3], 2) for n in (400, 410)]
    assert finish(scheduler, first, large, *small) == [first, large, *small]


def test_small_requests_go_on_while_a_large_one_waits_for_a_stalled_client(model):
    scheduler = scheduler_of(model, pages=4)
    step(scheduler, [stalled := Job(scheduler, TOKENS[:20], 10)])
    large, small = Job(scheduler, TOKENS[100:350], 245), Job(scheduler, TOKENS[400:403], 2)
    step(scheduler, [large, small])
    assert (len(large.logits), len(small.logits)) == (0, 1)
    assert finish(scheduler, stalled, large, small)[-1] is large


def test_one_that_must_wait_for_pages_that_it_just_freed_has_the_host_retry_the_others(model):
    scheduler = scheduler_of(model, pages=2)
    first, second = Job(scheduler, TOKENS[:20], 10), Job(scheduler, TOKENS[50:70], 10)
    step(scheduler, [first, second])
    waiting = Job(scheduler, TOKENS[100:200], 90)
    assert step(scheduler, [waiting]) == [State.BLOCKED]
    first.close()
    following = Job(scheduler, TOKENS[300:400], 90)
    assert [step(scheduler, [following]) for _ in range(2)] == [[State.RUNNING], [State.BLOCKED]]


def test_a_higher_priority_takes_pages_at_once(model):
    scheduler = scheduler_of(model, pages=2)
    step(scheduler, [normal := Job(scheduler, TOKENS[:120], 100)])
    live = Job(scheduler, TOKENS[200:300], 90, Priority.LIVE)
    finish(scheduler, live)  # the host steps nothing else meanwhile
    finish(scheduler, normal)
    normal.check(model)


def test_a_long_prompt_neither_starves_nor_holds_up_short_ones(model, read):
    scheduler = scheduler_of(model)
    jobs = [long := Job(scheduler, TOKENS[:400], 400)]
    for n in range(400 // 32):
        jobs += [Job(scheduler, TOKENS[n + i : n + i + 25], 20) for i in (100, 200, 300)]
        step(scheduler, jobs)
        assert jobs[1].logits
    assert long.done


def test_keys_are_made_again_when_a_sequence_outgrows_its_short_rotary_factors(model):
    scheduler = scheduler_of(model)
    finish(scheduler, job := Job(scheduler, TOKENS[:452], 449))
    expected = [logits(model, TOKENS[:n])[-1] for n in range(449, 453)]
    np.testing.assert_array_equal(job.logits, expected)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_arrivals_and_leavers_is_right_and_returns_every_page(model, seed):
    rng, scheduler, jobs = random.Random(seed), scheduler_of(model, pages=7), []
    for _ in range(400):
        if rng.random() < 0.15:
            shared, start = rng.choice([0, 30, 64, 130, 200]), rng.choice([300, 400])
            tokens = TOKENS[:shared] + TOKENS[start:][: rng.randint(2, 120)]
            prompt = rng.randint(max(1, len(tokens) - 80), len(tokens))
            jobs.append(Job(scheduler, tokens, prompt, rng.choice(list(Priority))))
        if (live := [job for job in jobs if not job.done]) and rng.random() < 0.05:
            rng.choice(live).close()
        step(scheduler, [job for job in live if rng.random() < 0.8])
    finish(scheduler, *[job for job in jobs if not job.done])
    for job in (job for job in jobs if job.logits):
        job.check(model)
    finish(scheduler, Job(scheduler, TOKENS[100:547], 446))


def test_a_refusal_is_stated_in_tokens(model):
    with pytest.raises(Overloaded, match="has 128 tokens, but the stage has room for 128 with"):
        Job(scheduler_of(model, pages=2), TOKENS, 128)
    with pytest.raises(InvalidRequest, match="whole number of bytes"):
        Scheduler(StageSpec(model="", settings={"kv_bytes": "1GB"}), model.decoder, None, None, 9)


def test_the_default_budget_follows_the_model_and_the_machine(model, monkeypatch):
    assert scheduler_of(model).positions == 32 * model.context
    monkeypatch.setattr(scheduling, "available_bytes", lambda: 40 * model.decoder.layout.page_bytes)
    assert scheduler_of(model).positions == 640
