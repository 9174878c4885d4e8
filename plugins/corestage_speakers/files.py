"""Where the two networks' files are."""

from collections.abc import Mapping
from pathlib import Path

from corestage_runtime import model_files
from corestage_stages import InvalidRequest

SEGMENTATION = "onnx-community/pyannote-segmentation-3.0"
_GRAPH = "onnx/model.onnx"
_CHECKPOINTS = ("campplus_cn_en_common.pt", "campplus_cn_common.bin")  # as 3D-Speaker names them


def local_checkpoint(model: str) -> Path | None:
    return next(filter(None, (model_files.find(model, name) for name in _CHECKPOINTS)), None)


def checkpoint(model: str) -> Path:
    if path := local_checkpoint(model):
        return path
    if model_files.is_hub_id(model):
        return model_files.require(model, _CHECKPOINTS[-1])
    raise _no_checkpoint(model)


def segmentation(settings: Mapping[str, str]) -> Path:
    return model_files.require(settings.get("segmentation", SEGMENTATION), _GRAPH)


def pull(model: str, settings: Mapping[str, str]) -> None:
    if not local_checkpoint(model):
        published = model_files.published(model) if model_files.is_hub_id(model) else []
        if not (names := [name for name in _CHECKPOINTS if name in published]):
            raise _no_checkpoint(model)
        model_files.pull(model, names[:1])
    model_files.pull(settings.get("segmentation", SEGMENTATION), [_GRAPH])


def _no_checkpoint(model: str) -> InvalidRequest:
    return InvalidRequest(f"the speaker model {model} has no {' or '.join(_CHECKPOINTS)}")
