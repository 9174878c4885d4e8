"""Tiny random checkpoints through the stage, against diffusers' own pipelines."""

import copy
import io
import shutil

import av
import numpy as np
import pytest
from PIL import Image

from corestage_diffusers import renderer
from corestage_diffusers.loading import release
from corestage_diffusers.media import write_video
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.request import RenderRequest
from corestage_runtime.machine.instructions import chosen_precision
from corestage_stages import (
    InvalidRequest,
    Media,
    Notice,
    Overloaded,
    Progress,
    Request,
    Text,
    run_stage,
)
from tests.support.diffusion import pixels
from tests.support.hardware import TWO_CORES, only_if
from tests.support.render_cases import (
    CASES,
    PHOTO,
    PROMPT,
    SEED,
    SIZE,
    as_options,
    loaded,
    ours,
    plain,
    png,
)

FAST = ["int8", "bfloat16"] if chosen_precision("auto") == "bfloat16" else ["int8"]
SHARED = [case for case in CASES if case != "sd-turbo"]

pytestmark = pytest.mark.usefixtures("small_qwen_edits")


def outputs(stages, case, precision="float32", ranks=1, seed=SEED, **options):
    name, _, image = case.partition("+")
    inputs = [Text(PROMPT), Media(png(PHOTO))] if image else [Text(PROMPT)]
    options = as_options(SIZE | CASES[case][0] | options)
    stage = stages(name, precision, ranks)
    return list(run_stage(stage, inputs, Request(seed=seed, options=options)))


def render(stages, case, **how):
    return outputs(stages, case, **how)[-1]


def losslessly(stages, case, ranks=1):
    """Every frame's exact pixels."""
    return pixels(render(stages, case, ranks=ranks, lossless=True))


@pytest.mark.parametrize("case", CASES)
def test_float32_gives_the_pixels_of_diffusers(stages, checkpoint, case):
    expected = plain(checkpoint, case)
    assert expected.std() > 5
    assert np.abs(losslessly(stages, case) - expected).max() <= 1


def test_fastwans_sampler_also_runs_the_larger_wan(checkpoint, tmp_path):
    folder, pipeline = checkpoint("wan-ti2v")
    index = shutil.copytree(folder, tmp_path / "fast") / "model_index.json"
    index.write_text(index.read_text().replace("WanPipeline", "WanDMDPipeline"))
    expected = plain(checkpoint, "fast-wan", copy.copy(pipeline))
    assert np.abs(ours(index.parent, "fast-wan") - expected).max() <= 1


@only_if(TWO_CORES)
@pytest.mark.parametrize("case", SHARED)
def test_two_ranks_match_one(stages, case):
    assert np.abs(losslessly(stages, case, ranks=2) - losslessly(stages, case)).max() <= 1


@pytest.mark.parametrize("precision", FAST)
def test_a_fast_precision_is_close_to_float32_and_another_seed_is_not(stages, precision):
    exact, fast = (pixels(render(stages, "klein", precision=p)) for p in ("float32", precision))
    other = pixels(render(stages, "klein", seed=1))
    assert 0 < np.abs(fast - exact).mean() < 0.05 * np.abs(other - exact).mean()


@pytest.mark.parametrize("case", ["z-image", "klein", "qwen-edit+image", "wan-ti2v", "sd-turbo"])
def test_each_step_gives_progress_and_a_preview(stages, case):
    items = outputs(stages, case, previews=True)
    progress = [item for item in items if isinstance(item, Progress)]
    previews = [item for item in items if isinstance(item, Media) and item.preview]
    done = [p.done for p in progress]
    assert done == sorted(done)
    assert done[-1] == progress[-1].total == len(previews)
    assert all(p.remaining_seconds > 0 for p in progress if 0 < p.done < p.total)
    height, width, _ = pixels(previews[-1]).shape
    assert width / height == 1.5


def test_a_video_is_playable_h264(stages):
    made = render(stages, "fast-wan", fps=12)
    with av.open(io.BytesIO(made.data)) as container:
        (stream,) = container.streams
        assert (stream.codec.name, stream.format.name) == ("h264", "yuv420p")
        assert (stream.frames, stream.average_rate) == (9, 12)
    assert made.data.index(b"moov") < made.data.index(b"mdat")


def test_video_keeps_its_colours():
    colours = [(200, 30, 40), (20, 180, 90), (10, 20, 230)]
    made = write_video([Image.new("RGB", (1280, 704), colour) for colour in colours], 16)
    assert np.abs(pixels(made)[:, 9, 9] - colours).max() <= 4


@pytest.mark.parametrize("form", ["jpeg", "webp"])
def test_other_formats(stages, form):
    assert Image.open(io.BytesIO(render(stages, "klein", format=form).data)).format == form.upper()


def test_the_step_cache_and_tiling_change_a_picture_only_a_little(stages):
    exact, other = (pixels(render(stages, "z-image", seed=seed)) for seed in (SEED, 1))
    for option in ({"step_cache": 1}, {"vae_tiling": True}):
        difference = np.abs(pixels(render(stages, "z-image", **option)) - exact).mean()
        assert 0 < difference < 0.6 * np.abs(other - exact).mean()


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("klein", {"width": 100}, "width must be a multiple of 16, such as 96"),
        ("klein", {"num_frames": 5}, "makes pictures"),
        ("klein", {"format": "mp4"}, "Available: jpeg, png, webp"),
        ("klein", {"negative_prompt": "fog"}, "takes no negative_prompt"),
        ("fast-wan", {"num_frames": 8}, "such as 9"),
        ("fast-wan", {"num_inference_steps": 9}, "exactly 3 steps"),
    ],
)
def test_what_a_model_cannot_do_is_refused_by_name(stages, case, options, message):
    with pytest.raises(InvalidRequest, match=message):
        render(stages, case, **options)


def test_an_edit_needs_an_image_and_a_useless_negative_prompt_is_reported(stages):
    with pytest.raises(InvalidRequest, match="needs an image"):
        list(run_stage(stages("qwen-edit", "float32", 1), [Text(PROMPT)]))
    notice = Notice("the negative prompt has no effect without guidance")
    assert notice in outputs(stages, "z-image", negative_prompt="fog")
    assert notice not in outputs(stages, "z-image")


def test_a_video_too_large_for_memory_is_refused_with_the_numbers(stages):
    with pytest.raises(Overloaded, match=r"1001 frames needs about \d+.\d GB .* \d+.\d GB is free"):
        render(stages, "fast-wan", width=4096, height=4096, num_frames=1001)


@pytest.mark.parametrize(("free", "releases"), [(0, 2), (1 << 40, 0)])
def test_a_prompt_is_encoded_once_and_the_encoder_let_go_if_memory_is_short(
    checkpoint, monkeypatch, free, releases
):
    (files, parts), encoded, released, made = loaded(checkpoint("klein")[0]), [], [], []
    parts["text_encoder"].register_forward_hook(lambda *_: encoded.append(1))
    monkeypatch.setattr(renderer, "available_bytes", lambda: free)
    monkeypatch.setattr(renderer, "release", lambda part: released.append(release(part)))
    painter = renderer.Renderer(files, parts, lambda _: None)
    request = Request(seed=SEED, options=as_options(SIZE))
    for prompt in (PROMPT, "A wren.", PROMPT):
        painter.render(RenderRequest.of(request, prompt, [], recipe_for(files)), made.append)
    first, other, again = (item for item in made if isinstance(item, Media))
    assert (len(encoded), len(released)) == (2, releases)
    assert first == again != other
