import json
import os
import socket
import tomllib

import pytest

from corestage.deployment.config import load_preset, parse_config
from corestage.doctor import baseline, checks, processor, storage
from corestage_runtime import model_files
from corestage_runtime.machine.topology import Core, Topology
from corestage_runtime.weights.cache import derived
from tests.support.hub import loopback_hub
from tests.support.servers import corestage, free_port, toy_config

XEON = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 143\nmodel name\t: Xeon 8488C\n"
FLAGS = "flags\t\t: sse2 "


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with loopback_hub(tmp_path) as hub:
        yield hub


@pytest.fixture
def doctor(hub, tmp_path):
    """Gives what is not in order about a topic, as one text, and the exit code."""

    def examine(topic, *flags, stages=None, server=""):
        server = server or f"grpc_port = {free_port()}\nhttp_port = 0"
        (tmp_path / "c.toml").write_text(f"[server]\n{server}\n{stages or toy_config()}")
        hub.asked.clear()
        result = corestage("doctor", "--json", "--config", tmp_path / "c.toml", *flags)
        assert hub.asked == []
        findings = [f for f in json.loads(result.stdout)["findings"] if f["level"] != "ok"]
        assert all(finding["advice"] for finding in findings)
        texts = [f"{f['text']} {f['advice']}" for f in findings if f["topic"] == topic]
        return "\n".join(texts), result.returncode

    return examine


@pytest.mark.parametrize(
    ("cpuinfo", "kernels", "warning", "advice"),
    [
        (
            f"model name : QEMU Virtual CPU\n{FLAGS}hypervisor",
            "portable",
            "lacks AVX2",
            "-cpu host",
        ),
        (f"model name : Celeron J4125\n{FLAGS}", "portable", "lacks AVX2", "newer CPU"),
        ("processor : 0\nFeatures : fp asimd", "portable", "dot product", "newer CPU"),
        (f"{XEON}{FLAGS}hypervisor", "avx2", "has AVX-512 and AMX, which", "-cpu host"),
        (f"{XEON}{FLAGS}hypervisor avx512bw", "avx512", "has AMX, which", "-cpu host"),
        (
            f"model name : AMD EPYC-Rome Processor\n{FLAGS}hypervisor",
            "avx2",
            "generic",
            "-cpu host",
        ),
        (f"model name : AMD EPYC 7R13 Processor\n{FLAGS}hypervisor", "avx2", "avx2 kernels", ""),
        (f"{XEON}{FLAGS}hypervisor avx512bw amx_int8", "amx", "amx kernels", ""),
    ],
)
def test_it_tells_an_old_cpu_from_one_that_is_hidden(tmp_path, cpuinfo, kernels, warning, advice):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(f"{cpuinfo}\n\n{cpuinfo}\n")
    *_, finding = processor.check_instructions([kernels], tmp_path)
    assert warning in finding.text and advice in finding.advice
    assert finding.level == ("warning" if advice else "ok")


@pytest.mark.parametrize(
    ("flags", "advice"), [("hypervisor", "-cpu host"), ("", "newer CPU"), ("sse4_2 hypervisor", "")]
)
def test_a_cpu_that_numpy_dies_on_is_named_beforehand(tmp_path, capsys, flags, advice):
    (tmp_path / "cpuinfo").write_text(f"{XEON}{FLAGS}{flags}\n")
    baseline.warn_if_too_old(tmp_path / "cpuinfo")
    said = capsys.readouterr().err
    assert advice in said and bool(said) == bool(advice)


@pytest.mark.parametrize(
    ("cores", "quota", "advice"), [(8, 1.5, "CPUQuota"), (1, None, "two or more"), (4, 4, "")]
)
def test_too_few_cores_or_a_quota_is_a_warning(cores, quota, advice):
    (finding,) = processor.check_cores(Topology(tuple(Core(0, (i,)) for i in range(cores)), quota))
    assert advice in finding.advice and (finding.level == "ok") == (not advice)


def test_a_sound_config_passes_on_every_topic(hub, tmp_path):
    (tmp_path / "c.toml").write_text(
        f"[server]\ngrpc_port = 0\nhttp_port = {free_port()}\n{toy_config()}"
    )
    result = corestage("doctor", "--config", tmp_path / "c.toml")
    topics = {line.split()[1] for line in result.stdout.splitlines() if line[0] != " "}
    assert topics >= {
        "instructions",
        "cores",
        "config",
        "caches",
        "memory",
        "disk",
        "ports",
        "audio",
    }
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("how", "cause", "code"),
    [
        ({"server": "prot = 1"}, "key 'prot' not found", 1),
        ({"server": 'api_key_file = "absent"'}, "absent", 1),
        ({"stages": toy_config(extra="cpus = 999")}, "999", 1),
        ({"stages": '[stages.a]\nmodel = "not/downloaded"'}, "corestage pull", 0),
    ],
)
def test_a_config_that_cannot_be_used_is_one_finding(doctor, how, cause, code):
    text, exit_code = doctor("config", **how)
    assert cause in text and exit_code == code


def test_a_taken_port_names_its_owner_unless_that_is_our_server(doctor, toys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        text, code = doctor("ports", server=f"grpc_port = {toys.http_port}\nhttp_port = {port}")
    assert f"{port} (http_port) is taken by" in text and f"(process {os.getpid()})" in text
    assert "grpc_port" not in text and code == 1
    assert "are both" in doctor("ports", server=f"grpc_port = {port}\nhttp_port = {port}")[0]


def test_memory_and_disk_are_held_against_the_models_to_come(doctor, monkeypatch):
    stage = '[stages.a]\nplugin = "chat"\nmodel = "Qwen/Qwen3-1.7B"\n'
    monkeypatch.setattr(checks, "available_bytes", lambda: 2e9)
    monkeypatch.setattr(storage, "free_bytes", lambda _: 5e9)
    assert (
        "2.0 GB is available, and the config takes roughly 4.3" in doctor("memory", stages=stage)[0]
    )
    assert doctor("memory", stages=stage + "lazy = true")[0] == ""
    text, code = doctor("disk", stages=stage)
    assert "5.0 GB free, and about 6.2 GB is to come" in text and code == 1
    assert doctor("disk") == ("", 0)


def test_a_folder_that_cannot_be_made_is_a_problem(doctor):
    text, code = doctor("disk", server='jobs = "c.toml/jobs"\ngrpc_port = 0\nhttp_port = 0')
    assert "for jobs, cannot be written" in text and code == 1


def test_damage_in_either_cache_is_found(doctor, hub):
    files = {"config.json": '{"model_type": "whisper"}', "model.safetensors": "weights"}
    for model in ("a/b", "a/c"):
        hub.publish(model, files | {"model.safetensors": model})
        model_files.pull(model, [*files])
    (weights,), (other,) = map(model_files.weight_files, ("a/b", "a/c"))
    folder = derived("packed", [weights], [], lambda f: (f / "a").write_text("packed"))
    assert doctor("caches", "--verify") == ("", 0)
    (folder / "a").write_text("pocked")
    other.write_text("rot")
    text, code = doctor("caches", "--verify")
    assert f"{folder} is damaged" in text and code == 1
    assert "model.safetensors of a/c is damaged" in text and "a/b" not in text
    other.resolve().rename(f"{other.resolve()}.incomplete")
    text, _ = doctor("caches")
    assert "models--a--c" in text and "*.incomplete" in text
    assert "corestage doctor" in corestage("models").stderr


@pytest.mark.parametrize("preset", ["starter", "meetings"])
def test_the_printed_config_is_the_preset_and_its_example_can_be_added(preset):
    text = corestage("config", *["--preset", preset] * (preset != "starter")).stdout
    assert parse_config(tomllib.loads(text)) == load_preset(preset)
    assert "john" in parse_config(tomllib.loads(text.replace("#     ", ""))).stages


def test_an_unknown_preset_is_refused():
    assert "did you mean 'quality'" in corestage("config", "--preset", "qualty").stderr
