"""Some of a block's work as an engine program, which pauses where the ranks must meet."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from corestage_diffusers.blocks.weights import Part, Weights
from corestage_runtime import Activation, Array, Buffer, GemmBuilder, Norm, Program, aligned_empty


@dataclass(frozen=True)
class FeedForward:
    """The hidden features of one: activation(first x), times up x if it has that."""

    activation: Activation
    first: Part
    up: Part | None = None


class BlockProgram(GemmBuilder):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights.team.arithmetic)
        self._weights, self._team = weights, weights.team
        self._pauses: dict[int, list[tuple[Buffer, Callable[[Array], object]]]] = defaultdict(list)

    def __call__(self, *given: Array) -> None:
        """The arguments after those given are its own working memory."""
        spare = [aligned_empty((len(given[0]), x.width)) for x in self._arguments[len(given) :]]
        arrays = [*given, *spare]
        for section in range(self._program.sections):
            self._program.run(arrays, section=section)
            for buffer, change in self._pauses[section]:
                change(arrays[self._arguments.index(buffer)])

    def pause(self, argument: Buffer, change: Callable[[Array], object]) -> None:
        """To change an argument's rows in place. Only arguments outlive a pause."""
        self._pauses[sum(map(bool, self._sections)) - 1].append((argument, change))
        self.mark()

    def project(self, x: Buffer, part: Part, out: Buffer) -> None:
        self.gemm([x], self._weights.layer(part), out=out)

    def hidden(self, x: Buffer, layers: FeedForward) -> Buffer:
        up = self._weights.layer(layers.up) if layers.up else None
        return self.gemm([x], self._weights.layer(layers.first), layers.activation, up=up)

    def add(self, x: Buffer, inputs: Sequence[Buffer], part: Part, gate: Array | None) -> None:
        """x += gate * part inputs"""
        out, add_to = (None, x) if self._team.adds_once else (x, None)
        self.gemm(inputs, self._weights.layer(part), gate=gate, out=out, add_to=add_to)
        self._sum_over_ranks(x)

    def add_normed(self, x: Buffer, inputs: Sequence[Buffer], part: Part, norm: Norm) -> None:
        """x += norm(part inputs)"""
        out = self.argument(x.width) if self._team.shares_layers else None
        result = self.gemm(inputs, self._weights.layer(part), out=out)
        self._sum_over_ranks(result)
        self.norm(result, norm, add_to=x)

    def norm_heads(self, x: Buffer, norm: Norm) -> None:
        """An RMSNorm of an argument, in place: of each head, or of all the ranks' together."""
        if (width := len(norm.weight)) <= x.width:
            self.norm(x, norm, out=x)
            return
        own = self._team.own_features(0, width)
        weight = torch.from_numpy(norm.weight[own.start : own.stop])

        def normalize(rows: Array) -> None:
            y = torch.from_numpy(rows)
            squares = self._team.group.all_reduce(y.square().sum(-1, keepdim=True))
            y.mul_(torch.rsqrt(squares / width + norm.epsilon)).mul_(weight)

        self.pause(x, normalize)

    @cached_property
    def _program(self) -> Program:
        return self.build(self._team.pool)

    def _sum_over_ranks(self, x: Buffer) -> None:
        if self._team.shares_layers:
            self.pause(x, lambda rows: self._team.group.all_reduce(torch.from_numpy(rows)))
