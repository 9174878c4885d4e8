"""The ways to run one speech model on this machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import Config
from corestage_runtime.machine.cpu_list import format_cpus
from corestage_runtime.machine.topology import Topology
from corestage_runtime.native import kernel_names

_CHUNK_SCHEDULES = ("", "1,2,4", "1,25")  # the plugin's own, small chunks, and vLLM-Omni's


@dataclass(frozen=True)
class Variant:
    """An empty choice is left as the config has it."""

    split: tuple[str, ...]
    """The CPUs of each stage."""
    kernels: str
    chunks: str


class Sweep:
    def __init__(self, config: Config) -> None:
        self._config, self._stages = config, Blueprint.of(config).stages.values()

    def variants(
        self, topology: Topology, kernels: Sequence[str] = (), chunks: Sequence[str] = ()
    ) -> list[Variant]:
        """Every combination of the choices that the model's plugin has."""
        has_kernels = any("kernels" in stage.type.settings for stage in self._stages)
        has_chunks = any("chunks" in stage.type.options for stage in self._stages)
        choices = product(
            [(), *self._splits(topology)],
            (kernels or kernel_names()) if has_kernels else [""],
            (chunks or _CHUNK_SCHEDULES) if has_chunks else [""],
        )
        return [Variant(*choice) for choice in choices]

    def tables(self, variant: Variant) -> dict[str, Any]:
        """The config for a variant, as TOML holds it."""
        tables = self._config.model_dump(mode="json", exclude_defaults=True)
        for i, stage in enumerate(self._stages):
            table = tables["stages"][stage.name]
            if variant.split:
                table["cpus"] = variant.split[i]
            if variant.kernels and "kernels" in stage.type.settings:
                table.setdefault("settings", {})["kernels"] = variant.kernels
            if variant.chunks and "chunks" in stage.type.options:
                table.setdefault("options", {})["chunks"] = variant.chunks
        return tables

    def _splits(self, topology: Topology) -> Iterator[tuple[str, ...]]:
        """Two stages, with a quarter, a half or three quarters of the cores going to the first."""
        cores = topology.cores
        cuts = {len(cores) * quarters // 4 for quarters in (1, 2, 3)} - {0}
        for cut in sorted(cuts) if len(self._stages) == 2 else ():
            sides = cores[:cut], cores[cut:]
            yield tuple(format_cpus(cpu for core in side for cpu in core.cpus) for side in sides)
