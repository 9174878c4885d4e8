"""Cut a transformer's linear layers into the matrices that one rank multiplies.

Float matrices are read where they lie in the checkpoint. Integer ones are packed a layer at a time
into one file of the cache, which ranks with the same parts share.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np
import torch
from torch import nn

from corestage_diffusers.blocks.team import Team
from corestage_diffusers.sources import LowRank, Source
from corestage_runtime import (
    GROUP,
    LANES,
    Array,
    GemmLayer,
    Int8Spans,
    Matrix,
    Quantized,
    Tensors,
    quantize,
    widened,
)
from corestage_shared.gguf_file import READ_BY
from corestage_stages import InvalidRequest

_PACKED_BY = (__name__, "corestage_diffusers.gguf_weights", *READ_BY)


@dataclass(frozen=True)
class Part:
    """Of a linear layer."""

    linear: nn.Linear
    outputs: range
    inputs: tuple[range, ...]
    biased: bool = True
    bulk: bool = True
    """Not an embedding or modulation, on which every token depends."""


class Weights:
    """Name every part, then `pack`, and then ask for their layers."""

    def __init__(
        self, model: nn.Module, source: Source, loras: Mapping[str, LowRank], team: Team
    ) -> None:
        self._source, self._loras, self.team = source, loras, team
        self._names = {module: name for name, module in model.named_modules()}
        self._parts: list[Part] = []
        self._packed = Tensors()

    def whole(self, linear: nn.Linear) -> Part:
        inputs = (range(linear.in_features),)
        return self._add(Part(linear, range(linear.out_features), inputs, bulk=False))

    def by_outputs(self, linear: nn.Linear, *widths: int) -> list[Part]:
        """This rank's share of each of the layers that are fused in one, which have `widths`."""
        shares = self._shares(widths or (linear.out_features,))
        return [self._add(Part(linear, own, (range(linear.in_features),))) for own in shares]

    def by_inputs(self, linear: nn.Linear, *widths: int) -> Part:
        """This rank's share of each input. The ranks' results must be summed."""
        shares = self._shares(widths or (linear.in_features,))
        return self._add(Part(linear, range(linear.out_features), shares, self.team.adds_once))

    def floats(self, name: str, shape: torch.Size) -> Array:
        tensor = _tensor(self._source, name, shape)
        return np.array(tensor.floats() if isinstance(tensor, Quantized) else widened(tensor))

    def pack(self, name: str, reopen: Callable[[], Source]) -> None:
        """From a source of its own, so that the stored weights leave our memory afterwards."""
        team, files = self.team, self._source.files
        if team.arithmetic != "int8" and isinstance(self._source.tensors, Tensors):
            return
        share = f"-{team.group.rank + 1}-of-{team.group.size}" if team.shares_layers else ""
        precision = team.precision if team.arithmetic == "int8" else "float"
        self._packed = Tensors.derived(
            f"{name}-{precision}{share}", files, _PACKED_BY, lambda: self._entries(reopen())
        )

    def layer(self, part: Part) -> GemmLayer:
        name, rows, bias = self._names[part.linear], _slice(part.outputs), None
        if part.biased and part.linear.bias is not None:
            bias = self.floats(f"{name}.bias", part.linear.bias.shape)[rows]
        matrices = [self._matrix(part, inputs) for inputs in part.inputs]
        if not (lora := self._loras.get(name)) or not lora.up[rows].any():
            return GemmLayer(matrices, bias)
        used = lora.up[rows].any(dim=0)  # of a fused layer, the other parts' ranks are not
        down, up = lora.down[used].numpy(), lora.up[rows][:, used].numpy()
        padding = (0, -len(down) % LANES)
        downs = [Matrix.of(np.pad(down[:, _slice(own)], (padding, (0, 0)))) for own in part.inputs]
        return GemmLayer(
            matrices, bias, (GemmLayer(downs), Matrix.of(np.pad(up, ((0, 0), padding))))
        )

    def _add(self, part: Part) -> Part:
        self._parts.append(part)
        return part

    def _shares(self, widths: tuple[int, ...]) -> tuple[range, ...]:
        return tuple(map(self.team.own_features, accumulate(widths, initial=0), widths))

    def _key(self, part: Part, inputs: range) -> str:
        rows = f"{part.outputs.start}:{part.outputs.stop}"
        return f"{self._names[part.linear]}[{rows},{inputs.start}:{inputs.stop}]"

    def _weight(self, source: Source, linear: nn.Linear) -> Array | Quantized:
        return _tensor(source, f"{self._names[linear]}.weight", linear.weight.shape)

    def _entries(self, source: Source) -> Iterator[tuple[str, Array]]:
        for linear, parts in groupby(self._parts, lambda part: part.linear):
            weight = self._weight(source, linear)
            for part in parts:
                for inputs in part.inputs:
                    own = _cut(weight, part.outputs, inputs)
                    yield from self._rounded(self._key(part, inputs), own, part.bulk)

    def _rounded(
        self, key: str, weight: Array | Quantized, bulk: bool
    ) -> Iterator[tuple[str, Array]]:
        if isinstance(weight, Quantized):
            yield from weight.entries(key)
        elif self.team.precision == "int4" and weight.shape[1] % GROUP == 0:
            yield from quantize(weight, "int4" if bulk else "int8").entries(key)
        elif self.team.precision == "int8" and bulk:
            yield f"{key}.spans", Int8Spans.packed(Matrix.in_place(weight), self.team.pool).data

    def _matrix(self, part: Part, inputs: range) -> Matrix:
        key, shape = self._key(part, inputs), (len(part.outputs), len(inputs))
        if (spans := self._packed.get(f"{key}.spans")) is not None:
            return Int8Spans(spans, "int8", *shape)
        if packed := Matrix.read(self._packed, key):
            return packed
        own = _cut(self._weight(self._source, part.linear), part.outputs, inputs)
        return Matrix.of(own) if isinstance(own, Quantized) else Matrix.in_place(own)


def _slice(numbers: range) -> slice:
    return slice(numbers.start, numbers.stop)


def _tensor(source: Source, name: str, shape: torch.Size) -> Array | Quantized:
    if (tensor := source.tensors.get(name)) is None:
        raise InvalidRequest(f"the checkpoint has no float tensor {name}")
    if (found := (tensor.codes if isinstance(tensor, Quantized) else tensor).shape) != shape:
        raise InvalidRequest(f"{name} has shape {found}, but the config says {tuple(shape)}")
    return tensor


def _cut(weight: Array | Quantized, outputs: range, inputs: range) -> Array | Quantized:
    if not isinstance(weight, Quantized):
        return weight[_slice(outputs), _slice(inputs)]
    rows = weight[_slice(outputs)]
    if inputs.start % weight.unit or inputs.stop % weight.unit:  # through a K-quant's blocks
        return quantize(rows.floats()[:, _slice(inputs)], "int8")
    return rows.columns(inputs.start, inputs.stop)
