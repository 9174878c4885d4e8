import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice

import psutil
import pytest

from tests.support.servers import serve, with_constants
from tests.support.toy_downloads import download

pytestmark = pytest.mark.timeout(3600)

# A model's two processes take about 110 MB beside its weights.
MEGABYTES, BUDGET, LOADS = 300, 1_400_000_000, 200


def resident(processes):
    sizes = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sizes[process.pid] = process.memory_info().rss
    return sizes


def test_ten_models_cycle_through_a_budget_that_holds_three(tmp_path, capfd):
    models = [download(tmp_path / "hub", f"m{number}", MEGABYTES) for number in range(10)]
    config = f"[server]\nload_on_demand = true\nmemory_bytes = {BUDGET}"
    env = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    with serve(config, env=env, program=with_constants({})) as server:
        orchestrator, peak, most, pids, levels = psutil.Process(server.process.pid), 0, 0, set(), []

        def speak(model):
            return [o.stage for o in server.client.run(["two words"], model=model)]

        for loads in (20, LOADS - 20):
            asked = list(islice(cycle(models), loads))
            with ThreadPoolExecutor(2) as callers:
                replies = [callers.submit(speak, model) for model in asked]
                while not all(reply.done() for reply in replies):
                    sizes = resident(orchestrator.children())
                    holding = [pid for pid, size in sizes.items() if size > MEGABYTES * 10**6 / 2]
                    peak, most = max(peak, sum(sizes.values())), max(most, len(holding))
                    pids.update(holding)
                    time.sleep(0.02)
            assert [reply.result() for reply in replies] == [
                [f"{m[4:]}-vocoder"] * 2 for m in asked
            ]
            levels.append((orchestrator.memory_info().rss, orchestrator.num_fds()))
    troubles = re.findall(r"stage '.*': .*|Traceback", capfd.readouterr().err)
    print(f"{len(pids) // 2} loads; at most {most // 2} models and {peak / 1e6:.0f} MB at once")
    print("the orchestrator's bytes and descriptors, after 20 loads and at the end:", levels)
    assert (len(pids), most) == (2 * LOADS, 2 * 3)
    assert peak <= BUDGET
    assert not troubles
    for before, after in zip(*levels, strict=True):
        assert after <= 1.15 * before
