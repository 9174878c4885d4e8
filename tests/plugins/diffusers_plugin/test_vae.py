"""VAEs on the engine, against the same on torch."""

import copy

import pytest
import torch

from corestage_diffusers.vae import put_on_engine
from corestage_runtime.machine.instructions import chosen_precision
from corestage_runtime.native import Pool
from corestage_stages import StageSpec
from tests.support.hardware import only_if

FRAMES = {"klein": (), "qwen-edit": (1,), "fast-wan": (9,), "wan-ti2v": (5,)}


@pytest.fixture
def vae(checkpoint, name):
    torch.manual_seed(0)
    vae = copy.deepcopy(checkpoint(name)[1].vae).requires_grad_(False)
    for key, weight in vae.named_parameters():
        if "norm" in key:  # they start as ones and zeros, which would hide a mix-up
            weight += 0.3 * torch.randn_like(weight)
    return vae


def on_engine(vae, bfloat16):
    put_on_engine(ours := copy.deepcopy(vae), Pool(StageSpec(model="")), bfloat16)
    assert ours.decoder.conv_in.weight.isnan().all()
    return ours


def errors(other, vae, frames):
    """Of its encoder and of its decoder, relative to `vae`'s."""
    picture = torch.randn(2, 3, *frames, 16, 32, generator=torch.Generator().manual_seed(1))
    latents = vae.encode(picture).latent_dist.mode()
    pairs = (
        (other.encode(picture.to(other.dtype)).latent_dist.mode(), latents),
        (other.decode(latents.to(other.dtype)).sample, vae.decode(latents).sample),
    )
    return torch.stack([(made - exact).norm() / exact.norm() for made, exact in pairs])


@pytest.mark.parametrize("name", FRAMES)
def test_both_halves_match_torch(vae, name):
    assert (errors(on_engine(vae, bfloat16=False), vae, FRAMES[name]) < 1e-5).all()


@only_if(chosen_precision("auto") == "bfloat16")
@pytest.mark.parametrize("name", ["klein", "wan-ti2v"])
def test_bfloat16_is_no_further_from_exact_than_torchs_own(vae, name):
    ours = errors(on_engine(vae, bfloat16=True), vae, FRAMES[name])
    assert (ours > 1e-4).all()
    assert (ours < errors(copy.deepcopy(vae).bfloat16(), vae, FRAMES[name])).all()
