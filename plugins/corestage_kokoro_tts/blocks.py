"""The decoder's residual blocks. Each norm spans the utterance, and is steered by the style."""

import numpy as np

from corestage_runtime import (
    Array,
    Convolution,
    Filters,
    InputActivation,
    LeakyReLU,
    Moments,
    Pool,
    Snake,
    Tensors,
)

_EPSILON = 1e-5
_LEAK = LeakyReLU(0.2)
_DILATIONS = (1, 3, 5)


class Layers:
    def __init__(self, pool: Pool, tensors: Tensors) -> None:
        self._pool, self.tensors = pool, tensors

    def convolution(
        self,
        name: str,
        activation: InputActivation = "identity",
        dilation: int = 1,
        causal: bool = False,
    ) -> Convolution:
        filters = Filters.read(self.tensors, name)
        return Convolution(self._pool, filters, activation, dilation=dilation, causal=causal)

    def adain(self, name: str, style: Array, moments: Moments) -> tuple[Array, Array]:
        """Adaptive instance normalisation, as a scale and a shift for each channel."""
        weight, bias = self.tensors[f"{name}.fc.weight"], self.tensors[f"{name}.fc.bias"]
        gamma, beta = (np.einsum("oi,i", weight, style) + bias).reshape(2, -1)
        scale = (1 + gamma) / np.sqrt(moments.variance + _EPSILON)
        return scale, beta - scale * moments.mean


class FrameBlock:
    """Two convolutions beside a projection. One with a `pool` doubles the rate of its rows."""

    def __init__(self, layers: Layers, name: str) -> None:
        self._layers, self._name = layers, name
        self._doubles = f"{name}.pool.weight" in layers.tensors
        self._first = layers.convolution(f"{name}.conv1", "identity" if self._doubles else _LEAK)
        self._second = layers.convolution(f"{name}.conv2", _LEAK)
        self._shortcut = layers.convolution(f"{name}.conv1x1")

    def __call__(self, x: Array, style: Array) -> Array:
        shortcut, moments = self._shortcut(x), Moments.of(x)
        affine = self._layers.adain(f"{self._name}.norm1", style, moments)
        if self._doubles:
            shortcut = shortcut.repeat(2, axis=0)
            x = self._first(self._double(x, *affine), moments=moments)
        else:
            x = self._first(x, affine=affine, moments=moments)
        affine = self._layers.adain(f"{self._name}.norm2", style, moments)
        return self._second(x, affine=affine, residual=shortcut, share=0.5**0.5, out=shortcut)

    def _double(self, x: Array, scale: Array, shift: Array) -> Array:
        """The norm, the activation, and a transposed convolution of each channel by itself."""
        x = x * scale + shift
        x = np.maximum(x, _LEAK.slope * x)
        taps, bias = (self._layers.tensors[f"{self._name}.pool.{p}"] for p in ("weight", "bias"))
        even, odd = x * taps[1] + bias, x * taps[2] + bias
        odd[:-1] += x[1:] * taps[0]
        return np.hstack([even, odd]).reshape(2 * len(x), -1)


class SnakeBlock:
    """Three residual units, each of a dilated convolution and a plain one."""

    def __init__(self, layers: Layers, name: str) -> None:
        def convolution(place: int, unit: int, dilation: int) -> Convolution:
            alpha = layers.tensors[f"{name}.alpha{place}.{unit}"].ravel()
            snake = Snake(alpha, 1 / alpha)
            return layers.convolution(f"{name}.convs{place}.{unit}", snake, dilation)

        self._layers, self._name = layers, name
        self._units = [
            (convolution(1, i, d), convolution(2, i, 1)) for i, d in enumerate(_DILATIONS)
        ]

    def add(
        self, x: Array, moments: Moments, style: Array, share: float, total: Array, spare: Array
    ) -> Moments:
        """total += share * block(x), and gives the total's moments. `spare` is room for two x."""
        inner, trunk = spare
        for i, (dilated, plain) in enumerate(self._units):
            affine = self._layers.adain(f"{self._name}.adain1.{i}", style, moments)
            dilated(x, affine=affine, out=inner, moments=(moments := Moments.unknown()))
            affine = self._layers.adain(f"{self._name}.adain2.{i}", style, moments)
            if i < len(self._units) - 1:
                x = plain(inner, affine=affine, residual=x, out=trunk, moments=moments)
            else:
                plain(inner, affine=affine, residual=x, share=share, add_to=total, moments=moments)
        return moments
