"""Run one of our modules under another Python, which is lent our packages and nothing else of ours.

Only the standard library may be imported here.
"""

import json
import runpy
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

# Ours come first, so that both ends of the wire are of one version.
_IMPOSED = ("corestage", "corestage_stages")
# An environment with built-in plugins of its own has the runtime that they were built with.
_OFFERED = ("corestage_runtime",)


def python_command(python: str | None, module: str) -> list[str]:
    if not python:
        return [sys.executable, "-P", "-m", module]
    specs = filter(None, map(find_spec, (*_IMPOSED, *_OFFERED)))
    folders = {spec.name: str(Path(spec.origin or "").parents[1]) for spec in specs}
    return [python, "-P", __file__, json.dumps(folders), module]


@dataclass(frozen=True)
class _Lender:
    folders: dict[str, str]

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


def main() -> None:
    folders, module = json.loads(sys.argv.pop(1)), sys.argv.pop(1)
    sys.meta_path.insert(0, _Lender({name: folders[name] for name in _IMPOSED}))
    sys.meta_path.append(_Lender(folders))
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
