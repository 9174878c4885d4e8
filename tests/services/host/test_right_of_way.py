import subprocess
import sys
import time

from corestage.host.right_of_way import RightOfWay, Urgency

CLAIMANT = """
import sys
from corestage.host.right_of_way import RightOfWay, Urgency
RightOfWay(sys.argv[1]).claim(Urgency.NORMAL)
print(flush=True)
sys.stdin.read()
"""


def test_a_stage_gives_way_to_a_more_urgent_one_until_that_dies(tmp_path):
    def waits(urgency):
        way = RightOfWay(str(tmp_path / "claims"))
        way.claim(Urgency.BACKGROUND)
        time.sleep(0.2)
        way.stepped()
        return way.gave_way(urgency)

    command = [sys.executable, "-c", CLAIMANT, tmp_path / "claims"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert [waits(urgency) for urgency in Urgency] == [True, False, False, False]
        other.kill()
    assert not waits(Urgency.BACKGROUND)


def test_after_an_urgent_step_a_stage_leaves_the_cores_to_the_next_one(tmp_path):
    def waits(before, now):
        way = RightOfWay(str(tmp_path / "claims"))
        way.claim(before)
        time.sleep(0.1)
        way.stepped()
        return way.gave_way(now)

    assert waits(Urgency.URGENT, Urgency.NORMAL)
    assert waits(Urgency.FIRST_SOUND, Urgency.URGENT)
    assert not waits(Urgency.NORMAL, Urgency.NORMAL)
