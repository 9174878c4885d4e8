"""Qwen-Image's block."""

from typing import Any

import torch
from torch import Tensor

from corestage_diffusers.blocks.block import Block, Tokens, complex_angles, runs_of
from corestage_diffusers.blocks.streams import Stream, adaptive, attention_of, gelu_layers
from corestage_diffusers.blocks.weights import Weights


class QwenImageBlock(Block):
    def __init__(self, weights: Weights, block: Any) -> None:
        def stream(layers: Any, added: bool) -> Stream:
            attention = attention_of(weights, block.attn, added)
            return Stream(attention, *gelu_layers(weights, layers), block.img_norm1.eps)

        super().__init__(weights, stream(block.txt_mlp, True), stream(block.img_mlp, False))
        self.txt_mod, self.img_mod = block.txt_mod, block.img_mod

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        encoder_hidden_states_mask: Tensor | None,
        temb: Tensor,
        image_rotary_emb: tuple[Tensor, Tensor],
        modulate_index: Tensor | None = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        """`modulate_index` is 1 for a photo's tokens, whose `temb` is in the second half."""
        texts, images = encoder_hidden_states.contiguous(), hidden_states.contiguous()
        image_angles, text_angles = map(complex_angles, image_rotary_emb)
        (batch, _length, width), mask = texts.shape, encoder_hidden_states_mask
        seen = (torch.ones(texts.shape[:2], dtype=torch.bool) if mask is None else mask).numpy()
        kinds = torch.zeros(images.shape[:2]) if modulate_index is None else modulate_index
        for i, (text, image) in enumerate(zip(texts.numpy(), images.numpy(), strict=True)):
            words = Tokens(
                self.streams[0], text, text_angles, adaptive(self.txt_mod(temb[i]), width)
            )
            sequence = [words[run] for run in runs_of(seen[i, :, None]) if seen[i, run.start]]
            for run in runs_of(kinds[i, :, None].numpy()):
                vectors = adaptive(self.img_mod(temb[i + batch * int(kinds[i, run.start])]), width)
                sequence.append(Tokens(self.streams[1], image, image_angles, vectors)[run])
            self._run(*sequence)
        return texts, images
