"""A Parakeet TDT checkpoint in the transformers layout."""

import re
from functools import partial
from typing import Any

import numpy as np

from corestage_runtime import Pool, SpanWeights, Tensors, Weights, model_files
from corestage_stages import InvalidRequest, StageSpec

SUBSAMPLING = 8  # hops to a frame
_FIXED = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": SUBSAMPLING,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
_BLOCKS = r"^encoder\.layers\..*(linear\d|_proj|gate|value|pointwise_conv2)\.weight$"
_OTHERS = r"^(encoder\.subsampling|encoder_projector|decoder\.(lstm|decoder_projector)|joint)\."


class Checkpoint:
    def __init__(self, spec: StageSpec, pool: Pool) -> None:
        self.config = model_files.read_json(model_files.require(spec.model, "config.json"))
        if (kind := self.config.get("model_type")) != "parakeet_tdt":
            raise InvalidRequest(f"only Parakeet's TDT models run here, and this is a {kind}")
        self.encoder: dict[str, Any] = _FIXED | self.config["encoder_config"]
        for key, value in _FIXED.items():
            if self.encoder[key] != value:
                raise InvalidRequest(f"the encoder's {key} must be {value}: {self.encoder[key]}")
        if (activation := self.config.get("hidden_act", "relu")) != "relu":
            raise InvalidRequest(f"the joint network's hidden_act must be relu: {activation}")
        self.exact = spec.precision == "float32"
        files = model_files.weight_files(spec.model)
        rename = partial(_as_matrices, channels=self.encoder["subsampling_conv_channels"])
        self.in_spans = spec.precision == "int8" and pool.kernels != "amx"  # GEMMs use no tiles
        self.blocks = (
            SpanWeights.load_spans("parakeet", files, pool, _BLOCKS, rename)
            if self.in_spans
            else Weights.load("parakeet", files, spec.precision, _BLOCKS, rename)
        )
        """The Conformer blocks, which are 97% of the weights."""
        self.others = Weights.load(
            "parakeet-others", files, "float32" if self.exact else "int8", _OTHERS, rename
        )


def _as_matrices(stored: Tensors, channels: int) -> Tensors:
    """Every product as a plain NAME.weight and NAME.bias, over rows with their channels last."""
    tensors = Tensors()
    for name, array in stored.items():
        if array.ndim > 2 and array[0].size == array.shape[1]:  # a pointwise convolution
            array = array.reshape(array.shape[:2])
        if name == "encoder.subsampling.linear.weight":
            array = array.reshape(len(array), channels, -1).mT.reshape(array.shape)
        if "pointwise_conv1" in name:
            for half, part in zip(("value", "gate"), np.array_split(array, 2), strict=True):
                tensors[name.replace("pointwise_conv1", half)] = part
        else:
            tensors[re.sub(r"lstm\.(weight|bias)_(\w+)", r"lstm.\2.\1", name)] = array
    return tensors
