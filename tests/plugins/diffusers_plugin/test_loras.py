"""LoRAs, against diffusers and PEFT."""

import copy
import json
import re

import diffusers
import numpy as np
import pytest
import torch

from corestage_diffusers.lora_files import listed
from corestage_diffusers.loras import Loras
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import InvalidRequest
from tests.support.loras import diffusers_layout, kohya_layout, linear_shapes, saved
from tests.support.render_cases import ours, plain

pytestmark = [
    pytest.mark.usefixtures("small_qwen_edits"),
    pytest.mark.filterwarnings("ignore:Already found a `peft_config`"),
]

WIDE, QKV = 3072, 3 * 3072  # diffusers converts FLUX.1's LoRAs only at its real width
# What the makers call the layers of a double block, a single block and so on.
MAKERS_SHAPES = {
    "flux": {
        f"double_blocks.0.{stream}_{name}": shape
        for stream in ("img", "txt")
        for name, shape in {
            "attn.qkv": (QKV, WIDE),
            "attn.proj": (WIDE, WIDE),
            "mlp.0": (4 * WIDE, WIDE),
            "mlp.2": (WIDE, 4 * WIDE),
            "mod.lin": (6 * WIDE, WIDE),
        }.items()
    }
    | {
        "single_blocks.0.linear1": (7 * WIDE, WIDE),
        "single_blocks.0.linear2": (WIDE, 5 * WIDE),
        "single_blocks.0.modulation.lin": (QKV, WIDE),
        "final_layer.adaLN_modulation.1": (2 * WIDE, WIDE),
        "final_layer.linear": (64, WIDE),
        "img_in": (WIDE, 64),
        "txt_in": (WIDE, 4096),
        "time_in.in_layer": (WIDE, 256),
        "vector_in.out_layer": (WIDE, WIDE),
    },
    "klein": {
        f"double_blocks.0.{stream}_{name}": shape
        for stream in ("img", "txt")
        for name, shape in {
            "attn.qkv": (768, 256),
            "attn.proj": (256, 256),
            "mlp.0": (1536, 256),
            "mlp.2": (256, 768),
        }.items()
    }
    | {
        "single_blocks.0.linear1": (2304, 256),
        "single_blocks.0.linear2": (256, 1024),
        "time_in.out_layer": (256, 256),
    },
    "fast-wan": {
        f"blocks.{block}.{name}": shape
        for block in (0, 1)
        for name, shape in (
            {f"{kind}_attn.{part}": (256, 256) for kind in ("self", "cross") for part in "qkvo"}
            | {"ffn.0": (256, 256), "ffn.2": (256, 256)}
        ).items()
    },
    "z-image": {
        "layers.1.attention.qkv": (1152, 384),
        "layers.1.attention.out": (384, 384),
        "noise_refiner.0.feed_forward.w2": (384, 1024),
    },
}


def with_peft(checkpoint, case, weights):
    """diffusers' pixels, with each file's LoRA at its weight."""
    pipeline = copy.deepcopy(checkpoint(case.partition("+")[0])[1])
    for path in weights:
        pipeline.load_lora_weights(path, adapter_name=path.stem)
    pipeline.set_adapters([path.stem for path in weights], list(weights.values()))
    return plain(checkpoint, case, pipeline)


def fitted(checkpoint, name, path, model=None):
    folder, pipeline = checkpoint(name)
    return Loras(str(path), Checkpoint(str(folder))).fit(
        "transformer", model or pipeline.transformer
    )


@pytest.mark.parametrize(
    "case", ["z-image", "flux", "klein", "qwen-edit+image", "wan-ti2v", "sd-turbo"]
)
def test_two_weighted_loras_give_the_pixels_of_diffusers(checkpoint, tmp_path, case):
    folder, pipeline = checkpoint(case.partition("+")[0])
    name = "unet" if case == "sd-turbo" else "transformer"
    shapes = linear_shapes(getattr(pipeline, name))
    attention = {layer: shape for layer, shape in shapes.items() if "to_" in layer}
    first = saved(tmp_path / "first.safetensors", diffusers_layout(name, shapes))
    second = saved(tmp_path / "second.safetensors", diffusers_layout(name, attention))
    expected = with_peft(checkpoint, case, {first: 1, second: -0.6})
    assert np.abs(ours(folder, case, lora=f"{first}\n{second}:-0.6") - expected).max() <= 1
    assert np.abs(plain(checkpoint, case) - expected).max() > 10


def test_kohyas_lora_also_changes_convolutions_and_the_text_encoder(checkpoint, tmp_path):
    folder, pipeline = checkpoint("sd-turbo")
    parts = re.compile(r".*attentions.*(proj_in|to_q)|.*resnets.0.conv1")
    unet = {n: m.weight.shape for n, m in pipeline.unet.named_modules() if parts.fullmatch(n)}
    encoder = linear_shapes(pipeline.text_encoder)
    encoder = {f"text_model.{n.removeprefix('text_model.')}": s for n, s in encoder.items()}
    tensors = kohya_layout("lora_unet", unet) | kohya_layout("lora_te", encoder, alpha=3.0)
    path = saved(tmp_path / "kohya.safetensors", tensors)
    expected = with_peft(checkpoint, "sd-turbo", {path: 0.8})
    assert np.abs(ours(folder, "sd-turbo", lora=f"{path}:0.8") - expected).max() <= 1


@pytest.mark.parametrize("name", MAKERS_SHAPES)
def test_the_makers_names_reach_the_layers_that_diffusers_gives_them(checkpoint, tmp_path, name):
    pipeline = checkpoint(name)[1]
    with torch.device("meta"):
        wide = diffusers.FluxTransformer2DModel(num_layers=1, num_single_layers=1)
    alpha = 2.0 if name == "flux" else 1.0  # diffusers drops that of FLUX.1's final layers
    tensors = kohya_layout("lora_unet", MAKERS_SHAPES[name], alpha)
    path = saved(tmp_path / "kohya.safetensors", tensors)
    found = fitted(checkpoint, name, path, wide if name == "flux" else None)
    theirs = {
        k.removeprefix("transformer."): v for k, v in pipeline.lora_state_dict(tensors).items()
    }
    assert found.keys() == {key.rpartition(".lora_")[0] for key in theirs}
    for layer, lora in found.items():
        down, up = (theirs[f"{layer}.lora_{half}.weight"] for half in "AB")
        torch.testing.assert_close(lora.up @ lora.down[:, :8], up @ down[:, :8])


@pytest.mark.parametrize(
    "key",
    [
        "x_embedder.lora_{}.default.weight",
        "base_model.model.x_embedder.lora_{}.weight",
        "diffusion_model.img_in.lora_{}.weight",
        "lora_transformer_x_embedder.lora_{}.weight",
    ],
)
def test_other_trainers_spellings(checkpoint, tmp_path, key):
    down, up = torch.randn(4, 128).half(), torch.randn(256, 4).half()
    alpha = {key.partition(".lora_{")[0] + ".alpha": torch.tensor(2)}
    path = saved(tmp_path / "a.safetensors", {key.format("A"): down, key.format("B"): up} | alpha)
    lora = fitted(checkpoint, "klein", path)["x_embedder"]
    torch.testing.assert_close(lora.up @ lora.down, up.float() @ down.float() / 2)


def test_the_alphas_that_diffusers_saves_beside_a_lora_are_used(checkpoint, tmp_path):
    pipeline = checkpoint("klein")[1]
    config = {"r": 2, "lora_alpha": 1, "alpha_pattern": {"to_k": 5}}
    config = {
        f"transformer.{k}": v for k, v in (config | {"target_modules": ["to_q", "to_k"]}).items()
    }
    shapes = {f"transformer_blocks.0.attn.to_{part}": (256, 256) for part in "qk"}
    metadata = {"lora_adapter_metadata": json.dumps(config)}
    path = saved(tmp_path / "a.safetensors", diffusers_layout("transformer", shapes), metadata)
    expected = copy.deepcopy(pipeline)
    expected.load_lora_weights(path, adapter_name="a")
    for name, lora in fitted(checkpoint, "klein", path).items():
        theirs = expected.transformer.get_submodule(name).get_delta_weight("a")
        torch.testing.assert_close(lora.up @ lora.down, theirs)


def test_a_setting_lists_files_as_people_type_them(tmp_path):
    a, b, c = (tmp_path / name for name in ("a.safetensors", "ink, v2:1.safetensors", "c.sft"))
    for path in (a, b, c):
        path.touch()
    expected = [(a, 0.5), (b, 1), (c, -1)]
    assert list(listed(f"{a}:.5, {b},{c}:-1")) == expected
    assert list(listed(f"\r\n {a} : 0.5 \r\n\r\n{b}\r\n{c}:-1.0\n")) == expected
    for wrong, message in ((f"{a}:nan", "must be a number"), (f"{a}x:1", "found no file")):
        with pytest.raises(InvalidRequest, match=message):
            list(listed(wrong))


GOOD = diffusers_layout("transformer", {"x_embedder": (256, 128)})


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (kohya_layout("lora_unet", {"mid_block.to_q": (8, 8)}), "no layer mid_block_to_q"),
        (GOOD | kohya_layout("lora_unet", {"single_blocks.7.linear1": (8, 8)}), "no layer single"),
        (diffusers_layout("transformer", {"x_embedder": (256, 64)}), "256x64 in the LoRA"),
        (kohya_layout("lora_te", {"layers.0.mlp.up_proj": (64, 64)}), "change a text_encoder"),
        (GOOD | {"x_embedder.dora_scale": torch.ones(1)}, "not a plain LoRA"),
        (dict([next(iter(GOOD.items()))]), "no matching pair"),
        ({key: matrix / 0 for key, matrix in GOOD.items()}, "not finite"),
        ({}, "holds no weights"),
    ],
)
def test_one_that_does_not_fit_is_refused(checkpoint, tmp_path, tensors, message):
    with pytest.raises(InvalidRequest, match=message):
        fitted(checkpoint, "klein", saved(tmp_path / "a.safetensors", tensors))


def test_a_pickle_or_half_a_download_is_refused(checkpoint, tmp_path):
    whole = saved(tmp_path / "half.safetensors", GOOD)
    whole.write_bytes(whole.read_bytes()[:-9])
    torch.save(GOOD, tmp_path / "lora.pt")
    for path in tmp_path.iterdir():
        with pytest.raises(InvalidRequest, match="not a whole safetensors file"):
            fitted(checkpoint, "klein", path)
