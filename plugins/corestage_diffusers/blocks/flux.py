"""FLUX.1's blocks."""

from typing import Any

from torch import Tensor, nn

from corestage_diffusers.blocks.block import Block, Tokens, real_angles
from corestage_diffusers.blocks.program import FeedForward
from corestage_diffusers.blocks.streams import (
    Attention,
    ParallelStream,
    Stream,
    adaptive,
    attention_of,
    gelu_layers,
    rms_norm,
)
from corestage_diffusers.blocks.weights import Weights


class _FluxBlock(Block):
    """Its first stream and modulation are the text's, and its last ones the image's."""

    def __init__(self, weights: Weights, streams: list[Stream], norms: list[Any]) -> None:
        super().__init__(weights, *streams)
        self.modulations = nn.ModuleList(nn.Sequential(norm.silu, norm.linear) for norm in norms)

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        temb: Tensor,
        image_rotary_emb: tuple[Tensor, Tensor],
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        texts, images = encoder_hidden_states.contiguous(), hidden_states.contiguous()
        angles, (_batch, length, width) = real_angles(*image_rotary_emb), texts.shape
        for i, (text, image) in enumerate(zip(texts.numpy(), images.numpy(), strict=True)):
            vectors = [adaptive(modulation(temb[i]), width) for modulation in self.modulations]
            self._run(
                Tokens(self.streams[0], text, angles[:length], vectors[0]),
                Tokens(self.streams[-1], image, angles[length:], vectors[-1]),
            )
        return texts, images


class DoubleBlock(_FluxBlock):
    def __init__(self, weights: Weights, block: Any) -> None:
        def stream(layers: Any, added: bool) -> Stream:
            attention = attention_of(weights, block.attn, added)
            return Stream(attention, *gelu_layers(weights, layers), block.norm2.eps)

        streams = [stream(block.ff_context, True), stream(block.ff, False)]
        super().__init__(weights, streams, [block.norm1_context, block.norm1])


class SingleBlock(_FluxBlock):
    def __init__(self, weights: Weights, block: Any) -> None:
        attn = block.attn
        qkv = [weights.by_outputs(linear)[0] for linear in (attn.to_q, attn.to_k, attn.to_v)]
        out = weights.by_inputs(block.proj_out, attn.inner_dim, block.mlp_hidden_dim)
        attention = Attention(attn.head_dim, qkv, rms_norm(attn.norm_q), rms_norm(attn.norm_k), out)
        hidden = FeedForward("gelu_tanh", *weights.by_outputs(block.proj_mlp))
        stream = ParallelStream(attention, hidden, block.norm.norm.eps)
        super().__init__(weights, [stream], [block.norm])
