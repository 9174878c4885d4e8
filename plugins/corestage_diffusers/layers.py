"""Layers that compute from weights as the checkpoint stores them, or from int8."""

from functools import cache, reduce

import torch
from torch import Tensor, nn

from corestage_diffusers.sources import LowRank
from corestage_runtime import kernel_names

_WIDENED = 1536  # outputs turned into float32 at a time. MKL is far slower on odd numbers
_ROTATED = 64  # inputs that are mixed before they are rounded


class Replacement(nn.Module):
    def __init__(self, stored: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.bias = None if bias is None else bias.detach().float()
        self.out_features, self.in_features = stored.shape
        # Models ask a layer's weight for its type and shape. Any use of its values will show.
        self.weight = nn.Parameter(torch.tensor(torch.nan).expand(stored.shape), False)


class Mapped(Replacement):
    """Its weight stays in the file, whose pages the kernel can drop and share."""

    def __init__(self, stored: Tensor, bias: Tensor | None = None) -> None:
        super().__init__(stored, bias)
        self.stored = stored.detach()


class MappedEmbedding(Mapped):
    def forward(self, ids: Tensor) -> Tensor:
        return self.stored[ids].float()


class Float32Linear(Mapped):
    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self.in_features).float().contiguous()
        out = rows.new_empty(len(rows), self.out_features)
        for weight, part in zip(self.stored.split(_WIDENED), out.split(_WIDENED, 1), strict=True):
            torch.mm(rows, weight.float().T, out=part)
        if self.bias is not None:
            out += self.bias
        return out.view(*x.shape[:-1], self.out_features)


class Bfloat16Linear(Mapped):
    def forward(self, x: Tensor) -> Tensor:
        out = nn.functional.linear(x.bfloat16(), self.stored.bfloat16()).float()
        return out if self.bias is None else out.add_(self.bias)


class Int8Linear(Replacement):
    """Each output has a scale, and so has each row of input.

    A few channels of a diffusion transformer are far larger than the rest, and would use up a row's
    range. Rotating inputs and weights alike spreads them out, and leaves the product as it was.
    """

    def __init__(self, stored: Tensor, bias: Tensor | None) -> None:
        super().__init__(stored, bias)
        # Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights overflow.
        levels = 127 if {"avx512", "avxvnni", "neon"} & set(kernel_names()) else 63
        parts = [_round(part.float(), levels) for part in stored.detach().split(256)]
        values = torch.cat([part.to(torch.int8) for part, _ in parts])
        self._packed = torch.ops.onednn.qlinear_prepack(values, None)
        self._scales = torch.cat([scales for _, scales in parts]).flatten()
        self._zeros = torch.zeros(len(stored), dtype=torch.long)

    @staticmethod
    def fits(stored: Tensor) -> bool:
        return stored.shape[1] % _ROTATED == 0

    def forward(self, x: Tensor) -> Tensor:
        values, scales = _round(x.reshape(-1, self.in_features), 127)
        inputs = (values.add_(128).to(torch.uint8), 1.0, 128)
        weights = (self._packed, self._scales, self._zeros, None)
        out: Tensor = torch.ops.onednn.qlinear_pointwise(
            *inputs, *weights, 1.0, 0, torch.float32, "none", [], ""
        )
        out = (
            out.mul_(scales)
            if self.bias is None
            else torch.addcmul(self.bias, out, scales, out=out)
        )
        return out.view(*x.shape[:-1], self.out_features)


def add_low_rank(lora: LowRank, _: nn.Module, inputs: tuple[Tensor], out: Tensor) -> Tensor:
    """A layer's forward hook."""
    return out.add_(inputs[0].float() @ lora.down.T @ lora.up.T)


def _round(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Rotated rows as whole numbers up to `levels`, and each row's scale."""
    rotated = (rows.reshape(-1, _ROTATED) @ _hadamard()).view(rows.shape)
    peaks = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    scales = peaks.clamp_(min=1e-20) / levels
    return rotated.div_(scales).round_(), scales


@cache
def _hadamard() -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    return reduce(torch.kron, [pair] * (_ROTATED.bit_length() - 1))
