import copy
import os

import pytest
import torch
from diffusers import QwenImageEditPipeline
from PIL import Image

from corestage_diffusers import text_encoders
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from corestage_shared.pictures.diffusers_layout import Checkpoint

PROMPTS = ["A heron.", "A grey heron stands on a mooring post at dawn."]
ENCODERS = {"flux": ["text_encoder", "text_encoder_2"]}
# Rounding a matrix to so many bits changes its product by about 0.6%, or 9%.
ERRORS = {"float32": (0, 1e-5), "int8": (1e-4, 0.03), "int4": (0.005, 0.25)}


def load(folder, precision, name="text_encoder"):
    group = Group(0, os.memfd_create("alone"), [0])
    return Loader(Checkpoint(str(folder)), precision, group, compiled=False).load(name)


@torch.no_grad()
def encoded(pipeline, **encoders):
    pipeline = copy.copy(pipeline)
    vars(pipeline).update(encoders)
    edits = isinstance(pipeline, QwenImageEditPipeline)
    photos = {"image": [Image.radial_gradient("L").convert("RGB")] * 2} if edits else {}
    made = pipeline.encode_prompt(prompt=list(PROMPTS), device="cpu", **photos)[0]
    return torch.cat(list(made))


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("family", ["klein", "z-image", "flux", "fast-wan", "qwen-edit"])
def test_prompts_are_encoded_as_transformers_does(checkpoint, family, precision):
    folder, pipeline = checkpoint(family)
    ours = {name: load(folder, precision, name) for name in ENCODERS.get(family, ["text_encoder"])}
    exact, (least, most) = encoded(pipeline), ERRORS[precision]
    assert least <= (encoded(pipeline, **ours) - exact).norm() / exact.norm() < most


@pytest.mark.parametrize(
    ("family", "layers", "rows"), [("klein", 27, 512), ("z-image", 1, len(PROMPTS[1]) + 3)]
)
def test_layers_and_padding_that_go_unread_are_not_computed(checkpoint, family, layers, rows):
    folder, pipeline = checkpoint(family)
    encoder, seen = load(folder, "int8"), set()
    encoder.layers[0].register_forward_pre_hook(lambda _, given: seen.add(len(given[0])))
    encoded(pipeline, text_encoder=encoder)
    assert (len(encoder.layers), max(seen)) == (layers, rows)


def test_an_encoder_is_packed_once(checkpoint, monkeypatch):
    folder, pipeline = checkpoint("fast-wan")
    first = encoded(pipeline, text_encoder=load(folder, "int4"))
    monkeypatch.delattr(text_encoders, "quantize")
    assert torch.equal(encoded(pipeline, text_encoder=load(folder, "int4")), first)
