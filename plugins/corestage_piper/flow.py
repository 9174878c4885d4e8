"""VITS's flow on the engine: frames drawn from the prior become latents."""

import numpy as np

from corestage_piper.layers import Layers
from corestage_runtime import Array
from corestage_shared.voices.pausable import Pausable


class _Coupling:
    """A WaveNet reads one half of the channels, and its result is taken from the other."""

    def __init__(self, layers: Layers, name: str, depth: int) -> None:
        self._layers, self._name = layers, name
        self._pre, self._post = (layers.convolution(f"{name}.{part}") for part in ("pre", "post"))
        self._wide = [layers.convolution(f"{name}.{i}.wide") for i in range(depth)]
        self._skips, self._residuals = (
            [layers.convolution(f"{name}.{i}.{part}", "gated_tanh") for i in range(count)]
            for part, count in (("skip", depth), ("residual", depth - 1))
        )

    def undo(self, read: Array, changed: Array, speaker: int) -> Pausable[None]:
        x, skips = self._pre(read), None
        conditions = self._layers.condition(self._name, speaker)
        for i, wide in enumerate(self._wide):
            bias = None if conditions is None else conditions.reshape(len(self._wide), -1)[i]
            gates = wide(x, bias=bias)
            skips = self._skips[i](gates, add_to=skips)
            if i < len(self._residuals):
                self._residuals[i](gates, add_to=x)
            yield
        assert skips is not None
        self._post(skips, share=-1, add_to=changed)


class Flow:
    def __init__(self, layers: Layers) -> None:
        self._couplings = [_Coupling(layers, str(i), n) for i, n in enumerate(layers.layout)]

    def __call__(self, drawn: Array, speaker: int) -> Pausable[Array]:
        """Both are [frames, width]."""
        first, second = np.hsplit(drawn, 2)
        for coupling in self._couplings:
            first, second = second[:, ::-1].copy(), first[:, ::-1].copy()
            yield from coupling.undo(first, second, speaker)
        return np.hstack([first, second])
