import pytest
from hypothesis import given
from hypothesis import strategies as st

from corestage.server.placement import Demand, plan, plan_alone
from corestage_runtime.machine.cpu_list import format_cpus, parse_cpus
from corestage_runtime.machine.topology import Core, Topology, read_topology
from corestage_stages import InvalidRequest

SPEECH = {"asr": Demand(2), "ar": Demand(1), "vocoder": Demand(2)}


@pytest.fixture
def machine(tmp_path):
    """Reads a /sys and /proc laid out as Linux does: all first siblings, then all second ones."""

    def make(sockets=1, cores=8, smt=1, allowed=None, files=None):
        total, files = sockets * cores, dict(files or {})
        for cpu in range(total * smt):
            siblings = format_cpus(range(cpu % total, total * smt, total))
            files[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = siblings
        for node in range(sockets):
            cpus = (cpu for cpu in range(total * smt) if cpu % total // cores == node)
            files[f"sys/devices/system/node/node{node}/cpulist"] = format_cpus(cpus)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content + "\n")
        return read_topology(tmp_path, allowed or range(total * smt))

    return make


def summary(placements):
    return {
        name: (format_cpus(place.cpus), place.threads, place.memory_node, place.shared)
        for name, place in placements.items()
    }


def test_a_stage_of_no_weight_takes_no_cores_and_runs_on_them_all(machine):
    placed = summary(plan(machine(), {"asr": Demand(2), "speakers": Demand(0)}))
    assert placed["asr"] == placed["speakers"] == ("0-7", 8, None, True)


def test_a_lone_stage_under_a_quota_keeps_every_node():
    cores = tuple(Core(cpu // 4, (cpu,)) for cpu in range(8))
    place = plan_alone(Topology(cores, quota=2, nodes=2), "ar", Demand())
    assert summary({"ar": place}) == {"ar": ("0-7", 2, None, False)}


def test_one_core_is_shared_by_all(machine):
    assert summary(plan(machine(cores=1), SPEECH)) == dict.fromkeys(SPEECH, ("0", 1, None, True))


def test_too_few_cores_are_shared(machine):
    assert summary(plan(machine(cores=4), SPEECH)) == dict.fromkeys(SPEECH, ("0-3", 4, None, True))


def test_smt_siblings_stay_together_and_count_as_one_core(machine):
    assert summary(plan(machine(cores=10, smt=2), SPEECH)) == {
        "asr": ("0-3,10-13", 4, None, False),
        "vocoder": ("4-7,14-17", 4, None, False),
        "ar": ("8-9,18-19", 2, None, False),
    }


def test_on_two_sockets_each_stage_stays_on_one_node_with_its_memory(machine):
    assert summary(plan(machine(sockets=2, cores=12), SPEECH)) == {
        "asr": ("0-7", 8, 0, False),
        "ar": ("8-11", 4, 0, False),
        "vocoder": ("12-23", 12, 1, False),
    }


def test_an_affinity_mask_bounds_the_plan(machine):
    topology = machine(sockets=2, cores=4, allowed=[5])
    assert summary(plan(topology, SPEECH)) == dict.fromkeys(SPEECH, ("5", 1, 1, True))


V1 = "sys/fs/cgroup/cpu"
QUOTAS = {
    "v2 in a container": {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "150000 100000"},
    "v2 on an ancestor": {
        "proc/self/cgroup": "0::/pod/box",
        "sys/fs/cgroup/pod/cpu.max": "150000 100000",
        "sys/fs/cgroup/pod/box/cpu.max": "max 100000",
    },
    "v1 on the host": {
        "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/box\n0::/",
        f"{V1}/cpu.cfs_quota_us": "-1",
        f"{V1}/cpu.cfs_period_us": "100000",
        f"{V1}/box/cpu.cfs_quota_us": "75000",
        f"{V1}/box/cpu.cfs_period_us": "50000",
    },
    "v1 in a container": {
        "proc/self/cgroup": "4:cpu,cpuacct:/docker/abc",
        f"{V1}/cpu.cfs_quota_us": "150000",
        f"{V1}/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("files", QUOTAS.values(), ids=QUOTAS)
def test_threads_fit_a_quota(machine, files):
    topology = machine(files=files)
    assert topology.quota == 1.5
    assert summary(plan(topology, SPEECH)) == dict.fromkeys(SPEECH, ("0-7", 1, None, True))


def test_a_large_quota_is_divided_between_the_stages(machine):
    files = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1000000 100000"}
    placements = plan(machine(cores=40, files=files), SPEECH)
    assert {name: p.threads for name, p in placements.items()} == {"asr": 4, "ar": 2, "vocoder": 4}


def test_explicit_cpus_are_kept_and_others_avoid_their_cores(machine):
    demands = SPEECH | {"ar": Demand(cpus=parse_cpus("0-11"))}
    assert summary(plan(machine(cores=16, smt=2), demands)) == {
        "ar": ("0-11", 12, None, False),
        "asr": ("12-13,28-29", 2, None, False),
        "vocoder": ("14-15,30-31", 2, None, False),
    }


def test_cpus_across_nodes_leave_memory_unbound(machine):
    assert plan(machine(sockets=2), {"ar": Demand(cpus=(7, 8))})["ar"].memory_node is None


def test_a_cpu_that_is_not_ours_is_a_clear_error(machine):
    with pytest.raises(InvalidRequest, match=r"'ar' asks for CPU 99, but .* only 0-7"):
        plan(machine(), {"ar": Demand(cpus=(1, 99))})


def test_a_background_stage_gets_every_core_and_takes_none_away(machine):
    topology = machine()
    placements = plan(topology, SPEECH | {"paint": Demand(background=True)})
    paint = placements.pop("paint")
    assert (paint.cpus, paint.threads, paint.background) == (tuple(range(8)), 8, True)
    assert placements == plan(topology, SPEECH)


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.lists(st.floats(0.1, 10), min_size=1, max_size=6),
    st.none() | st.floats(0.1, 64),
)
def test_any_plan_is_usable(node_sizes, weights, quota):
    nodes = [node for node, size in enumerate(node_sizes) for _ in range(size)]
    cores = tuple(Core(node, (cpu,)) for cpu, node in enumerate(nodes))
    demands = {str(i): Demand(weight) for i, weight in enumerate(weights)}
    placements = plan(Topology(cores, quota, len(node_sizes)), demands).values()
    for place in placements:
        assert 1 <= place.threads <= min(len(place.cpus), max(1, quota or len(cores)))
        assert len({nodes[cpu] for cpu in place.cpus}) == 1
        overlaps = [other for other in placements if set(other.cpus) & set(place.cpus)]
        assert place.shared == (len(overlaps) > 1)
    if quota is None and sum(size // 2 for size in node_sizes) >= len(weights):
        assert not any(place.shared for place in placements)


@pytest.mark.parametrize("text", ["", "3-1", "a", "1,,2", "-1", "0-999999999"])
def test_bad_cpu_lists_are_refused(text):
    with pytest.raises(ValueError, match="not a list of CPUs"):
        parse_cpus(text)
