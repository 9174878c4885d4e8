"""`decoder=tiny`, on random weights in the published layouts."""

import copy

import diffusers
import numpy as np
import pytest
import torch

from corestage_diffusers import tiny_files
from corestage_diffusers.tiny_decoder import TinyDecoder
from corestage_runtime import model_files
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import InvalidRequest, Media, Request, Text, run_stage
from tests.support.diffusion import pixels
from tests.support.rank_threads import stage_in_threads
from tests.support.render_cases import CASES, PROMPT, SEED, SIZE, as_options, plain
from tests.support.tiny_decoders import taef2, taew


@pytest.fixture
def render(stages, monkeypatch):
    """Gives the previews and the result, as if `file` had been downloaded."""

    def render(name, file, **options):
        stage = stages(name, "float32", 1)
        monkeypatch.setattr(model_files, "find", lambda *_: file)
        options = as_options(SIZE | CASES[name][0] | {"decoder": "tiny"} | options)
        items = run_stage(stage, [Text(PROMPT)], Request(seed=SEED, options=options))
        return [pixels(item) for item in items if isinstance(item, Media)]

    return render


@pytest.mark.parametrize(("name", "channels"), [("z-image", 16), ("sd-turbo", 4)])
def test_it_gives_the_pixels_of_diffusers_and_only_when_asked(
    render, checkpoint, tmp_path, name, channels
):
    torch.manual_seed(0)
    narrow = {f"{half}_block_out_channels": (8,) * 4 for half in ("encoder", "decoder")}
    pipeline = copy.copy(checkpoint(name)[1])
    pipeline.vae = diffusers.AutoencoderTiny(latent_channels=channels, **narrow)
    for weight in pipeline.vae.parameters():
        weight.data *= 1.7
    pipeline.vae.save_pretrained(tmp_path)
    (file,), expected = tmp_path.glob("*.safetensors"), plain(checkpoint, name, pipeline)
    assert expected.std() > 5
    assert np.abs(render(name, file)[-1] - expected).max() <= 1
    assert np.abs(render(name, file, decoder="full")[-1] - plain(checkpoint, name)).max() <= 1


# Two neighbouring blues of the last frame, as taesd.py and taehv.py give them.
@pytest.mark.parametrize(
    ("name", "channels", "frames", "blues"),
    [
        ("klein", 32, 1, [-0.8082, -0.6411]),
        ("fast-wan", 16, 3, [-0.6777, -0.7489]),
        ("wan-ti2v", 48, 3, [-0.7783, -0.6266]),
    ],
)
def test_the_other_kinds_give_their_authors_numbers(
    checkpoint, tmp_path, name, channels, frames, blues
):
    file = taef2(tmp_path / "tiny") if name == "klein" else taew(tmp_path / "tiny", channels)
    latents = 2 * torch.randn(channels, frames, 2, 2, generator=torch.Generator().manual_seed(1))
    made = TinyDecoder(checkpoint(name)[1].vae, file)._decoded(latents)
    assert made.shape[1] == 4 * frames - 3
    assert made[2, -1, 5, 3:5].tolist() == pytest.approx(blues, abs=1e-4)


def test_the_last_preview_is_the_picture(render, tmp_path):
    """A preview reads the denoiser's latents, and the result those that were scaled for the VAE."""
    *_, last, made = render("klein", taef2(tmp_path / "tiny"), previews=True, format="jpeg")
    assert np.abs(last - made).mean() < 0.1 * made.std()


def test_a_video_has_all_its_frames_and_previews(render, tmp_path):
    how = {"previews": True, "width": 32, "height": 16}
    *previews, made = render("fast-wan", taew(tmp_path / "tiny", 16), **how)
    assert [preview.shape for preview in previews] == [(16, 32, 3)] * 3
    assert made.shape == (9, 16, 32, 3)


def test_false_in_any_case_needs_no_file(checkpoint, monkeypatch):
    monkeypatch.setattr(tiny_files, "require", lambda *_: pytest.fail("it looked for the file"))
    stage_in_threads(checkpoint("sd-turbo")[0], tiny_decoder="False").close()


def test_one_that_is_missing_or_for_other_latents_is_refused(render, tmp_path):
    with pytest.raises(InvalidRequest, match=r"madebyollin/taef1.*tiny_decoder = true"):
        render("z-image", None)
    with pytest.raises(InvalidRequest, match="not a tiny decoder for this model"):
        render("z-image", taef2(tmp_path / "tiny"))
    with pytest.raises(InvalidRequest, match="Available: full, tiny"):
        render("z-image", None, decoder="/etc/hostname")


@pytest.mark.parametrize(
    ("name", "file"), [("klein", "taef2.safetensors"), ("wan-ti2v", "taew2_2.safetensors")]
)
def test_it_is_downloaded_only_if_the_setting_asks(checkpoint, monkeypatch, name, file):
    files, pulled = Checkpoint(str(checkpoint(name)[0])), []
    monkeypatch.setattr(model_files, "pull", lambda _, names: pulled.extend(names))
    for setting in ("", "false", "./own.safetensors", "true"):
        tiny_files.pull(files, setting)
    assert pulled == [file]
