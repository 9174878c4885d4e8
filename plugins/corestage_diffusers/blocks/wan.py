"""Wan's block, which attends to the text between its two usual parts."""

from typing import Any

from torch import Tensor

from corestage_diffusers.blocks.block import Block, Tokens, real_angles, runs_of
from corestage_diffusers.blocks.program import BlockProgram
from corestage_diffusers.blocks.streams import Stream, adaptive, attention_of, gelu_layers
from corestage_diffusers.blocks.weights import Weights
from corestage_runtime import Array, Buffer, Norm, aligned_empty, flash_attention

_TELLING = 64  # numbers of a token's modulation, which are enough to tell timesteps apart


class _CrossStream(Stream):
    def __init__(self, weights: Weights, block: Any) -> None:
        attention, norm = attention_of(weights, block.attn1), block.norm2
        super().__init__(attention, *gelu_layers(weights, block.ffn), block.norm1.eps)
        self._team, self._cross = weights.team, attention_of(weights, block.attn2)
        self._cross_norm = Norm(norm.weight.detach().numpy(), norm.eps, norm.bias.detach().numpy())
        self._text: list[Array] = []  # its keys and values

    def build(self, weights: Weights) -> None:
        super().build(weights)
        self._project_text = net = BlockProgram(weights)
        text = net.argument(self.width)
        keys, values = net.argument(self._cross.width), net.argument(self._cross.width)
        net.project(text, self._cross.qkv[1], keys)
        net.project(text, self._cross.qkv[2], values)
        net.norm_heads(keys, self._cross.key_norm)

    def read(self, text: Array) -> None:
        self._text = list(aligned_empty((2, len(text), self._cross.width)))
        self._project_text(text, *self._text)

    def forget(self) -> None:
        self._text = []

    def _describe_middle(self, net: BlockProgram, x: Buffer) -> None:
        queries = net.argument(self._cross.width)
        net.project(net.norm(x, self._cross_norm), self._cross.qkv[0], queries)
        net.norm_heads(queries, self._cross.query_norm)
        net.pause(queries, self._attend)
        net.add(x, [queries], self._cross.out, gate=None)

    def _attend(self, queries: Array) -> None:
        team = self._team
        flash_attention(team.pool, team.arithmetic, self._cross.head_size, queries, *self._text)


class WanBlock(Block):
    def __init__(self, weights: Weights, block: Any) -> None:
        self._stream = _CrossStream(weights, block)
        super().__init__(weights, self._stream)
        self._table: Tensor = block.scale_shift_table.detach()[0]

    def forward(
        self, videos: Tensor, texts: Tensor, temb: Tensor, rotary_emb: tuple[Tensor, Tensor]
    ) -> Tensor:
        """`temb` is [batch, 6, width], or has that for each token where a first frame is given."""
        videos, angles = videos.contiguous(), real_angles(*rotary_emb)
        for x, text, times in zip(videos.numpy(), texts.contiguous().numpy(), temb, strict=True):
            each = times.expand(len(x), -1, -1)
            sequence = [
                Tokens(
                    self._stream, x, angles, adaptive(self._table + each[run.start], x.shape[1])
                )[run]
                for run in runs_of(each[:, 0, :_TELLING].numpy())
            ]
            self._stream.read(text)
            self._run(*sequence)
        self._stream.forget()
        return videos
