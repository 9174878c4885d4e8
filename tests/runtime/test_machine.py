import pytest

from corestage_runtime.machine import instructions
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.machine.topology import Core, share_out
from corestage_stages import InvalidRequest


def test_bfloat16_is_used_only_where_the_cpu_has_it(monkeypatch):
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"amx_bf16"})
    assert instructions.chosen_precision("auto") == "bfloat16"
    monkeypatch.setattr(instructions, "cpu_flags", lambda: {"avx2"})
    assert instructions.chosen_precision("auto") == "float32"
    with pytest.raises(InvalidRequest, match="no bfloat16 instructions"):
        instructions.chosen_precision("bfloat16")


def test_ranks_keep_to_their_nodes():
    cores = [Core(cpu // 5, (cpu,)) for cpu in range(10)]
    assert [{core.node for core in share} for share in share_out(cores, 4)] == [{0}, {0}, {1}, {1}]
    with pytest.raises(InvalidRequest, match="tp_size is 11, but the stage has 10"):
        share_out(cores, 11)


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
