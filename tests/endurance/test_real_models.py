import os
import signal
import time
from itertools import product

import pytest

from tests.support.servers import wait_for

pytestmark = [pytest.mark.timeout(3600), pytest.mark.filterwarnings("ignore::UserWarning")]


def test_each_stage_gives_the_same_results_after_a_kill_and_after_a_freeze(load):
    server, outages = load.server, {signal.SIGKILL: [], signal.SIGSTOP: []}
    with load.applied(callers=3, pause=0.3):
        for fault, name in product(outages, server.stages()):
            whole = load.endings["whole"]
            wait_for(lambda whole=whole: load.endings["whole"] >= whole + 2, seconds=120)
            pid, began = server.stages()[name]["pid"], time.monotonic()
            os.kill(pid, fault)

            def replaced(name=name, pid=pid):
                time.sleep(0.2)
                return server.stages()[name]["pid"] not in (pid, None) and server.ready()

            wait_for(replaced, seconds=180)
            outages[fault].append(time.monotonic() - began)
    print(dict(load.endings), {fault.name: (min(s), max(s)) for fault, s in outages.items()})
    assert load.endings.keys() == {"whole", "left", "clear error"}
    assert {stage["restarts"] for stage in server.stages().values()} == {2}
