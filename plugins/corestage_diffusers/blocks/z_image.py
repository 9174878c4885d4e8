"""Z-Image's block, which has an RMSNorm on each side of each part."""

from typing import Any

import numpy as np
from torch import Tensor

from corestage_diffusers.blocks.block import Block, Tokens, complex_angles
from corestage_diffusers.blocks.program import BlockProgram, FeedForward
from corestage_diffusers.blocks.streams import Stream, attention_of, rms_norm
from corestage_diffusers.blocks.weights import Weights
from corestage_runtime import Buffer, Norm


class _SandwichStream(Stream):
    """Its vectors are the four norms' weights, times their scales and gates."""

    vector_count = 4

    def _norm(self, part: int) -> Norm:
        return Norm(self.vectors[2 * part], self._epsilon)

    def _describe_after(self, net: BlockProgram, x: Buffer, attended: Buffer) -> None:
        net.add_normed(x, [attended], self.attention.out, Norm(self.vectors[1], self._epsilon))
        hidden = net.hidden(net.norm(x, self._norm(1)), self._hidden)
        net.add_normed(x, [hidden], self._down, Norm(self.vectors[3], self._epsilon))


class ZImageBlock(Block):
    def __init__(self, weights: Weights, block: Any) -> None:
        layers, attention = block.feed_forward, attention_of(weights, block.attention)
        hidden = FeedForward("silu", *weights.by_outputs(layers.w1), *weights.by_outputs(layers.w3))
        down, epsilon = weights.by_inputs(layers.w2), block.ffn_norm1.eps
        super().__init__(weights, _SandwichStream(attention, hidden, down, epsilon))
        norms = block.attention_norm1, block.attention_norm2, block.ffn_norm1, block.ffn_norm2
        self._norm_weights = np.stack([rms_norm(norm).weight for norm in norms])
        self.modulation = block.adaLN_modulation if block.modulation else None

    def forward(
        self, x: Tensor, mask: Tensor | None, turns: Tensor, time: Tensor | None = None, *_: Any
    ) -> Tensor:
        """`mask` hides the padding at the end of a batch's shorter sequences."""
        x = x.contiguous()
        for i, rows in enumerate(x.numpy()):
            vectors = self._norm_weights.copy()
            if self.modulation and time is not None:
                factors = self.modulation(time[i]).numpy().reshape(vectors.shape)
                vectors[0::2] *= 1 + factors[0::2]
                vectors[1::2] *= np.tanh(factors[1::2])
            length = len(rows) if mask is None else int(mask[i].sum())
            self._run(Tokens(self.streams[0], rows, complex_angles(turns[i]), vectors)[:length])
        return x
