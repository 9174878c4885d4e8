"""Qwen3 as a text encoder: one engine program, which ends at the last layer that is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from corestage_runtime import Array, Blocks, KVCache, Pool, Program, Rows, Tensors, Weights, widened

_EMBEDDING = "model.embed_tokens.weight"
_MASKED = -1e30  # an attention score. Where all are masked, minus infinity would give NaN


class _Section(nn.Module):
    """A module, so that hooks run between layers."""

    def __init__(self, program: Program, number: int) -> None:
        super().__init__()
        self._program, self._number = program, number

    def forward(self, x: Array, angles: Array, cache: KVCache) -> None:
        self._program.run([x, angles], [Rows(len(x), [cache])], self._number)


class Qwen3Encoder(nn.Module):
    """Called as transformers' model is. The hidden states past `depth` layers are None."""

    dtype, device = torch.float32, torch.device("cpu")

    def __init__(
        self,
        files: Sequence[Path],
        config: Mapping[str, Any],
        depth: int,
        precision: str,
        pool: Pool,
    ) -> None:
        super().__init__()
        used = rf"\.layers\.({'|'.join(map(str, range(depth)))})\."
        weights = Weights.load(f"qwen3-encoder-{depth}", files, precision, used, _prefixed)
        weights.tensors.check(_EMBEDDING, (config["vocab_size"], config["hidden_size"]))
        # Nothing is decoded afterwards, so each layer's keys and values overwrite the last one's.
        net = Blocks(weights, "model", {**config, "num_hidden_layers": 1}, exact=True)
        x, angles = net.x, net.angles(config)
        for number in range(depth):
            layer = replace(net.layers[0], name=f"layers.{number}")
            normed = net.norm(x, f"{layer.name}.input_layernorm")
            net.attention(normed, layer, angles, head_norms=True, add_to=x)
            normed = net.norm(x, f"{layer.name}.post_attention_layernorm")
            net.feed_forward(normed, layer, config["hidden_act"], add_to=x)
            net.ops.mark()
        program = net.ops.build(pool)
        self.layers = nn.ModuleList(_Section(program, number) for number in range(depth))
        self.matrices = net.matrices
        self._table, self._layout = weights.tensors[_EMBEDDING], net.layout
        self._rotary, self._skipped = net.rotaries[0], config["num_hidden_layers"] - depth

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> Any:
        prompts = map(self._states, input_ids.numpy(), attention_mask.numpy())
        states = [torch.from_numpy(np.stack(layer)) for layer in zip(*prompts, strict=True)]
        return BaseModelOutput(hidden_states=(*states, *[None] * self._skipped))

    def _states(self, tokens: Array, mask: Array) -> list[Array]:
        """[positions, width] before the first layer, and after each."""
        cache = KVCache(self._layout, len(tokens), bias=np.where(mask, 0, _MASKED))
        angles = self._rotary.angles(np.arange(len(tokens)), np.zeros(len(tokens), bool))
        states = [widened(self._table[tokens])]
        for layer in self.layers:
            states.append(states[-1].copy())
            layer(states[-1], angles, cache)
        return states


def _prefixed(tensors: Tensors) -> Tensors:
    """A model that was saved without its head has no prefix."""
    return Tensors({f"model.{name.removeprefix('model.')}": t for name, t in tensors.items()})
