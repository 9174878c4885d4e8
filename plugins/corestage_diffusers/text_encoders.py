"""Text encoders in int8 and int4, packed once, and without the work that a pipeline throws away."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from corestage_diffusers.layers import Mapped
from corestage_diffusers.qwen3_encoder import Qwen3Encoder
from corestage_runtime import (
    BFLOAT16,
    Array,
    Linear,
    Matrix,
    Pool,
    Tensors,
    format_for,
    quantize,
)
from corestage_shared.pictures.diffusers_layout import Checkpoint

_KLEIN_DEPTH = 27  # it reads the states after layers 9, 18 and 27
# FLUX's transformers attend to the padding's states too.
_DISCARD_PADDING = ("ZImage", "Wan")


class PackedLinear(Mapped):
    def __init__(self, layer: nn.Linear, matrix: Matrix, pool: Pool) -> None:
        super().__init__(layer.weight, layer.bias)
        self.matrices = [matrix if self.bias is None else matrix.with_bias(self.bias.numpy())]
        self._pool = pool

    def forward(self, x: Tensor) -> Tensor:
        # Built for each call, since a program keeps room for the most rows that it has seen.
        product = Linear(self._pool, self.matrices[0])
        out = product(x.detach().reshape(-1, self.in_features).numpy())
        return torch.from_numpy(out).view(*x.shape[:-1], self.out_features)


def as_program(checkpoint: Checkpoint, name: str, precision: str, pool: Pool) -> nn.Module | None:
    """None for an encoder whose layers transformers must put together."""
    config, pipeline = checkpoint.config(name), str(checkpoint.pipeline)
    plain = config.get("model_type") == "qwen3" and not config.get("use_sliding_window")
    if not plain or precision == "bfloat16" or not pipeline.startswith(("Flux2Klein", "ZImage")):
        return None
    layers = config["num_hidden_layers"]
    depth = _KLEIN_DEPTH if pipeline.startswith("Flux2Klein") else layers - 1
    if not 0 < depth < layers:
        return None
    return Qwen3Encoder(checkpoint.weights(name), config, depth, precision, pool)


def packed_layers(
    model: nn.Module, checkpoint: Checkpoint, name: str, precision: str, pool: Pool
) -> dict[str, nn.Module]:
    """In int8 and int4, the engine's products that can take the place of its linear layers."""
    if precision not in ("int8", "int4"):
        return {}
    linear = {key: layer for key, layer in model.named_modules() if type(layer) is nn.Linear}

    def pack() -> Iterator[tuple[str, Array]]:
        for key, layer in linear.items():
            weight = _array(layer.weight)
            if format := _format(f"{type(model).__name__}.{key}.weight", weight, precision):
                yield from quantize(weight, format).entries(f"{key}.weight")

    code = [__name__, type(model).__module__]
    packed = Tensors.derived(f"encoder-{precision}", checkpoint.weights(name), code, pack)
    return {
        key: PackedLinear(layer, matrix, pool)
        for key, layer in linear.items()
        if (matrix := Matrix.read(packed, f"{key}.weight"))
    }


def skipping_padding(model: nn.Module, checkpoint: Checkpoint) -> nn.Module:
    """Where the pipeline discards the states of the padding, give zeros for them."""
    if str(checkpoint.pipeline).startswith(_DISCARD_PADDING):
        model.forward = _unpadded(model.forward)
    return model


def _unpadded(forward: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(forward)
    def shortened(input_ids: Tensor, attention_mask: Tensor, **how: Any) -> Any:
        used = 1 + max(attention_mask.nonzero()[:, 1].tolist(), default=0)
        out = forward(input_ids[:, :used], attention_mask[:, :used], **how)

        def padded(states: Tensor | None) -> Tensor | None:
            zeros = (0, 0, 0, input_ids.shape[1] - used)
            return None if states is None else nn.functional.pad(states, zeros)

        if "last_hidden_state" in out:
            out.last_hidden_state = padded(out.last_hidden_state)
        if "hidden_states" in out:
            out.hidden_states = tuple(map(padded, out.hidden_states))
        return out

    return shortened


def _format(name: str, weight: Array, precision: str) -> str | None:
    small = "CLIP" in name or ".visual." in name  # four bits would save little for their error
    format = format_for(name, weight, "int8" if small else precision)
    # T5's attention gets a fifth bit, as a decoder's does.
    return "int5" if format == "int4" and ".SelfAttention." in name else format


def _array(weight: Tensor) -> Array:
    if weight.dtype == torch.bfloat16:
        return weight.detach().view(torch.int16).numpy().view(BFLOAT16)
    return weight.detach().numpy()
