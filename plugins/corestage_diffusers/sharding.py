"""Cut a transformer's layers between ranks.

The first layers of each attention and feed-forward part are cut by outputs, and the last by inputs,
so each part ends in one all-reduce. diffusers' plans say which are which, where it has them.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from corestage_diffusers.collectives import Group
from corestage_diffusers.sources import LowRank
from corestage_stages import InvalidRequest

_OUTPUTS, _INPUTS = 0, 1  # a weight's axes
_OUR_PLANS = {
    "WanTransformer3DModel": {
        "blocks.*.attn?.to_[qkv]": "colwise",
        "blocks.*.attn2.add_[kv]_proj": "colwise",
        "blocks.*.attn?.to_out.0": "rowwise",
        "blocks.*.ffn.net.0.proj": "colwise",
        "blocks.*.ffn.net.2": "rowwise",
    },
    "ZImageTransformer2DModel": {
        "*.attention.to_[qkv]": "colwise",
        "*.attention.to_out.0": "rowwise",
        "*.feed_forward.w[13]": "colwise",
        "*.feed_forward.w2": "rowwise",
    },
}


class SharedNorm(nn.Module):
    """RMSNorm over all heads, of which each rank has some."""

    def __init__(self, norm: Any, group: Group) -> None:
        super().__init__()
        self._group, self._width, self._epsilon = group, len(norm.weight), norm.eps
        self._weight: Tensor = norm.weight.detach().float().chunk(group.size)[group.rank]

    def forward(self, x: Tensor) -> Tensor:
        squares = self._group.all_gather(x.square().sum(-1, keepdim=True)).sum(0)
        return x * torch.rsqrt(squares / self._width + self._epsilon) * self._weight


class Sharding:
    def __init__(self, model: Any, group: Group) -> None:
        """Changes the model's attention to this rank's heads. `cut` then gives the weights."""
        self._group, kind = group, type(model).__name__
        self._plan: Mapping[str, Any] = _OUR_PLANS.get(kind) or getattr(model, "_tp_plan", {})
        if not self._plan:
            raise InvalidRequest(f"a {kind} cannot be shared between ranks; leave tp_size at 1")
        for attention in [module for module in model.modules() if hasattr(module, "heads")]:
            if attention.heads % group.size:
                raise InvalidRequest(f"tp_size must divide the model's {attention.heads} heads")
            if kind in _OUR_PLANS:  # the others count their heads from what they are given
                attention.heads //= group.size
            for name in ("norm_q", "norm_k", "norm_added_k") if kind.startswith("Wan") else ():
                if norm := getattr(attention, name, None):
                    setattr(attention, name, SharedNorm(norm, group))

    def cut(self, name: str, layer: nn.Linear) -> tuple[Tensor, Tensor | None, bool]:
        """This rank's weight and bias, and whether the ranks' outputs must be summed."""
        weight = self._own(name, layer, self._own(name, layer, layer.weight, _OUTPUTS), _INPUTS)
        if self._axis(name) == _INPUTS:
            return weight, None if self._group.rank else layer.bias, True
        bias = None if layer.bias is None else self._own(name, layer, layer.bias, _OUTPUTS)
        return weight, bias, False

    def cut_lora(self, name: str, layer: nn.Linear, lora: LowRank) -> LowRank:
        down = self._own(name, layer, lora.down, _INPUTS)
        return LowRank(down, self._own(name, layer, lora.up, _OUTPUTS))

    def _style(self, name: str) -> Any:
        return next((s for pattern, s in self._plan.items() if fnmatchcase(name, pattern)), None)

    def _axis(self, name: str) -> int | None:
        """Along which a layer is cut."""
        if (style := self._style(name)) is None:
            return None
        described = style if isinstance(style, str) else type(style).__name__
        return _INPUTS if "rowwise" in described.lower() else _OUTPUTS

    def _own(self, name: str, layer: nn.Linear, whole: Tensor, axis: int) -> Tensor:
        if axis != self._axis(name):
            return whole
        # A fused layer has several parts side by side, in these proportions.
        fused = getattr(layer, f"_tp_packed_{'row' if axis == _INPUTS else 'col'}_blocks", [1])
        parts = getattr(self._style(name), "blocks", None) or fused
        sizes = [whole.shape[axis] * part // sum(parts) for part in parts]
        shares = (p.tensor_split(self._group.size, axis) for p in whole.split(sizes, axis))
        return torch.cat([share[self._group.rank] for share in shares], axis)
