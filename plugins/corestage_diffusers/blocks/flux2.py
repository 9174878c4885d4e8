"""FLUX.2's blocks. They share their modulation, which the transformer gives them."""

from typing import Any

from torch import Tensor

from corestage_diffusers.blocks.block import Block, Tokens, real_angles
from corestage_diffusers.blocks.program import FeedForward
from corestage_diffusers.blocks.streams import (
    Attention,
    ParallelStream,
    Stream,
    adaptive,
    attention_of,
    rms_norm,
)
from corestage_diffusers.blocks.weights import Weights


class DoubleBlock(Block):
    def __init__(self, weights: Weights, block: Any) -> None:
        def stream(layers: Any, added: bool) -> Stream:
            halves = [layers.linear_out.in_features] * 2
            hidden = FeedForward("silu", *weights.by_outputs(layers.linear_in, *halves))
            down = weights.by_inputs(layers.linear_out)
            return Stream(attention_of(weights, block.attn, added), hidden, down, block.norm1.eps)

        super().__init__(weights, stream(block.ff_context, True), stream(block.ff, False))

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        temb_mod_img: Tensor,
        temb_mod_txt: Tensor,
        image_rotary_emb: tuple[Tensor, Tensor],
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        texts, images = encoder_hidden_states.contiguous(), hidden_states.contiguous()
        angles, (_batch, length, width) = real_angles(*image_rotary_emb), texts.shape
        for i, (text, image) in enumerate(zip(texts.numpy(), images.numpy(), strict=True)):
            self._run(
                Tokens(self.streams[0], text, angles[:length], adaptive(temb_mod_txt[i], width)),
                Tokens(self.streams[1], image, angles[length:], adaptive(temb_mod_img[i], width)),
            )
        return texts, images


class SingleBlock(Block):
    def __init__(self, weights: Weights, block: Any) -> None:
        attn = block.attn
        heads, features = attn.inner_dim, attn.mlp_hidden_dim
        *qkv, first, up = weights.by_outputs(attn.to_qkv_mlp_proj, *[heads] * 3, *[features] * 2)
        out = weights.by_inputs(attn.to_out, heads, features)
        attention = Attention(attn.head_dim, qkv, rms_norm(attn.norm_q), rms_norm(attn.norm_k), out)
        hidden = FeedForward("silu", first, up)
        super().__init__(weights, ParallelStream(attention, hidden, block.norm.eps))

    def forward(
        self,
        hidden_states: Tensor,
        temb_mod: Tensor,
        image_rotary_emb: tuple[Tensor, Tensor],
        **_: Any,
    ) -> Tensor:
        batch, angles = hidden_states.contiguous(), real_angles(*image_rotary_emb)
        for x, modulation in zip(batch.numpy(), temb_mod, strict=True):
            self._run(Tokens(self.streams[0], x, angles, adaptive(modulation, x.shape[1])))
        return batch
