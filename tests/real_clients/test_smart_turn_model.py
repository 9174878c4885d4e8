"""The real Smart Turn, from its maker's copy in Pipecat."""

import numpy as np
import pytest
import soxr

from corestage.bench.conversation import recorded
from corestage.deployment import turn_model
from tests.support.speech import RATE, silence

FINISHED = ("Can you tell me where my order is?", "Switch off the kitchen light, please.")
UNFINISHED = ("I want a pizza and, um,", "So what I wanted to ask is,")


def test_it_judges_as_it_does_in_pipecat(starter, client_program, tmp_path):
    said = [recorded(starter.client, text) for text in (*FINISHED, *UNFINISHED)]
    clips = [np.append(soxr.resample(a.samples, a.sample_rate, RATE), silence(0.2)) for a in said]
    np.savez(tmp_path / "clips.npz", *clips)
    theirs = client_program("smart_turn_odds", starter, tmp_path / "clips.npz")
    ours = list(map(turn_model.load(theirs["folder"]), clips))
    assert ours == pytest.approx(theirs["odds"], abs=0.02)
    assert [odds > 0.5 for odds in ours] == [True, True, False, False]
