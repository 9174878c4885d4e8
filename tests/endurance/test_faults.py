import os
import time

import pytest

from tests.faults.subject import subject_in
from tests.faults.trial import Trial
from tests.support.disks import needs_mounts

pytestmark = [pytest.mark.timeout(3600), pytest.mark.filterwarnings("ignore::UserWarning")]


@needs_mounts
def test_a_thousand_faults_leave_no_hang_no_short_result_and_nothing_held(tmp_path):
    seed, began = int(os.environ.get("CORESTAGE_FAULT_SEED", 2)), time.monotonic()
    with subject_in(tmp_path) as subject:
        (trial := Trial(subject, seed)).calibrate()
        while trial.faults.total() < 1000:
            trial.play_round()
    print(f"seed {seed}: {trial.rounds} rounds in {time.monotonic() - began:.0f} s")
    print(dict(trial.faults), dict(trial.endings))
    assert trial.endings.keys() >= {
        "whole",
        "hung up",
        "told of a lost stage",
        "refused with a cause",
    }
