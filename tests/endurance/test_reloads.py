import time
import tomllib
from itertools import cycle, islice
from statistics import median

import psutil
import pytest
import tomli_w

from corestage import StageChanges
from tests.support.servers import wait_for

pytestmark = [pytest.mark.timeout(3600), pytest.mark.filterwarnings("ignore::UserWarning")]


def test_fifty_reloads_that_each_replace_a_stage_fail_no_request(load):
    server, seconds, overlaps = load.server, [], 0
    config = tomllib.loads(server.config.read_text())
    with load.applied(callers=3, pause=0.1):
        for number, name in enumerate(islice(cycle(config["stages"]), 50)):
            whole = load.endings["whole"]
            wait_for(lambda whole=whole: load.endings["whole"] >= whole + 2, seconds=120)
            config["stages"][name]["step_timeout"] = 200 + number
            server.config.write_text(tomli_w.dumps(config))
            began = time.monotonic()
            assert server.client.reload() == StageChanges(started=(name,), stopped=(name,))
            seconds.append(time.monotonic() - began)
            overlaps += any(stage.state == "draining" for stage in server.client.status())
    print(dict(load.endings), f"{overlaps} reloads left requests to finish on the old stage")
    print(f"a reload took {median(seconds):.1f} s, and at most {max(seconds):.1f} s")
    assert load.endings.keys() == {"whole", "left"}
    assert overlaps
    children = psutil.Process(server.process.pid).children
    wait_for(lambda: len(children()) == len(server.client.status()) == len(config["stages"]))
