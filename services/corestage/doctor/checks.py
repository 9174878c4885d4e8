"""Every check, in order."""

from collections.abc import Callable, Iterator

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import Config
from corestage.doctor import devices, processor, storage
from corestage.doctor.finding import Finding
from corestage.inventory.models import Caches, stored_models
from corestage.server.placement import place
from corestage_runtime import hub, native
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.machine.topology import read_topology
from corestage_stages import CorestageError, Unavailable
from corestage_stages.discovery import all_plugins


def examine(read_config: Callable[[], Config], verify: bool = False) -> Iterator[Finding]:
    """A config that cannot be used is one finding, and the machine is checked all the same."""
    yield from processor.check_instructions(native.kernel_names())
    yield from processor.check_cores(read_topology())
    yield from _check_plugins()
    blueprint, finding = _check_config(read_config)
    yield finding
    try:
        caches = Caches.scan()
        stored = {model.name: model for model in stored_models(caches)}
        yield from storage.check_caches(caches, list(stored.values()), verify)
    except OSError as error:
        stored = {}
        yield Finding("problem", "caches", str(error), "Let this user read the caches.")
    if blueprint:
        yield from storage.check_memory(blueprint, stored, available_bytes())
        yield from storage.check_disks(blueprint, stored)
        yield from devices.check_ports(blueprint.server)
    yield from devices.check_audio()


def _check_plugins() -> Iterator[Finding]:
    for plugin in all_plugins():
        if plugin.error:
            text = f"{plugin.name} failed to load: {plugin.error}"
            yield Finding(
                "warning", "plugins", text, f"Upgrade or uninstall {plugin.distribution}."
            )


def _check_config(read_config: Callable[[], Config]) -> tuple[Blueprint | None, Finding]:
    again = "and run this again, to check memory, disks and ports too."
    try:
        with hub.offline():
            blueprint = Blueprint.of(read_config())
        place(blueprint, read_topology())
        server = blueprint.server
        server.security.check_listener(server.host, server.allow_keyless)
    except Unavailable:
        text = "a model that is not downloaded yet has to tell which plugin runs it"
        return None, Finding("warning", "config", text, f"Run `corestage pull` with it, {again}")
    except (CorestageError, OSError) as error:
        return None, Finding("problem", "config", str(error), f"Correct it, {again}")
    text = f"it has {len(blueprint.stages)} stage(s) and {len(blueprint.pipelines)} pipeline(s)"
    return blueprint, Finding("ok", "config", text)
