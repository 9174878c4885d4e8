import copy
import shutil

import gguf
import numpy as np
import pytest
import torch
from diffusers import FluxTransformer2DModel

from corestage_diffusers.gguf_weights import GgufWeights
from corestage_runtime.weights.formats import Quantized
from corestage_runtime.weights.tensors import widened
from corestage_stages import InvalidRequest
from tests.support.diffusion_gguf import in_blocks, makers_names, rounded, write_transformer
from tests.support.gguf_files import stored, write
from tests.support.render_cases import ours, plain

PREFIX = "model.diffusion_model."


def tensors_of(model):
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def floats(values):
    return values.floats() if isinstance(values, Quantized) else widened(values)


@pytest.mark.parametrize(
    ("family", "kind", "prefix", "format"),
    [
        ("klein", "Q4_0", "", "int4"),
        ("klein", "Q4_1", PREFIX, None),
        ("z-image", "Q8_0", PREFIX, "int8"),
        ("fast-wan", "Q5_0", "", "int5"),
        ("qwen-edit", "BF16", "", None),
    ],
)
def test_every_tensor_comes_back_under_diffusers_name(
    checkpoint, tmp_path, family, kind, prefix, format
):
    model = checkpoint(family)[1].transformer
    others = {"first_stage_model.proj_out.weight": np.ones(3, "f")} if prefix else {}
    tensors = tensors_of(model)
    path = write_transformer(tmp_path / "a.gguf", family, tensors, kind, prefix, extra=others)
    weights = GgufWeights(path, model)
    assert list(weights) == list(tensors)
    for name, values in tensors.items():
        quantized = in_blocks(name, values.shape)
        assert getattr(weights[name], "format", None) == (format if quantized else None)
        expected = rounded(values, kind) if quantized else values
        np.testing.assert_array_equal(floats(weights[name]), expected, err_msg=name, strict=True)


def test_diffusers_own_names_and_comfyuis_shapes_are_read(checkpoint, tmp_path):
    model, name = checkpoint("klein")[1].transformer, "transformer_blocks.0.ff.linear_out.weight"
    tensors = tensors_of(model)
    folded = {name: stored(tensors[name].reshape(-1, 256), "Q8_0")}
    shape = {f"comfy.gguf.orig_shape.{name}": list(tensors[name].shape)}
    weights = GgufWeights(write(tmp_path / "a.gguf", "flux", shape, tensors | folded), model)
    np.testing.assert_array_equal(floats(weights[name]), rounded(tensors[name], "Q8_0"))


def test_flux_ones_fused_layers_are_cut_at_its_real_width(tmp_path):
    with torch.device("meta"):
        model = FluxTransformer2DModel(num_layers=1, num_single_layers=1, guidance_embeds=True)
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    writer = gguf.GGUFWriter(path := tmp_path / "flux.gguf", "flux")
    for theirs, parts in makers_names("flux", shapes).items():
        shape = (sum(shapes[part][0] for part in parts), *shapes[parts[0]][1:])
        writer.add_tensor_info(theirs, shape, np.dtype("f"), 4 * np.prod(shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.fout[0].truncate(1 << 32)  # of zeros, which take no room
    writer.close()
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors["single_blocks.0.linear1.bias"].data[:] = np.arange(7 * 3072)
    weights = GgufWeights(path, model)
    parts = ("attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp")
    firsts = [weights[f"single_transformer_blocks.0.{part}.bias"][0] for part in parts]
    assert firsts == [0, 3072, 6144, 9216]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"img_in.weight": None}, "has nothing for x_embedder.weight"),
        ({"img_in.weight": np.ones((256, 64), "f")}, r"img_in.weight of shape \(256, 64\)"),
        ({"single_blocks.1.linear2.weight": np.ones((1, 1), "f")}, "has no single_blocks.1"),
        ({"single_blocks.0.other.weight": np.ones(1, "f")}, "do not match"),
    ],
)
def test_a_file_of_another_model_is_refused(checkpoint, tmp_path, change, message):
    model = checkpoint("klein")[1].transformer
    path = write_transformer(tmp_path / "a.gguf", "klein", tensors_of(model), "F16", extra=change)
    with pytest.raises(InvalidRequest, match=f"a.gguf does not hold this model's .*{message}"):
        GgufWeights(path, model)


@pytest.mark.parametrize(
    ("family", "kind"), [("klein", "Q4_0"), ("z-image", "Q4_1"), ("fast-wan", "Q8_0")]
)
def test_a_render_is_diffusers_with_the_files_values(checkpoint, tmp_path, family, kind):
    folder, pipeline = checkpoint(family)
    without = shutil.copytree(folder, tmp_path / "model")
    next(without.glob("transformer/*.safetensors")).unlink()
    tensors = tensors_of(pipeline.transformer)
    path = write_transformer(tmp_path / "a.gguf", family, tensors, kind)
    pipeline = copy.deepcopy(pipeline)
    for name, weight in pipeline.transformer.named_parameters():
        if in_blocks(name, weight.shape):
            weight.data = torch.from_numpy(rounded(tensors[name], kind))
    made = ours(without, family, transformer=str(path))
    assert np.abs(made - plain(checkpoint, family, pipeline)).max() <= 1
