"""The stages that a `[stages.NAME]` block stands for: one, or an `ar` stage and its vocoder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from corestage.deployment.config import StageConfig
from corestage_stages import Frames, InvalidRequest, StageType, not_found
from corestage_stages.discovery import Plugin

# These were released as one `ar` stage that gave audio, and configs from then may say so.
_ONCE_ONE_STAGE = ("kokoro",)


@dataclass(frozen=True, kw_only=True)
class ImpliedVocoder(StageType):
    """A vocoder that has no block of its own, and also answers to its `ar` stage's name."""

    block: str


def vocoder_name(block: str) -> str:
    return f"{block}-vocoder"


def stages_of(
    name: str, plugin: Plugin, blocks: Mapping[str, StageConfig]
) -> dict[str, tuple[StageConfig, StageType]]:
    """Of the block called `name`, checked against what its plugin declares."""
    block = blocks[name]
    if block.address and (block.lazy or block.unload_after):
        raise InvalidRequest("a stage that runs elsewhere cannot be loaded or unloaded from here")
    if not _stands_for_two(block, plugin, blocks.values()):
        only = plugin.stage(block.kind)
        _check_declared(block, only)
        return {name: (block, only)}

    if (second := vocoder_name(name)) in blocks:
        raise InvalidRequest(
            f'its vocoder\'s name, {second!r}, is taken; set kind = "ar" to use it'
        )
    ar, vocoder = plugin.stage("ar"), ImpliedVocoder(**vars(plugin.stage("vocoder")), block=name)
    _check_declared(block, ar, vocoder)
    local = block
    if block.address:  # it serves one stage, and the cores are those of that machine
        local = block.model_copy(update={"address": None, "cpus": (), "threads": None})
    return {name: (_share(block, ar), ar), second: (_share(local, vocoder), vocoder)}


def _stands_for_two(block: StageConfig, plugin: Plugin, others: Iterable[StageConfig]) -> bool:
    types = {stage.kind: stage for stage in plugin.stages}
    if not ("ar" in types and "vocoder" in types and Frames in types["ar"].gives):
        return False
    if block.kind == "ar" and plugin.name in _ONCE_ONE_STAGE:
        return not any(other.kind == "vocoder" and other.model == block.model for other in others)
    return block.kind is None


def _check_declared(block: StageConfig, *types: StageType) -> None:
    precisions = [name for stage in types for name in stage.precisions]
    if block.precision and block.precision not in precisions:
        raise not_found("precision", block.precision, set(precisions))
    options = {key for stage in types for key in stage.options}
    for key in block.options.keys() - options:
        raise not_found("option", key, options)
    settings = {key for stage in types for key in stage.settings}
    for key in block.settings.keys() - settings:
        raise not_found("setting", key, settings)


def _share(block: StageConfig, stage: StageType) -> StageConfig:
    """The block, less what only its other stage declares."""
    share = {
        "kind": stage.kind,
        "precision": block.precision if block.precision in stage.precisions else None,
        "options": {key: value for key, value in block.options.items() if key in stage.options},
        "settings": {key: value for key, value in block.settings.items() if key in stage.settings},
    }
    return block.model_copy(update=share)
