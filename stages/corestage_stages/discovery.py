"""Find the installed plugins, keeping each one's failures to itself."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any, get_args

import pluggy

from corestage_stages import hooks
from corestage_stages.errors import InvalidRequest, not_found
from corestage_stages.hooks import Kind, StageType

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plugin:
    name: str
    distribution: str
    stages: tuple[StageType, ...] = ()
    error: str = ""
    """Why it failed to load."""
    _hooks: Any = None

    def claims(self, model: str, config: Mapping[str, Any]) -> bool:
        try:
            return not self.error and bool(self._hooks.corestage_claims(model=model, config=config))
        except Exception as error:
            log.warning("plugin %r failed when asked about %s: %r", self.name, model, error)
            return False

    def pull(self, model: str) -> None:
        self._hooks.corestage_pull(model=model)

    def stage(self, kind: str | None) -> StageType:
        """Its stage of this kind. The kind may be left out when it has only one."""
        by_kind: dict[str, StageType] = {stage.kind: stage for stage in self.stages}
        if kind is None:
            if len(by_kind) > 1:
                raise InvalidRequest(f"set kind: plugin {self.name!r} has {' and '.join(by_kind)}")
            return self.stages[0]
        if kind not in by_kind:
            raise not_found(f"{self.name} stage of kind", kind, by_kind)
        return by_kind[kind]


def all_plugins() -> list[Plugin]:
    """Every installed plugin by name, those that failed to load included."""
    return sorted(map(_load, entry_points(group=hooks.GROUP)), key=lambda plugin: plugin.name)


def plugin_named(name: str) -> Plugin:
    """One working plugin. No other is imported."""
    installed = entry_points(group=hooks.GROUP)
    if name not in installed.names:
        raise not_found("plugin", name, installed.names)
    plugin = _load(installed[name])
    if plugin.error:
        raise InvalidRequest(f"plugin {name!r} failed to load: {plugin.error}")
    return plugin


def _load(entry: EntryPoint) -> Plugin:
    distribution = f"{entry.dist.name} {entry.dist.version}" if entry.dist else ""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    try:
        manager.register(entry.load(), entry.name)
        manager.check_pending()
        stages = tuple(manager.hook.corestage_stages() or ())
        kinds = [stage.kind for stage in stages]
        if not kinds or len(set(kinds) & set(get_args(Kind))) != len(kinds):
            raise ValueError(f"corestage_stages must give distinct, known kinds, not {kinds}")
    except (Exception, SystemExit) as error:
        return Plugin(entry.name, distribution, error=f"{type(error).__name__}: {error}")
    return Plugin(entry.name, distribution, stages, _hooks=manager.hook)
