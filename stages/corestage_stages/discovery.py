"""Find the installed plugins, keeping each one's failures to itself."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, get_args

import pluggy

from corestage_stages import hooks
from corestage_stages.errors import InvalidRequest, not_found
from corestage_stages.hooks import Kind, PublishedVoice, StageType

log = logging.getLogger(__name__)

_API_PACKAGES = ("corestage_stages", "corestage_runtime")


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

    def pull(self, model: str, settings: Mapping[str, str] = {}) -> None:
        self._hooks.corestage_pull(model=model, settings=settings)

    def published_voices(self) -> Sequence[PublishedVoice]:
        return () if self.error else self._hooks.corestage_published_voices() or ()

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
    return sorted(map(_load, _installed()), key=lambda plugin: plugin.name)


def plugin_named(name: str) -> Plugin:
    """One working plugin. No other is imported."""
    installed = _installed()
    if name not in installed.names:
        raise not_found("plugin", name, installed.names)
    plugin = _load(installed[name])
    if plugin.error:
        raise InvalidRequest(f"plugin {name!r} failed to load: {plugin.error}")
    return plugin


def _installed() -> EntryPoints:
    """A built-in plugin hides any other of its name, such as the package that it grew from."""
    entries = entry_points(group=hooks.GROUP)
    names = [entry.name for entry in entries]
    # Only for a name that repeats, as reading a distribution's name is slow.
    built_in = {e.name for e in entries if names.count(e.name) > 1 and _is_built_in(e)}
    return EntryPoints(e for e in entries if e.name not in built_in or _is_built_in(e))


def _is_built_in(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == "corestage"


def _mismatch(wanted: object) -> str:
    if not isinstance(wanted, str) or not re.fullmatch(r"\d+\.\d+", wanted):
        return f'CORESTAGE_API must be a version such as "{hooks.API_VERSION}", not {wanted!r}'
    theirs, ours = (tuple(map(int, version.split("."))) for version in (wanted, hooks.API_VERSION))
    if theirs[0] == ours[0] and theirs <= ours:
        return ""
    return (
        f"it is written for plugin API {wanted}, and this Corestage has {hooks.API_VERSION}; "
        f"upgrade {'Corestage' if theirs > ours else 'the plugin'}"
    )


def _check_declarations(stage: StageType) -> None:
    """These slips would otherwise fail far from their cause, in the server."""
    for name, example in (("takes", "Audio"), ("gives", "Segment"), ("precisions", '"float32"')):
        if isinstance(getattr(stage, name), type | str):
            raise TypeError(f"StageType.{name} must be a tuple, such as ({example},)")
    for name in ("options", "settings"):
        if not isinstance(getattr(stage, name), Mapping):
            raise TypeError(f"StageType.{name} must be a dict of each name's help")


def _load(entry: EntryPoint) -> Plugin:
    distribution = f"{entry.dist.name} {entry.dist.version}" if entry.dist else ""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    try:
        if mismatch := _mismatch(getattr(module := entry.load(), "CORESTAGE_API", "1.0")):
            return Plugin(entry.name, distribution, error=mismatch)
        manager.register(module, entry.name)
        manager.check_pending()
        stages = tuple(manager.hook.corestage_stages() or ())
        kinds = [stage.kind for stage in stages]
        if not kinds or len(set(kinds) & set(get_args(Kind))) != len(kinds):
            raise ValueError(f"corestage_stages must give distinct, known kinds, not {kinds}")
        for stage in stages:
            _check_declarations(stage)
    except (Exception, SystemExit) as error:
        newer = isinstance(error, ImportError) and (error.name or "").startswith(_API_PACKAGES)
        hint = f"; it may need a plugin API newer than this one, {hooks.API_VERSION}" * newer
        return Plugin(entry.name, distribution, error=f"{type(error).__name__}: {error}{hint}")
    return Plugin(entry.name, distribution, stages, _hooks=manager.hook)
