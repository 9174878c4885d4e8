"""What every family's block does: take its tokens to attention together, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from corestage_diffusers.blocks.streams import Stream
from corestage_diffusers.blocks.weights import Weights
from corestage_runtime import Array, aligned_empty

_MOST_ROWS = 4608  # in one run of a program, which bounds its memory


@dataclass(frozen=True)
class Tokens:
    """Neighbours that have the same stream and the same modulation."""

    stream: Stream
    x: Array
    """[tokens, width], which a block changes in place."""
    angles: Array
    """[tokens, head size]: each cosine is followed by its sine."""
    vectors: Array

    def __getitem__(self, rows: slice) -> "Tokens":
        return replace(self, x=self.x[rows], angles=self.angles[rows])


def real_angles(cosines: Tensor, sines: Tensor) -> Array:
    """From two tables that have each number twice."""
    angles = cosines.reshape(-1, cosines.shape[-1]).numpy().astype(np.float32)
    angles[:, 1::2] = sines.reshape(angles.shape).numpy()[:, 1::2]
    return angles


def complex_angles(turns: Tensor) -> Array:
    return np.ascontiguousarray(turns.numpy(), np.complex64).view(np.float32)


def runs_of(rows: Array) -> list[slice]:
    """Of neighbouring rows that are equal."""
    starts = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
    return [slice(start, end) for start, end in pairwise([0, *starts, len(rows)])]


class Block(nn.Module):
    """Stands in for one of diffusers' blocks, and is called as that is."""

    def __init__(self, weights: Weights, *streams: Stream) -> None:
        super().__init__()
        self._team, self.streams = weights.team, streams
        self.last = False
        """In its list, after which every rank needs all of the tokens again."""

    def _run(self, *sequence: Tokens) -> None:
        total, attention = sum(len(tokens.x) for tokens in sequence), self.streams[0].attention
        own = self._team.own_tokens(total)
        qkv = aligned_empty((3, len(own), attention.width))
        for tokens, rows in _pieces(sequence, own):
            tokens.stream.vectors[:] = tokens.vectors
            tokens.stream.before(tokens.x, tokens.angles, *qkv[:, rows])
        attended = self._team.attend(attention.head_size, qkv, total)
        for tokens, rows in _pieces(sequence, own):
            tokens.stream.vectors[:] = tokens.vectors
            tokens.stream.after(tokens.x, attended[rows])
        if self.last and self._team.shares_tokens:
            self._gather(sequence, own, total)

    def _gather(self, sequence: Sequence[Tokens], own: range, total: int) -> None:
        ours = aligned_empty((len(own), self.streams[0].width))
        for tokens, rows in _pieces(sequence, own):
            ours[rows] = tokens.x
        everyones = self._team.group.all_gather(torch.from_numpy(ours)).flatten(0, 1).numpy()
        for tokens, rows in _pieces(sequence, range(total)):
            tokens.x[:] = everyones[rows]


def _pieces(sequence: Sequence[Tokens], wanted: range) -> Iterator[tuple[Tokens, slice]]:
    """Each with its place among the `wanted` tokens."""
    start = 0
    for tokens in sequence:
        first, end = max(wanted.start, start), min(wanted.stop, start + len(tokens.x))
        count = -((first - end) // _MOST_ROWS)
        for i in range(count):
            low, high = (first + (end - first) * k // count for k in (i, i + 1))
            yield tokens[low - start : high - start], slice(low - wanted.start, high - wanted.start)
        start += len(tokens.x)
