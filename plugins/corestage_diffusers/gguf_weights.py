"""A transformer's tensors from a GGUF file, under diffusers' names and in its shapes.

stable-diffusion.cpp and ComfyUI keep the names of a model's makers, who fuse layers that diffusers
keeps apart. Its converters know every such layout, but only for floats. So they are run on the
numbers of each tensor's rows, which tells where every row of a layer is stored.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers.loaders.single_file_model import SINGLE_FILE_LOADABLE_CLASSES

from corestage_runtime import Array, Quantized
from corestage_shared.gguf_file import GgufFile, GgufTensor
from corestage_stages import InvalidRequest

_PREFIX = "model.diffusion_model."
_ROW_BITS = 32  # of a row's number. Those above them count tensors


@dataclass(frozen=True)
class _Source:
    tensor: GgufTensor
    shape: tuple[int, ...]
    """The tensor's own. ComfyUI stores some in another, whose rows are whole blocks."""
    rows: Array | None = None
    """None for all of them, in order."""

    def fits(self, wanted: tuple[int, ...]) -> bool:
        """GGUF has at most four dimensions, and some writers drop those of size 1."""
        shape = self.shape if self.rows is None else (len(self.rows), *self.shape[1:])
        return math.prod(shape) == math.prod(wanted) and shape[-1] == wanted[-1]

    def read(self, wanted: tuple[int, ...]) -> Array | Quantized:
        tensor, rows = self.tensor, slice(None) if self.rows is None else self.rows
        if tensor.runs_as_stored and tensor.shape == self.shape and len(wanted) == 2:
            values = tensor.read(rows)
        else:
            values = tensor.floats().reshape(self.shape)[rows]
        return values if isinstance(values, Quantized) else values.reshape(wanted)


class GgufWeights(Mapping[str, Array | Quantized]):
    """Each is read when asked for. A matrix in one of the engine's formats keeps its codes."""

    def __init__(self, path: Path, model: Any) -> None:
        """`model` gives the names and shapes, and may be on torch's meta device."""
        self._shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        self._sources = _stored(GgufFile(path))
        misfit = f"{path} does not hold this model's {type(model).__name__}"
        if not self._shapes.keys() <= self._sources.keys():
            try:
                self._sources = _converted(self._sources, model)
            except (LookupError, RuntimeError, ValueError) as error:
                raise InvalidRequest(f"{misfit}: its tensors do not match ({error})") from error
        for name, shape in self._shapes.items():
            if not (source := self._sources.get(name)):
                raise InvalidRequest(f"{misfit}: it has nothing for {name}")
            if not source.fits(shape):
                found = f"{source.tensor.name} of shape {source.shape}"
                raise InvalidRequest(f"{misfit}: {found} does not make {name} of shape {shape}")
        # Such as the later blocks of a deeper model, without which it would paint nonsense.
        parts = {name for name, _ in model.named_children()}
        for name in sorted(self._sources.keys() - self._shapes.keys()):
            if name.partition(".")[0] in parts:
                raise InvalidRequest(f"{misfit}, which has no {self._sources[name].tensor.name}")

    def __getitem__(self, name: str) -> Array | Quantized:
        shape = self._shapes[name]
        return self._sources[name].read(shape)

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


def _stored(file: GgufFile) -> dict[str, _Source]:
    """A file of a whole pipeline tells its transformer's tensors by their prefix."""
    names = [name for name in file.tensors if name.startswith(_PREFIX)] or [*file.tensors]
    sources = {}
    for name in names:
        tensor = file.tensors[name]
        shape = tuple(file.optional(f"comfy.gguf.orig_shape.{name}", list) or tensor.shape)
        if math.prod(shape) != math.prod(tensor.shape):
            raise InvalidRequest(f"{file.path} is damaged: {name} cannot have shape {shape}")
        sources[name.removeprefix(_PREFIX)] = _Source(tensor, shape)
    return sources


def _converted(stored: Mapping[str, _Source], model: Any) -> dict[str, _Source]:
    numbers = {
        name: torch.arange(source.shape[0]) + (index << _ROW_BITS)
        for index, (name, source) in enumerate(stored.items())
    }
    convert = SINGLE_FILE_LOADABLE_CLASSES[type(model).__name__]["checkpoint_mapping_fn"]
    sources, converted = list(stored.values()), {}
    for name, moved in convert(checkpoint=numbers, config=model.config).items():
        indices, rows = np.divmod(moved.numpy(), 1 << _ROW_BITS)
        (index,) = set(indices)
        source = sources[index]
        whole = np.array_equal(rows, np.arange(source.shape[0]))
        converted[name] = source if whole else _Source(source.tensor, source.shape, rows)
    return converted
