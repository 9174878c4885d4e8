"""Run a VAE's convolutions on the engine, inside diffusers' own modules.

Pictures pass between those as [1, channels, height, width] views of the engine's arrays, which have
their channels last. A group norm costs no pass of its own: one convolution measures its result, and
the next scales what it reads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from corestage_runtime import Array, Convolution2d, Moments, Pool

_PLAIN_BLOCKS = {"DownEncoderBlock2D", "UpDecoderBlock2D"}


def put_on_engine(vae: Any, pool: Pool, bfloat16: bool) -> None:
    """Layers of any other kind stay on torch."""
    config, engine = vae.config, _Engine(pool, bfloat16)
    match type(vae).__name__:
        case "AutoencoderKL" | "AutoencoderKLFlux2":
            blocks = {*config.down_block_types, *config.up_block_types}
            if blocks == _PLAIN_BLOCKS and config.act_fn == "silu":
                engine.take_half(vae.encoder)
                engine.take_half(vae.decoder)
        case "AutoencoderKLWan" | "AutoencoderKLQwenImage":
            engine.take_causal(vae)


class _Engine:
    """Gives the functions that replace layers' own, and frees the weights that it has packed."""

    def __init__(self, pool: Pool, bfloat16: bool) -> None:
        self._pool, self._bfloat16 = pool, bfloat16

    def take_half(self, half: Any) -> None:
        """An encoder or a decoder."""
        half.forward = _one_by_one(half.forward)
        half.conv_in.forward = self._plain(half.conv_in)
        for layer in half.modules():
            match type(layer).__name__:
                case "ResnetBlock2D":
                    layer.forward = self._resnet(layer)
                case "Upsample2D":
                    layer.forward = self._plain(layer.conv, doubling=True)
                case "Attention" if self._bfloat16:
                    layer.forward = torch.autocast("cpu", torch.bfloat16)(layer.forward)
        last, norm = self._packed(half.conv_out, activation="silu"), half.conv_norm_out
        half.conv_norm_out = half.conv_act = nn.Identity()
        half.conv_out.forward = lambda x: _convolve(last, x, norm)

    def take_causal(self, vae: Any) -> None:
        """Its norms are over each pixel's channels, and stay on torch."""
        for layer in vae.modules():
            if isinstance(layer, nn.Conv3d) and layer.kernel_size == (3, 3, 3):
                layer.forward = _one_by_one(self._causal(layer))  # type: ignore[method-assign]
            elif getattr(layer, "mode", "") in ("upsample2d", "upsample3d"):
                layer.resample.forward = _one_by_one(self._plain(layer.resample[1], doubling=True))

    def _plain(self, layer: Any, doubling: bool = False) -> Callable[..., Tensor]:
        convolution = self._packed(layer, doubling=doubling)
        return lambda x, *_: _convolve(convolution, x)

    def _resnet(self, block: Any) -> Callable[..., Tensor]:
        first, second = (self._packed(c, activation="silu") for c in (block.conv1, block.conv2))
        shortcut = block.conv_shortcut and self._packed(block.conv_shortcut)

        def forward(x: Tensor, *_: object, **__: object) -> Tensor:
            """It may write over `x`."""
            inner = _convolve(first, x, block.norm1)
            residual = shortcut(_array(x)) if shortcut else _array(x)
            return _convolve(second, inner, block.norm2, residual)

        return forward

    def _causal(self, layer: Any) -> Callable[..., Tensor]:
        """A frame's result is a sum over itself and those of the two before it that exist."""
        weight, bias = _taken(layer)
        own, *earlier = (
            Convolution2d(self._pool, weight[:, :, tap], own_bias, bfloat16=self._bfloat16)
            for tap, own_bias in ((2, bias), (1, None), (0, None))
        )

        def forward(x: Tensor, before: Tensor | None = None) -> Tensor:
            parts = [x] if before is None else [before, x]
            frames = [_array(frame) for part in parts for frame in part.unbind(2)]
            made = []
            for now in range(len(frames) - x.shape[2], len(frames)):
                made.append(own(frames[now]))
                for convolution, frame in zip(earlier, reversed(frames[:now]), strict=False):
                    convolution(frame, add_to=made[-1])
            video = np.stack(made) if len(made) > 1 else made[0][None]
            return torch.from_numpy(video[None]).permute(0, 4, 1, 2, 3)

        return forward

    def _packed(self, layer: Any, **how: Any) -> Convolution2d:
        return Convolution2d(self._pool, *_taken(layer), bfloat16=self._bfloat16, **how)


def _one_by_one(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lets a function of one picture take a batch, in each of its tensors."""

    def batched(*given: Tensor | None) -> Tensor:
        tensors = [tensor.split(1) for tensor in given if tensor is not None]
        made = [forward(*own) for own in zip(*tensors, strict=True)]
        return torch.cat(made) if len(made) > 1 else made[0]

    return batched


def _taken(layer: Any) -> tuple[Array, Array]:
    """A layer's weight and bias. The weight that it keeps has no memory, and would show if used."""
    weight = layer.weight.detach().numpy()
    layer.weight = nn.Parameter(torch.tensor(torch.nan).expand(weight.shape), False)
    return weight, layer.bias.detach().numpy()


def _array(picture: Tensor) -> Array:
    """[height, width, channels]. It is a copy only if torch made the picture otherwise."""
    return picture[0].permute(1, 2, 0).contiguous().numpy()


def _convolve(
    convolution: Convolution2d, x: Tensor, norm: Any = None, add_to: Array | None = None
) -> Tensor:
    affine, moments = norm and _affine(norm, x), Moments.unknown()
    made = convolution(_array(x), affine=affine, add_to=add_to, moments=moments)
    result: Any = torch.from_numpy(made[None]).permute(0, 3, 1, 2)
    result.moments = moments
    return result  # type: ignore[no-any-return]


def _affine(norm: Any, x: Tensor) -> tuple[Array, Array]:
    """What a group norm multiplies each of this picture's channels by, and then adds."""
    if (moments := getattr(x, "moments", None)) is None:
        variance, mean = torch.var_mean(x[0], (1, 2), correction=0)
        moments = Moments(mean.numpy(), variance.numpy())
    means, variances = (v.reshape(norm.num_groups, -1) for v in (moments.mean, moments.variance))
    spread = np.sqrt(variances.mean(axis=1) + means.var(axis=1) + norm.eps)
    scale = norm.weight.detach().numpy() / spread.repeat(means.shape[1])
    return scale, norm.bias.detach().numpy() - scale * means.mean(axis=1).repeat(means.shape[1])
