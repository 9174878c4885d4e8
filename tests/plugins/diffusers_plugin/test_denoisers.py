"""What runs a stage's denoiser, in which precision, and on how many ranks."""

import os
from contextlib import closing

import numpy as np
import pytest

from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from corestage_runtime.native import kernel_names
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import InvalidRequest, Request, Text, run_stage
from tests.support.diffusion import pixels
from tests.support.hardware import TWO_CORES, only_if
from tests.support.rank_threads import stage_in_threads
from tests.support.render_cases import CASES, PROMPT, SEED, SIZE, plain

KERNELS = kernel_names()[0]


def rendered(checkpoint, name, *arguments, **settings):
    options = {key: str(value) for key, value in (SIZE | CASES[name][0]).items()}
    request = Request(seed=SEED, options=options | {"lossless": "true"})
    with closing(stage_in_threads(checkpoint(name)[0], *arguments, **settings)) as stage:
        return pixels(list(run_stage(stage, [Text(PROMPT)], request))[-1])


@pytest.mark.parametrize("kernels", [KERNELS, "portable"])
def test_auto_is_bfloat16_where_the_kernels_have_it_and_says_so(checkpoint, caplog, kernels):
    automatic = rendered(checkpoint, "klein", "auto", kernels=kernels)
    precision = "bfloat16" if kernels in ("amx", "avx512bf16") else "float32"
    assert f"the transformer runs in {precision}, on the engine's {kernels} kernels" in caplog.text
    assert np.abs(automatic - plain(checkpoint, "klein")).mean() < 2


@pytest.mark.parametrize(
    ("name", "part", "kernels", "compiled"),
    [
        ("sd-turbo", "unet", KERNELS, False),
        ("klein", "transformer", "amx", False),
        ("klein", "transformer", KERNELS, True),
    ],
)
def test_other_architectures_amx_and_compiling_stay_on_torch(
    checkpoint, name, part, kernels, compiled
):
    files, group = Checkpoint(str(checkpoint(name)[0])), Group(0, os.memfd_create("alone"), [0])
    loader = Loader(files, "int8", group, compiled)
    loader.pool.kernels = kernels
    loader.load(part)
    assert loader.choices == {part: "int8, on torch"}


@only_if(TWO_CORES)
def test_ranks_that_share_the_tokens_give_the_pixels_of_diffusers(checkpoint):
    shared = rendered(checkpoint, "fast-wan", sp_size="2")
    assert np.abs(shared - plain(checkpoint, "fast-wan")).max() <= 1


@only_if(TWO_CORES)
@pytest.mark.parametrize("name", ["klein", "fast-wan"])
def test_ranks_share_the_layers_on_torch_too(checkpoint, monkeypatch, name):
    monkeypatch.setattr(Loader, "_prefers_torch", lambda *_: True)
    assert np.abs(rendered(checkpoint, name, "float32", 2) - plain(checkpoint, name)).max() <= 1


@only_if(TWO_CORES)
@pytest.mark.parametrize(
    ("name", "ranks", "message"),
    [("sd-turbo", 1, "leave sp_size at 1"), ("klein", 2, "set tp_size or sp_size")],
)
def test_tokens_that_cannot_be_shared_are_refused(checkpoint, name, ranks, message):
    with pytest.raises(InvalidRequest, match=message):
        rendered(checkpoint, name, "float32", ranks, sp_size="2")
