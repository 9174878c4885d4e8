import pytest

from corestage_runtime.machine import instructions, topology
from corestage_runtime.machine.child import Pinning
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.machine.topology import Core, Topology, rank_pinnings
from corestage_stages import InvalidRequest


def test_bfloat16_is_used_only_where_the_cpu_has_it(monkeypatch):
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"amx_bf16"})
    assert instructions.chosen_precision("auto") == "bfloat16"
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"avx2"})
    assert instructions.chosen_precision("auto") == "float32"
    with pytest.raises(InvalidRequest, match="no bfloat16 instructions"):
        instructions.chosen_precision("bfloat16")


def test_ranks_keep_to_their_nodes(monkeypatch):
    cores = tuple(Core(cpu // 5, (cpu, cpu + 10)) for cpu in range(10))
    monkeypatch.setattr(topology, "read_topology", lambda: Topology(cores, nodes=2))
    assert [share.memory_node for share in rank_pinnings(4)] == [0, 0, 1, 1]
    assert rank_pinnings(3)[1] == Pinning([3, 4, 5, 13, 14, 15], 3, None)
    assert rank_pinnings(2, most_cores=3) == [Pinning([0, 10], 1, 0), Pinning([1, 11], 1, 0)]
    with pytest.raises(InvalidRequest, match="tp_size is 11, but the stage has 10"):
        rank_pinnings(11)
    monkeypatch.setattr(topology, "read_topology", lambda: Topology(cores[:5]))
    assert rank_pinnings(1)[0].memory_node is None


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job", {"job/memory.max": "5000", "job/memory.stat": "file 900\nanon 1000"}),
        (
            "4:memory:/job",
            {"memory/memory.limit_in_bytes": "5000", "memory/memory.stat": "total_rss 1000"},
        ),
    ],
)
def test_a_cgroup_limits_the_memory_that_counts_as_free(tmp_path, line, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (
        files | {"proc/self/cgroup": line, "proc/meminfo": "MemAvailable: 9 kB"}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 4000
