"""A transformer as a GGUF file, under its makers' names, as the published files have it."""

import re

import gguf
import numpy as np

from tests.support.gguf_files import stored, write

# Each turns diffusers' names into the makers'. Tensors that get one name are joined in the order
# of what follows `#`.
_FLUX = [
    (r"^x_embedder", "img_in"),
    (r"^context_embedder", "txt_in"),
    (r"^\w+\.timestep_embedder", "time_in"),
    (r"^\w+\.guidance_embedder", "guidance_in"),
    (r"^\w+\.text_embedder", "vector_in"),
    (r"linear_1", "in_layer"),
    (r"linear_2", "out_layer"),
    (r"^norm_out\.linear", "final_layer.adaLN_modulation.1"),
    (r"^proj_out", "final_layer.linear"),
    (r"^(\w+modulation\w*)\.linear", r"\1.lin"),
    (r"^single_transformer_blocks", "single_blocks"),
    (r"^transformer_blocks", "double_blocks"),
    (r"(single.*)attn\.to_qkv_mlp_proj", r"\1linear1"),
    (r"(single.*)attn\.to_([qkv])(.*)", r"\1linear1\3#\2"),
    (r"proj_mlp(.*)", r"linear1\1#mlp"),
    (r"(single.*)(attn\.to_out|proj_out)", r"\1linear2"),
    (r"(single.*)norm\.linear", r"\1modulation.lin"),
    (r"(single.*)attn\.", r"\1"),
    (r"norm1\.linear", "img_mod.lin"),
    (r"norm1_context\.linear", "txt_mod.lin"),
    (r"\.attn\.to_([qkv])(.*)", r".img_attn.qkv\2#\1"),
    (r"\.attn\.add_([qkv])_proj(.*)", r".txt_attn.qkv\2#\1"),
    (r"\.attn\.to_out\.0", ".img_attn.proj"),
    (r"\.attn\.to_add_out", ".txt_attn.proj"),
    (r"\.attn\.norm_added_", ".txt_attn.norm_"),
    (r"\.attn\.", ".img_attn."),
    (r"norm_q\.weight", "norm.query_norm.scale"),
    (r"norm_k\.weight", "norm.key_norm.scale"),
    (r"\.ff\.", ".img_mlp."),
    (r"\.ff_context\.", ".txt_mlp."),
    (r"linear_in|net\.0\.proj", "0"),
    (r"linear_out|net\.2", "2"),
]
_WAN = [
    (r"^condition_embedder\.(time|text)_embedder\.linear_1", r"\1_embedding.0"),
    (r"^condition_embedder\.(time|text)_embedder\.linear_2", r"\1_embedding.2"),
    (r"^condition_embedder\.time_proj", "time_projection.1"),
    (r"^proj_out", "head.head"),
    (r"^scale_shift_table", "head.modulation"),
    (r"scale_shift_table", "modulation"),
    (r"attn1", "self_attn"),
    (r"attn2", "cross_attn"),
    (r"to_out\.0", "o"),
    (r"to_([qkv])", r"\1"),
    (r"net\.(\d)(\.proj)?", r"\1"),
    (r"norm2", "norm3"),
]
_Z_IMAGE = [
    (r"^all_(\w+)\.2-1", r"\1"),
    (r"to_out\.0", "out"),
    (r"norm_([qk])", r"\1_norm"),
    (r"to_([qkv])(.*)", r"qkv\2#\1"),
]
_RULES = {"flux": _FLUX, "klein": _FLUX, "fast-wan": _WAN, "z-image": _Z_IMAGE}
_ORDER = ["", "q", "k", "v", "mlp"]


def makers_names(family, names):
    """For each of the makers' tensors, those of diffusers that it is made of."""
    found = []
    for name in names:
        theirs = name
        for pattern, replacement in _RULES.get(family, ()):
            theirs = re.sub(pattern, replacement, theirs)
        theirs, _, part = theirs.partition("#")
        found.append((_ORDER.index(part), theirs, name))
    parts = {}
    for _, theirs, name in sorted(found):
        parts.setdefault(theirs, []).append(name)
    return parts


def in_blocks(name, shape):
    """Whether it is one of the matrices that the published files quantise."""
    return len(shape) == 2 and bool(re.search(r"(blocks|layers|refiner)\.\d", name))


def rounded(values, kind):
    return gguf.dequantize(*stored(values, kind))


def write_transformer(path, family, tensors, kind="Q8_0", prefix="", metadata=None, extra=None):
    """`tensors` are float32 arrays under diffusers' names."""
    written = {}
    for theirs, parts in makers_names(family, tensors).items():
        values = np.concatenate([tensors[part] for part in parts])
        if theirs.startswith("final_layer.adaLN") and family != "z-image":  # the shift comes first
            values = np.roll(values, len(values) // 2, axis=0)
        if values.ndim == 5:
            values = values.reshape(-1, *values.shape[2:])
        quantized = in_blocks(theirs, values.shape)
        written[prefix + theirs] = stored(values, kind) if quantized else values
    return write(path, family, metadata, written | (extra or {}))
