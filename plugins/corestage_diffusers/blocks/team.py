"""What a rank computes with, and its share of each block.

With tensor parallelism it has some of the heads and of the hidden features, for every token. With
sequence parallelism (Ulysses) it has some of the tokens, and trades them for heads in attention.
"""

from dataclasses import dataclass

import torch

from corestage_diffusers.collectives import Group
from corestage_runtime import GROUP, Array, Pool, flash_attention


@dataclass(frozen=True)
class Team:
    pool: Pool
    precision: str
    group: Group
    shares_tokens: bool

    @property
    def arithmetic(self) -> str:
        return "int8" if self.precision == "int4" else self.precision

    @property
    def shares_layers(self) -> bool:
        return self.group.size > 1 and not self.shares_tokens

    @property
    def adds_once(self) -> bool:
        """Whether this rank adds what a sum over the ranks must hold once: biases and residuals."""
        return not (self.shares_layers and self.group.rank)

    def own_features(self, start: int, count: int) -> range:
        rank, size = (self.group.rank, self.group.size) if self.shares_layers else (0, 1)
        first, end = (start + count // GROUP * r // size * GROUP for r in (rank, rank + 1))
        return range(first, end)

    def own_tokens(self, total: int) -> range:
        """All ranks have as many, so the last one's may go past the end."""
        rank, size = (self.group.rank, self.group.size) if self.shares_tokens else (0, 1)
        count = -(-total // size)
        return range(rank * count, (rank + 1) * count)

    def attend(self, head_size: int, qkv: Array, total: int) -> Array:
        """[3, own tokens, width] -> [own tokens, width], over all ranks' `total` tokens."""
        if not self.shares_tokens:
            flash_attention(self.pool, self.arithmetic, head_size, *qkv)
            return qkv[0]  # type: ignore[no-any-return]
        by_rank = torch.from_numpy(qkv).unflatten(2, (self.group.size, -1)).transpose(1, 2)
        own_heads = [self.group.all_to_all(part.contiguous()) for part in by_rank]
        arrays = (part.flatten(0, 1)[:total].numpy() for part in own_heads)
        flash_attention(self.pool, self.arithmetic, head_size, *arrays)
        return self.group.all_to_all(own_heads[0]).transpose(0, 1).flatten(1).contiguous().numpy()
