"""Each family's transformer on the engine, against diffusers' own, with every parameter random."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache

import diffusers as d
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from corestage_diffusers.blocks import block, transformer
from corestage_diffusers.blocks.team import Team
from corestage_diffusers.collectives import Group
from corestage_diffusers.sources import LowRank, Source
from corestage_runtime.native import Pool, kernel_names
from corestage_runtime.weights.quantizing import quantize
from corestage_runtime.weights.tensors import Tensors
from corestage_stages import InvalidRequest, StageSpec

HEADS = {"num_attention_heads": 2, "attention_head_dim": 32}
TEXT, IMAGE = 9, 30  # tokens: an odd number in all, so that two ranks have unequal shares


def joint_inputs(channels):
    return {
        "hidden_states": torch.randn(2, IMAGE, channels),
        "encoder_hidden_states": torch.randn(2, TEXT, 32),
        "timestep": torch.rand(2),
    }


def positions(axes):
    return {"img_ids": torch.rand(IMAGE, axes) * 9, "txt_ids": torch.rand(TEXT, axes) * 9}


def flux2():
    sizes = {"num_layers": 2, "num_single_layers": 2, "joint_attention_dim": 32}
    model = d.Flux2Transformer2DModel(in_channels=32, axes_dims_rope=(8,) * 4, **sizes, **HEADS)
    return model, joint_inputs(32) | positions(4) | {"guidance": torch.rand(2)}


def flux():
    sizes = {"num_layers": 1, "num_single_layers": 2, "joint_attention_dim": 32}
    sizes |= {"pooled_projection_dim": 24, "axes_dims_rope": (8, 12, 12)}  # 24 is left to torch
    pooled = {"pooled_projections": torch.randn(2, 24)}
    return d.FluxTransformer2DModel(**sizes, **HEADS), joint_inputs(64) | positions(3) | pooled


def qwen_image():
    """With a photo that has a timestep of its own, and a prompt that is padded."""
    sizes = {"num_layers": 2, "joint_attention_dim": 32, "axes_dims_rope": (8, 12, 12)}
    model = d.QwenImageTransformer2DModel(zero_cond_t=True, **sizes, **HEADS)
    mask = torch.arange(TEXT) < torch.tensor([[TEXT], [4]])
    shapes = [[(1, 4, 5), (1, 2, 5)]] * 2
    return model, joint_inputs(64) | {"encoder_hidden_states_mask": mask, "img_shapes": shapes}


def z_image():
    """With prompts of two lengths, as under guidance."""
    sizes = {"dim": 192, "n_heads": 2, "n_kv_heads": 2, "axes_dims": [32, 32, 32]}
    model = d.ZImageTransformer2DModel(n_layers=2, n_refiner_layers=1, cap_feat_dim=32, **sizes)
    prompts = [torch.randn(TEXT, 32), torch.randn(40, 32)]
    return model, {
        "x": list(torch.randn(2, 16, 1, 8, 12)),
        "t": torch.rand(2),
        "cap_feats": prompts,
    }


def wan():
    """With a first frame that has a timestep of its own."""
    model = d.WanTransformer3DModel(ffn_dim=160, num_layers=2, text_dim=32, **HEADS)
    timestep = torch.full((1, 45), 700.0).index_fill(1, torch.arange(15), 0)
    video, text = torch.randn(1, 16, 3, 6, 10), torch.randn(1, TEXT, 32)
    return model, {"hidden_states": video, "timestep": timestep, "encoder_hidden_states": text}


FAMILIES = [flux2, flux, qwen_image, z_image, wan]


class Case:
    def __init__(self, family, file):
        torch.manual_seed(0)
        self.model, self.inputs = family()
        for weight in self.model.parameters():
            weight.data += torch.randn_like(weight) * (0.3 if weight.ndim == 1 else 0.03)
        save_file(self.model.state_dict(), file)
        self.file, self.expected = file, self.predict(self.model)

    @torch.no_grad()
    def predict(self, model):
        return torch.stack(list(model(**deepcopy(self.inputs), return_dict=False)[0]))

    def ours(self, precision="float32", ranks=1, tokens=False, loras=None, tensors=None, **how):
        """Rank 0's prediction."""
        memory = os.memfd_create("test")
        semaphores = [os.eventfd(0, os.EFD_SEMAPHORE) for _ in range(ranks)]
        source, models = Source([self.file], tensors or Tensors.stored([self.file])), []
        for rank in range(ranks):
            pool = Pool(StageSpec(model="", threads=2 // ranks, shares_cores=True, settings=how))
            team = Team(pool, precision, Group(rank, memory, semaphores), tokens)
            models.append(transformer.empty_model(type(self.model), self.model.config))
            name = "given" if tensors else "stored"
            transformer.fill(models[-1], name, lambda: source, loras or {}, team)
        with ThreadPoolExecutor(ranks) as threads:
            return next(iter(list(threads.map(self.predict, models))))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    return cache(lambda family: Case(family, folder / f"{family.__name__}.safetensors"))


@pytest.fixture(params=FAMILIES)
def case(cases, request):
    return cases(request.param)


def error(ours, expected):
    return float((ours - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [("float32", 0, 1e-5), ("bfloat16", 1e-4, 0.01), ("int8", 1e-3, 0.04), ("int4", 0.01, 0.2)],
)
def test_each_precision_is_as_near_to_diffusers_as_its_bits_allow(case, precision, least, most):
    assert least <= error(case.ours(precision), case.expected) < most


@pytest.mark.parametrize("kernels", kernel_names()[1:])
def test_int8_holds_on_this_cpus_other_kernels(cases, kernels):
    assert error(cases(wan).ours("int8", kernels=kernels), cases(wan).expected) < 0.04


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_ranks_that_share_the_tokens_give_the_same_bits_as_one(case, precision):
    assert torch.equal(case.ours(precision, ranks=2, tokens=True), case.ours(precision))


@pytest.mark.parametrize(("precision", "most"), [("float32", 1e-5), ("int8", 0.04)])
def test_ranks_may_share_the_layers(case, precision, most):
    assert error(case.ours(precision, ranks=2), case.expected) < most


def test_a_long_sequence_runs_in_pieces_with_the_same_result(case, monkeypatch):
    whole = case.ours("int8")
    monkeypatch.setattr(block, "_MOST_ROWS", 7)
    assert torch.equal(case.ours("int8"), whole)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_lora_on_every_layer_equals_its_merged_weights(case, ranks):
    merged, loras = deepcopy(case.model), {}
    for name, layer in merged.named_modules():
        if isinstance(layer, nn.Linear):
            down, up = torch.randn(3, layer.in_features), torch.randn(layer.out_features, 3) / 99
            loras[name] = LowRank(down, up)
            layer.weight.data += up @ down
    expected = case.predict(merged)
    assert error(case.expected, expected) > 0.05
    assert error(case.ours(ranks=ranks, loras=loras), expected) < 1e-5


@pytest.mark.parametrize("ranks", [1, 2])
def test_quantised_tensors_keep_their_values(case, ranks):
    widened, tensors = deepcopy(case.model), dict(Tensors.stored([case.file]))
    for name, weight in widened.named_parameters():
        if weight.ndim == 2 and weight.shape[1] % 32 == 0:
            tensors[name] = quantize(tensors[name], "int5")
            weight.data = torch.from_numpy(tensors[name].floats())
    assert error(case.ours(ranks=ranks, tensors=tensors), case.predict(widened)) < 1e-5


def test_packed_weights_are_made_once_and_ranks_that_share_tokens_map_one_file(
    cases, tmp_path, monkeypatch
):
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path))
    cases(flux2).ours("int8")
    (file,) = tmp_path.glob("*/tensors.bin")
    made = file.stat().st_mtime_ns
    cases(flux2).ours("int8", ranks=2, tokens=True)
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("*/tensors.bin")] == [made]


def test_a_tensor_that_is_missing_or_misshapen_is_named(cases):
    name, tensors = "blocks.1.ffn.net.2.weight", Tensors.stored([cases(wan).file])
    with pytest.raises(InvalidRequest, match=rf"{name} has shape \(64, 128\), .* \(64, 160\)"):
        cases(wan).ours(tensors=Tensors(tensors | {name: tensors[name][:, :128]}))
    del tensors[name]
    with pytest.raises(InvalidRequest, match=f"no float tensor {name}"):
        cases(wan).ours(tensors=tensors)


def test_blocks_with_parts_that_we_lack_are_left_to_torch(cases):
    kind, config = d.WanTransformer3DModel, dict(cases(wan).model.config)
    assert transformer.empty_model(kind, config) is not None
    assert transformer.empty_model(kind, config | {"added_kv_proj_dim": 64}) is None
    assert transformer.empty_model(kind, config | {"attention_head_dim": 24}) is None
    assert transformer.empty_model(d.UNet2DConditionModel, {}) is None
