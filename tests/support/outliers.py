"""Plant outlier channels in a random transformer's activations, as trained ones have them.

What writes such a channel is multiplied, and what reads it is divided. So it takes up a row's range
without carrying more of the result, which is the hard case for rounding.
"""

import re

import torch

_GAIN = 50
_KEY_GAIN, _SHARPNESS = 8, 1.5
_OUTLIERS = torch.tensor([5, 77, 130, 201])  # of a layer's inputs
_MASSIVE = torch.tensor([40, 170])  # of the residual stream
_BOTH = torch.cat([_OUTLIERS, _MASSIVE])

# A weight, its channels, and where the parts that have them start, in multiples of the width.
_WRITERS = {
    "Flux2Transformer2DModel": [
        (r"double_stream_modulation", _OUTLIERS, [0, 1, 3, 4]),
        (r"double_stream_modulation", _MASSIVE, [2, 5]),
        (r"single_stream_modulation", _OUTLIERS, [0, 1]),
        (r"single_stream_modulation", _MASSIVE, [2]),
        (r"to_v|add_v_proj", _OUTLIERS, [0]),
        (r"linear_in", _OUTLIERS, [3]),
        (r"to_qkv_mlp_proj", _OUTLIERS, [2, 6]),
    ],
    "ZImageTransformer2DModel": [
        (r"_norm1|to_v|w3", _OUTLIERS, [0]),
        (r"_norm2", _MASSIVE, [0]),
    ],
    "WanTransformer3DModel": [
        (r"time_proj", _OUTLIERS, [0, 1, 3, 4]),
        (r"time_proj", _MASSIVE, [2, 5]),
        (r"norm2|to_v|net\.0", _OUTLIERS, [0]),
    ],
}
_READERS = [
    (r"attn1?\.to_[qkv]|attn2\.to_q|attention\.to_[qkv]|add_[qkv]_proj", _BOTH, [0]),
    (r"linear_in|w[13]|net\.0", _BOTH, [0]),
    (r"to_out\.0|to_add_out|linear_out|w2|net\.2", _OUTLIERS, [0]),
    (r"to_out\.weight", _OUTLIERS, [0, 1]),
    (r"^proj_out|final_layer.*linear", _MASSIVE, [0]),
]


@torch.no_grad()
def plant(model, width):
    def matching(rules, name):
        found = [(own, starts) for pattern, own, starts in rules if re.search(pattern, name)]
        return [own + start * width for own, starts in found for start in starts]

    for name, weight in model.named_parameters():
        if not name.endswith(".weight"):
            continue
        for channels in matching(_WRITERS[type(model).__name__], name):
            weight[channels] *= _GAIN
        for channels in matching(_READERS, name):
            weight[:, channels] /= _GAIN
        if norm := re.search(r"norm_(?:added_)?([qk])", name):  # of a pair that rotates together
            weight *= _SHARPNESS
            weight[10:12] *= _KEY_GAIN if norm[1] == "k" else 1 / _KEY_GAIN
