"""Load, unload and reload. Each makes a new `Selection`, and moves the server to its blueprint."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.downloads import pull_for_serving
from corestage.deployment.reloading import check_reloadable
from corestage.deployment.selection import Selection
from corestage.monitoring import systemd
from corestage.orchestrator import local_models
from corestage.orchestrator.router import Router
from corestage.records.info import ModelStatus, StageChanges, public_name
from corestage.server.stage import StageHandle
from corestage.server.supervisors import Supervisors
from corestage.wire.status import explain_in_full
from corestage.wire.tasks import on_daemon_thread
from corestage_runtime.model_files import downloads_changed_at
from corestage_stages import InvalidRequest, Unavailable, not_found

log = logging.getLogger(__name__)


class Lifecycle:
    def __init__(
        self,
        blueprint: Blueprint,
        read_config: Callable[[], Blueprint],
        supervisors: Supervisors,
        router: Router,
    ) -> None:
        """`blueprint` is running. `read_config` gives that of the config file as it is then."""
        self._selection, self._read_config = Selection(blueprint), read_config
        self._supervisors, self._router = supervisors, router
        self._changing, self._noticing = asyncio.Lock(), asyncio.Lock()
        self._noticed = None if blueprint.server.load_on_demand else downloads_changed_at()

    @property
    def configured(self) -> Blueprint:
        return self._selection.configured

    async def models(self) -> list[ModelStatus]:
        supervisors = [*self._supervisors.passing, *self._supervisors.current.values()]
        stages = await asyncio.gather(*(s.status(0) for s in supervisors if not s.stage.retired))
        plans = [*self.configured.stages.values(), *(s.stage.plan for s in supervisors)]
        return await asyncio.to_thread(local_models.statuses, plans, stages)

    async def load(self, name: str, precision: str = "") -> StageChanges:
        async with self._change(f"load {name[:200]!r}"):
            model, selection = self._model_called(name), self._selection
            if selection.is_configured(model):
                _check_precision(self.configured, model, precision)
                selection = selection.restoring(model)
            elif precision or model not in selection.loaded:
                found = await asyncio.to_thread(local_models.find, model, precision)
                selection = selection.loading(found)
            changes = await self._move_to(selection)
            woken = await _wake(self._stages_of(model))
            return replace(changes, started=tuple(dict.fromkeys([*changes.started, *woken])))

    async def unload(self, name: str) -> StageChanges:
        async with self._change(f"unload {name[:200]!r}"):
            model, stages = self._model_called(name), self._router.stages.values()
            if not self._stages_of(model):
                _refuse_a_voice(model, stages)
                raise not_found("model", model, {stage.plan.config.model for stage in stages})
            renewed = [stage.name for stage in self._stages_of(model)]
            return await self._move_to(self._selection.unloading(model), renewed)

    async def reload(self) -> StageChanges:
        async with self._change("reload the config"):
            systemd.reloading()
            try:
                configured = await on_daemon_thread(self._checked_config)
                changes = await self._move_to(self._selection.reconfigured(configured))
                log.info("the config has been reloaded")
                return changes
            finally:
                systemd.ready()

    async def notice_downloads(self) -> None:
        """Offer what has been pulled since the last request. Usually this is one `stat`."""
        if self._noticed == downloads_changed_at():
            return
        async with self._noticing:
            if self._noticed == (changed_at := downloads_changed_at()):
                return
            for supervisor in self._supervisors.current.values():
                if supervisor.stage.placement and supervisor.stage.info.description.voices:
                    await supervisor.describe()
            if self.configured.server.load_on_demand:
                if self._changing.locked():  # which may take minutes; a later request tries again
                    return
                async with self._changing:
                    await self._offer_downloads()
            self._noticed = changed_at

    async def _offer_downloads(self) -> None:
        try:
            await self._move_to(self._selection)
        except Exception as error:  # it is not the fault of the request that happened to come
            log.warning("cannot offer the downloaded models: %s", explain_in_full(error))

    @asynccontextmanager
    async def _change(self, what: str) -> AsyncIterator[None]:
        async with self._changing:
            if self._router.traffic.draining:
                raise Unavailable("the server is shutting down")
            try:
                yield
            except Exception as error:
                log.warning(
                    "could not %s, and nothing has changed: %s", what, explain_in_full(error)
                )
                raise

    async def _move_to(self, selection: Selection, renewed: Collection[str] = ()) -> StageChanges:
        if selection.configured.server.load_on_demand:
            downloaded = await asyncio.to_thread(local_models.downloaded)
            selection = replace(selection, downloaded=downloaded)

        def switch(blueprint: Blueprint, stages: Mapping[str, StageHandle]) -> None:
            self._selection = selection
            self._router.switch(blueprint, stages)

        blueprint = await asyncio.to_thread(selection.blueprint)
        changes = await self._supervisors.move_to(blueprint, switch, renewed)
        if changes.started or changes.stopped:
            log.info("%s", changes)
        return changes

    def _checked_config(self) -> Blueprint:
        """As at the start, this downloads what the config lacks."""
        try:
            blueprint = self._read_config()
            check_reloadable(self.configured, blueprint)
            return pull_for_serving(blueprint)
        except OSError as error:
            raise InvalidRequest(f"cannot read {error.filename}: {error.strerror}") from None

    def _model_called(self, name: str) -> str:
        """A stage's name stands for its model, and so does the last part of a folder."""
        if not (name := name.strip()):
            raise InvalidRequest("name a model")
        plans = {**self.configured.stages, **{n: s.plan for n, s in self._router.stages.items()}}
        models = [plan.config.model for plan in plans.values()]
        known = {public_name(model): model for model in models}
        known |= {stage: plan.config.model for stage, plan in plans.items()}
        return name if name in models else known.get(name, name)

    def _stages_of(self, model: str) -> list[StageHandle]:
        return [s for s in self._router.stages.values() if s.plan.config.model == model]


def _check_precision(configured: Blueprint, model: str, precision: str) -> None:
    used = [s.info.precision for s in configured.stages.values() if s.config.model == model]
    if precision and precision not in used:
        raise InvalidRequest(f"the config has {model} in {used[0]}; change it there, and reload")


def _refuse_a_voice(name: str, stages: Collection[StageHandle]) -> None:
    """A pulled Piper voice is held by another voice's stages, and `corestage rm` sends it here."""
    for stage in stages:
        if any(voice.name == name for voice in stage.info.description.voices):
            raise InvalidRequest(
                f"{name} is a voice of stage {stage.name!r}; unload that stage to free it"
            )


async def _wake(stages: Collection[StageHandle]) -> list[str]:
    """A config's lazy stages would otherwise wait for a request. Gives the names of those."""
    asleep = [stage.name for stage in stages if stage.state == "unloaded"]
    with ExitStack() as wanted:
        for stage in stages:
            wanted.enter_context(stage.wanted())
        for stage in stages:
            await stage.until_ready()
    return asleep
