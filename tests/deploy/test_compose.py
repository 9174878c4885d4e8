"""compose.yaml as Compose reads it. No container is run."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from corestage import Client
from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import load_config, load_preset
from corestage.server.compose import override
from corestage.server.placement import demand_of, plan
from corestage_runtime.machine.cpu_list import parse_cpus
from corestage_runtime.machine.topology import Core, Topology
from tests.support.names import name_server
from tests.support.programs import run
from tests.support.servers import corestage, free_port, running, wait_for

ROOT = Path(__file__).parents[2]
PROFILES = ("starter", "quality", "studio", "vllm", "sglang")


def services(*flags, **variables):
    how = {"cwd": ROOT, "env": os.environ | variables}
    output = run("docker-compose", "-f", "compose.yaml", *flags, "config", "--format=json", **how)
    return json.loads(output)["services"]


def blueprint(profile):
    file = ROOT / f"deploy/{profile}.toml"
    return Blueprint.of(load_config(file) if file.exists() else load_preset(profile))


@pytest.mark.parametrize("profile", PROFILES)
def test_each_stage_has_a_container_and_only_the_front_is_published(profile):
    found, stages = services("--profile", profile), blueprint(profile).stages
    assert found.keys() - {f"{profile}-engine"} == {profile, *(f"{profile}-{s}" for s in stages)}
    for name, stage in stages.items():
        own = found[f"{profile}-{name}"]
        assert own["command"][:3] == ["stage", name, found[profile]["command"][1]]
        assert f"--remote={name}={profile}-{name}:50051" in found[profile]["command"]
        assert (own["build"]["target"] == "diffusion") == (stage.plugin.name == "diffusers")
    for name, service in found.items():
        assert service["healthcheck"]["test"] and service["restart"] == "unless-stopped"
        assert {port["host_ip"] for port in service.get("ports", ())} == (
            {"127.0.0.1"} if name == profile else set()
        )
        renders = name in ("studio-pictures", "sglang-engine")
        assert (service["cpuset"], service["cpu_shares"]) == ("0-1", 2 if renders else 4096)
        assert not renders or int(service["shm_size"]) >= 1 << 30


def test_publishing_beyond_loopback_needs_a_key():
    command = services(CORESTAGE_BIND="0.0.0.0")["starter"]["command"]
    assert "anyone who can reach" in corestage(*command).stderr


@pytest.mark.parametrize("profile", ["starter", "vllm"])
def test_every_container_is_given_the_hubs_token_and_address(profile):
    given = {"HF_TOKEN": "hf_x", "HF_ENDPOINT": "http://mirror.test"}
    for service in services("--profile", profile, **given).values():
        assert given.items() <= service["environment"].items()
    for service in services("--profile", profile, HF_ENDPOINT="").values():
        assert service["environment"]["HF_ENDPOINT"] == "https://huggingface.co"


def test_wyoming_stays_on_loopback_though_the_keyed_ports_do_not():
    found = services("-f", "deploy/compose.wyoming.yaml", CORESTAGE_BIND="0.0.0.0")
    assert found.keys() == services().keys()
    ports = {port["target"]: port["host_ip"] for port in found["starter"]["ports"]}
    assert ports == {50051: "0.0.0.0", 8000: "0.0.0.0", 10300: "127.0.0.1"}
    assert found["starter"]["environment"]["CORESTAGE_WYOMING_PORT"] == "10300"


def test_a_plan_for_a_bigger_host_overrides_it(tmp_path):
    cores = tuple(Core(0, (cpu,)) for cpu in range(16))
    demands = {name: demand_of(stage) for name, stage in blueprint("studio").stages.items()}
    (file := tmp_path / "o.yaml").write_text(override("studio", plan(Topology(cores), demands)))
    found = services("-f", file, "--profile=studio")
    speech = [found[f"studio-{name}"] for name in demands if name != "pictures"]
    assert sorted(cpu for own in speech for cpu in parse_cpus(own["cpuset"])) == [*range(16)]
    assert not any(own["environment"]["CORESTAGE_SHARED_CORES"] for own in speech)
    assert found["studio-pictures"]["cpuset"] == "0-15"
    assert (
        yaml.safe_load(corestage("plan", "--compose").stdout)["services"].keys()
        == services().keys()
    )


@pytest.mark.slow  # it starts a process for each service, with real models
def test_the_default_services_own_commands_speak_and_transcribe(tmp_path):
    """Each has a loopback address in place of its container's, under the same name."""
    found, port = services(CORESTAGE_API_KEY="sesame"), str(free_port())
    with ExitStack() as cleanup:
        names, checks = cleanup.enter_context(name_server()), []
        names.update({name: [f"127.0.0.{2 + i}"] for i, name in enumerate(found)})
        for name, service in found.items():
            (host,) = names[name]

            def local(word, host=host):
                word = word.replace("0.0.0.0", host).replace("127.0.0.1", host)
                word = word.replace("50051", port).replace("/run/corestage", str(tmp_path))
                flag, _, address = word.rpartition("=")
                return f"{flag}={names.target(address)}" if "--remote" in flag else word

            command = [Path(sys.executable).with_name("corestage"), *map(local, service["command"])]
            command += [f"--grpc-port={port}", "--http-port=0"] * ("ports" in service)
            variables = {key: local(value) for key, value in service["environment"].items()}
            cleanup.enter_context(running(command, **variables))
            checks.append([command[0], *map(local, service["healthcheck"]["test"][2:])])
        for check in checks:
            wait_for(lambda check=check: not subprocess.run(check).returncode, seconds=280)
        client = cleanup.enter_context(Client(f"{names['starter'][0]}:{port}", api_key="sesame"))
        heard = client.transcribe(client.speak("Good morning, everyone.", seed=0))
        assert "morning" in "".join(segment.text for segment in heard)
        assert all(stage.cpus and not stage.pid for stage in client.status())
