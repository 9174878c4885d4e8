"""A stream is the weights of a block that one kind of token meets, around attention."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from corestage_diffusers.blocks.program import BlockProgram, FeedForward
from corestage_diffusers.blocks.weights import Part, Weights
from corestage_runtime import Array, Buffer, Norm


@dataclass(frozen=True)
class Attention:
    head_size: int
    qkv: list[Part]
    query_norm: Norm
    key_norm: Norm
    out: Part

    @property
    def width(self) -> int:
        """Of this rank's heads."""
        return len(self.qkv[0].outputs)


def rms_norm(module: Any) -> Norm:
    return Norm(module.weight.detach().numpy(), module.eps)


def attention_of(weights: Weights, module: Any, added: bool = False) -> Attention:
    """Of diffusers' usual layers, or of those that are `added` for the text's tokens."""
    if added:
        linears = module.add_q_proj, module.add_k_proj, module.add_v_proj
        norms, out = (module.norm_added_q, module.norm_added_k), module.to_add_out
    else:
        linears = module.to_q, module.to_k, module.to_v
        norms, out = (module.norm_q, module.norm_k), module.to_out[0]
    qkv = [part for linear in linears for part in weights.by_outputs(linear)]
    size = module.inner_dim // module.heads
    return Attention(size, qkv, rms_norm(norms[0]), rms_norm(norms[1]), weights.by_inputs(out))


def gelu_layers(weights: Weights, module: Any) -> tuple[FeedForward, Part]:
    """Of diffusers' FeedForward."""
    hidden = FeedForward("gelu_tanh", *weights.by_outputs(module.net[0].proj))
    return hidden, weights.by_inputs(module.net[2])


def adaptive(modulation: Tensor, width: int) -> Array:
    """A shift, a scale and a gate for each part of a block, with 1 added to the scales."""
    vectors = modulation.numpy().reshape(-1, width).copy()
    vectors[1::3] += 1
    return vectors


class Stream:
    """Attention and then a feed-forward part, each between an adaptive LayerNorm and a gate."""

    vector_count = 6

    def __init__(
        self, attention: Attention, hidden: FeedForward, down: Part, epsilon: float
    ) -> None:
        self.attention, self._hidden, self._down, self._epsilon = attention, hidden, down, epsilon
        self.width = len(attention.out.outputs)
        self.vectors = np.zeros((self.vector_count, self.width), np.float32)
        """The modulation, which the programs read at each run."""

    def build(self, weights: Weights) -> None:
        """`before` takes x, angles, queries, keys and values; `after` takes x and what it saw."""
        attention = self.attention
        self.before = net = BlockProgram(weights)
        x, angles = net.argument(self.width), net.argument(attention.head_size)
        qkv = [net.argument(attention.width) for _ in attention.qkv]
        normed = net.norm(x, self._norm(0))
        for part, out in zip(attention.qkv, qkv, strict=True):
            net.project(normed, part, out)
        for heads, norm in ((qkv[0], attention.query_norm), (qkv[1], attention.key_norm)):
            net.norm_heads(heads, norm)
            net.rotate(heads, angles, attention.head_size, interleaved=True)
        self.after = net = BlockProgram(weights)
        self._describe_after(net, net.argument(self.width), net.argument(attention.width))

    def _norm(self, part: int) -> Norm:
        return Norm(self.vectors[3 * part + 1], self._epsilon, self.vectors[3 * part])

    def _describe_after(self, net: BlockProgram, x: Buffer, attended: Buffer) -> None:
        net.add(x, [attended], self.attention.out, self.vectors[2])
        self._describe_middle(net, x)
        hidden = net.hidden(net.norm(x, self._norm(1)), self._hidden)
        net.add(x, [hidden], self._down, self.vectors[5])

    def _describe_middle(self, net: BlockProgram, x: Buffer) -> None:
        """What comes between the two parts."""


class ParallelStream(Stream):
    """Both parts read the same norm, and end in the same layer."""

    vector_count = 3

    def __init__(self, attention: Attention, hidden: FeedForward, epsilon: float) -> None:
        super().__init__(attention, hidden, attention.out, epsilon)

    def _describe_after(self, net: BlockProgram, x: Buffer, attended: Buffer) -> None:
        hidden = net.hidden(net.norm(x, self._norm(0)), self._hidden)
        net.add(x, [attended, hidden], self._down, self.vectors[2])
