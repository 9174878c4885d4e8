"""The planned chunk sizes, on simulated machines. Times are in frames of 80 ms."""

from itertools import accumulate, product

import numpy as np
import pytest

from corestage_qwen3_tts.chunks import Chunks
from corestage_stages import Request

SENTENCE = 40  # frames, in the benchmark
# Beside a frame in the decoders: a frame in the vocoder, a call of it, and reading a prompt.
MACHINES = list(product([0.1, 0.2, 0.35], [0.1, 0.3, 0.55], [0.5, 1, 1.7]))


def planned(utterances):
    """Each chunk's size, and whether it starts an utterance."""
    chunks = Chunks(Request())
    for frames in utterances:
        left = frames
        while left:
            size = min(chunks.next_size(), left)
            yield size, left == frames
            left -= size
            chunks.sent(size, last=not left)


def arrivals(chunks, machine, shared):
    """When each chunk's audio is ready. Stages that share cores halve each other's speed."""
    frame, call, prompt = machine
    to_say = [size + prompt * starts for size, starts in chunks]
    to_vocode, now, ready = [], 0.0, []
    while len(ready) < len(chunks):
        busy = [queue for queue in (to_say, to_vocode) if queue]
        work = min(queue[0] for queue in busy)
        now += work * (len(busy) if shared else 1)
        for queue in busy:
            queue[0] -= work
        if to_vocode and not to_vocode[0]:
            del to_vocode[0]
            ready.append(now)
        if to_say and not to_say[0]:
            to_vocode.append(call + frame * chunks[-len(to_say)][0])
            del to_say[0]
    return np.array(ready)


def stall(plan, utterances, machine, shared):
    """On a machine scaled to a real-time factor of 0.8 for the benchmark's sentence."""
    scale = 0.8 * SENTENCE / arrivals(list(plan([SENTENCE])), machine, shared)[-1]
    chunks = list(plan(utterances))
    ready = scale * arrivals(chunks, machine, shared)
    heard = [0, *accumulate(size for size, _ in chunks)][:-1]
    held_back = 0.05  # by the limiter
    return (ready - ready[0] - heard + held_back)[1:].max()


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("utterances", [[SENTENCE], [1000], [12, 200], [15, 9, 30, 8, 8, 70]])
def test_nothing_stalls_at_a_real_time_factor_of_0_8(utterances, shared):
    assert max(stall(planned, utterances, machine, shared) for machine in MACHINES) <= 0


def test_a_first_chunk_of_one_frame_would_stall():
    def eager(utterances):
        return [(size, i == 0) for i, size in enumerate([1, 1, 2, 2, 3, 4, 5, 6, 8, 8])]

    assert stall(eager, [SENTENCE], (0.2, 0.55, 1), shared=True) > 0


def test_chunks_grow_to_the_most_that_the_vocoder_takes_at_once():
    assert [size for size, _ in planned([75])] == [3, 3, 3, 4, 5, 6, 7, 9, 11, 12, 12]
