"""Moving from one blueprint to another."""

import asyncio
import tomllib

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import parse_config
from corestage.deployment.selection import LocalModel, Selection
from corestage.server.placement import place
from corestage.stack.stack import Stack
from corestage_runtime.machine.topology import Core, Topology
from corestage_stages import Request, Text
from corestage_stages.discovery import plugin_named
from tests.support.servers import TOY_SITE, toy_config

EIGHT_CORES = Topology(cores=tuple(Core(cpus=(cpu,), node=0) for cpu in range(8)), quota=None)


def blueprint_of(text):
    return Blueprint.of(parse_config(tomllib.loads(text)))


def toy(name):
    return LocalModel(name, plugin_named("toy"), 0)


def test_a_request_that_chose_a_stage_just_before_it_was_stopped_is_still_served(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TOY_SITE))
    blueprint = blueprint_of(toy_config())

    async def run():
        async with Stack.start(blueprint) as stack:
            await stack.wait_until_ready()
            chain = stack.router.chain("speak", Request())
            await stack.supervisors.move_to(
                blueprint.without(blueprint.stages), stack.router.switch
            )
            while await stack.statuses():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            assert len([audio async for audio in chain.outputs([Text("two words")])]) == 2
            while await stack.statuses():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    asyncio.run(run())


def test_a_loaded_model_gets_cores_of_its_own_and_one_on_demand_moves_no_other():
    selection = Selection(blueprint_of("server.load_on_demand = true\n" + toy_config()))
    before = place(selection.blueprint(), EIGHT_CORES)
    assert [len(placement.cpus) for placement in before.values()] == [4, 4]

    offering = Selection(selection.configured, downloaded=[toy("toy-two")])
    after = place(offering.blueprint(), EIGHT_CORES)
    assert ({name: after[name] for name in before}, len(after["toy-two"].cpus)) == (before, 8)

    after = place(offering.loading(toy("toy-two")).blueprint(), EIGHT_CORES)
    assert [placement.cpus for placement in after.values()] == [(0, 1), (2, 3), (4, 5), (6, 7)]


def test_an_added_model_takes_no_name_that_is_in_use_or_would_make_it_a_default():
    selection = Selection(blueprint_of(toy_config()))
    for name in ("toy/the-ar", "toy/chat", "toy/x:Q4", "toys/x:Q4"):
        selection = selection.loading(toy(name))
    assert list(selection.blueprint().pipelines) == [
        "speak",
        "the-ar-2",
        "chat-2",
        "x-Q4",
        "x-Q4-2",
    ]


def test_with_load_on_demand_the_configs_unloaded_model_keeps_its_pipelines():
    configured = blueprint_of("server.load_on_demand = true\n" + toy_config())
    blueprint = Selection(configured).unloading("toy").blueprint()
    assert blueprint.pipelines == configured.pipelines
    assert all(stage.on_demand and stage.config.lazy for stage in blueprint.stages.values())
