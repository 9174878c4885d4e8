"""A plugin that is installed under another Python, as far as this process needs to know it."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import corestage_stages
from corestage_runtime.machine.child import module_command
from corestage_stages import CorestageError, InvalidRequest, StageSpec, StageType
from corestage_stages.discovery import Plugin


@dataclass(frozen=True)
class _ExternalPlugin(Plugin):
    python: str = ""

    def pull(self, model: str, settings: Mapping[str, str] = {}) -> None:
        _query(self.python, self.name, model, json.dumps(dict(settings)))


def plugin_under(python: str, name: str) -> Plugin:
    found = _query(python, name)
    stages = tuple(map(_stage_type, found["stages"]))
    return _ExternalPlugin(name, found["distribution"], stages, python=python)


def _stage_type(fields: dict[str, Any]) -> StageType:
    for side in ("takes", "gives"):
        fields[side] = tuple(getattr(corestage_stages, item) for item in fields[side])
    fields["precisions"] = tuple(fields["precisions"])
    return StageType(**fields, load=_not_here)


def _not_here(_: StageSpec) -> NoReturn:
    raise CorestageError("this stage loads only under its own Python")


def _query(python: str, *arguments: str) -> dict[str, Any]:
    command = module_command("corestage.host.plugin_query", *arguments, python=python)
    try:
        report: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    except OSError as error:
        raise InvalidRequest(f"cannot run {python}: {error.strerror}") from None
    except ValueError:
        raise InvalidRequest(f"{python} gave no answer; is it Python 3.11 or newer?") from None
    if "error" in report:
        raise InvalidRequest(f"under {python}: {report['error']}")
    return report
