"""Attention on oneDNN's products, for CPUs with bfloat16: twice as fast as torch's own there.

Scores stay in float32, as a softmax magnifies their errors. Only its weights and the values are
rounded.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

_SCORES = 1 << 19  # at a time: few enough to stay in the processor's cache
_FEWEST_ROWS = 64


class HalfAttention(TorchFunctionMode):
    """Within it, attention with no mask is ours."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        ours = function is scaled_dot_product_attention
        return (_attend if ours else function)(*arguments, **keywords or {})


def _attend(
    query: Tensor, key: Tensor, value: Tensor, *more: Any, scale: float | None = None, **how: Any
) -> Tensor:
    """Each is [batch, heads, positions, width]."""
    special = more or any(torch.is_tensor(given) or given for given in how.values())
    if special or query.ndim != 4 or query.shape[:2] != key.shape[:2]:
        how["scale"] = scale
        return scaled_dot_product_attention(query, key, value, *more, **how)
    batch, heads, length, width = query.shape
    out = query.new_empty(batch, length, heads, value.shape[-1]).transpose(1, 2)
    rows = max(_FEWEST_ROWS, _SCORES // key.shape[2])
    for head in product(range(batch), range(heads)):
        queries = query[head] * (width**-0.5 if scale is None else scale)
        keys, values = key[head].contiguous(), value[head].T.bfloat16().contiguous()
        for asked, answer in zip(queries.split(rows), out[head].split(rows), strict=True):
            answer.copy_(_linear(_linear(asked, keys).softmax(-1).bfloat16(), values))
    return out


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    out: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
    return out
