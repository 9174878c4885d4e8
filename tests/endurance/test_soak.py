import time

import psutil
import pytest

pytestmark = [pytest.mark.timeout(3600), pytest.mark.filterwarnings("ignore::UserWarning")]

WARM_UP, SOAK = 300, 1800  # seconds


def level(server):
    """Of every process, once the requests have ended: private memory, threads and descriptors."""
    time.sleep(3)
    family = [parent := psutil.Process(server.process.pid), *parent.children(recursive=True)]
    sizes = [(info := process.memory_info()).rss - info.shared for process in family]
    print([round(size / 1e6) for size in sizes], "MB")
    return sum(sizes), sum(p.num_threads() for p in family), sum(p.num_fds() for p in family)


def test_memory_threads_and_descriptors_level_off(load):
    levels = []
    for seconds in (WARM_UP, *[SOAK // 3] * 3):
        with load.applied(callers=3, pause=3):
            time.sleep(seconds)
        levels.append(level(load.server))
    print(dict(load.endings), levels)
    assert load.endings.keys() == {"whole", "left"}
    assert load.endings.total() >= 500
    for before, after, allowed in zip(levels[0], levels[-1], (1.05, 1.1, 1.1), strict=True):
        assert after <= allowed * before
