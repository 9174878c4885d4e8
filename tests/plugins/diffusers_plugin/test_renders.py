"""Tiny random checkpoints through gRPC, against diffusers' own pipelines."""

import asyncio
import io
import json
import os
import signal
import threading
from functools import cache
from pathlib import Path

import av
import diffusers
import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from corestage.client import AsyncClient, InputWarning
from corestage_diffusers import renderer
from corestage_diffusers.collectives import Group
from corestage_diffusers.dmd import DmdScheduler
from corestage_diffusers.loading import Loader, release
from corestage_diffusers.media import write_video
from corestage_diffusers.order import Order
from corestage_diffusers.recipes import recipe_for
from corestage_runtime.diffusers_layout import Checkpoint
from corestage_runtime.machine.instructions import chosen_precision
from corestage_stages import CorestageError, InvalidRequest, Media, Overloaded, Request
from tests.support.diffusion import MAKERS, config_of, make_checkpoint, pixels
from tests.support.servers import corestage, serve

PROMPT, SEED, SIZE = "A heron on a post.", 7, {"width": 96, "height": 64}
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8))
# What we are asked, and what the publisher's example then passes to diffusers.
CASES = {
    "z-image": ({}, {"num_inference_steps": 8, "guidance_scale": 0}),
    "flux": ({"num_inference_steps": 3}, {"guidance_scale": 3.5}),
    "klein": ({}, {"num_inference_steps": 4, "guidance_scale": 1}),
    "klein+image": ({}, {"num_inference_steps": 4, "guidance_scale": 1}),
    "qwen-edit+image": ({"num_inference_steps": 2}, {"true_cfg_scale": 4, "negative_prompt": " "}),
    "wan-ti2v": ({"num_inference_steps": 3, "num_frames": 5, "negative_prompt": "blur"}, {}),
    "wan-ti2v+image": ({"num_inference_steps": 3, "num_frames": 5}, {}),
    "fast-wan": ({"num_frames": 9}, {"num_inference_steps": 3, "guidance_scale": 1}),
    "sd-turbo": ({}, {"num_inference_steps": 1, "guidance_scale": 0}),
}
FAST = ["int8", "bfloat16"] if chosen_precision("auto") == "bfloat16" else ["int8"]
SHARED = [name for name in MAKERS if name != "sd-turbo"]
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Gives a model's folder and its plain pipeline."""
    root = tmp_path_factory.mktemp("diffusion")
    return cache(lambda name: (root / name, make_checkpoint(name, root / name)))


def exact(checkpoint, names, more=""):
    return {name: (checkpoint(name)[0], f'precision = "float32"\n{more}') for name in names}


@pytest.fixture(scope="module")
def alone(checkpoint):
    fast = {name: (checkpoint("klein")[0], f'precision = "{name}"') for name in FAST}
    with serve(config_of(**exact(checkpoint, MAKERS), **fast)) as server:
        yield server


@pytest.fixture(scope="module")
def shared(checkpoint):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two ranks need two cores")
    with serve(config_of(**exact(checkpoint, SHARED, "settings.tp_size = 2"))) as server:
        yield server


def png(image):
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def render(server, case, pipeline="", seed=SEED, on_progress=None, on_preview=None, **options):
    name, _, image = case.partition("+")
    return server.client.generate(
        PROMPT,
        images=[png(PHOTO)] * bool(image),
        pipeline=pipeline or name,
        seed=seed,
        options=SIZE | CASES[case][0] | options,
        on_progress=on_progress,
        on_preview=on_preview,
    )


def losslessly(server, case):
    """Every frame's exact pixels."""
    if "num_frames" not in CASES[case][0]:
        return pixels(render(server, case))
    return pixels(render(server, case, lossless=True))


def plain(checkpoint, case):
    name, _, image = case.partition("+")
    pipeline, generator = checkpoint(name)[1], torch.Generator().manual_seed(SEED)
    if case == "wan-ti2v+image":
        pipeline = diffusers.WanImageToVideoPipeline(**pipeline.components, expand_timesteps=True)
    if name == "fast-wan":
        pipeline.scheduler = DmdScheduler()
        pipeline.scheduler.generator = generator
    arguments = SIZE | CASES[case][0] | CASES[case][1] | ({"image": PHOTO} if image else {})
    return np.asarray(
        pipeline(prompt=PROMPT, generator=generator, output_type="pil", **arguments)[0][0], int
    )


@pytest.mark.parametrize("case", CASES)
def test_float32_gives_the_pixels_of_diffusers(alone, checkpoint, case):
    expected = plain(checkpoint, case)
    assert expected.std() > 5
    assert np.abs(losslessly(alone, case) - expected).max() <= 1


@pytest.mark.parametrize("precision", FAST)
def test_a_fast_precision_is_close_to_float32_and_another_seed_is_not(alone, precision):
    exact, fast = (pixels(render(alone, "klein", pipeline)) for pipeline in ("klein", precision))
    other = pixels(render(alone, "klein", seed=1))
    assert 0 < np.abs(fast - exact).mean() < 0.05 * np.abs(other - exact).mean()


@pytest.mark.parametrize("case", ["z-image", "klein", "qwen-edit+image", "wan-ti2v", "sd-turbo"])
def test_each_step_gives_progress_and_a_preview(alone, case):
    progress, previews = [], []
    render(alone, case, on_progress=progress.append, on_preview=previews.append, previews=True)
    done = [p.done for p in progress]
    assert done == sorted(done)
    assert done[-1] == progress[-1].total == len(previews)
    assert all(p.remaining_seconds > 0 for p in progress if 0 < p.done < p.total)
    height, width, _ = pixels(previews[-1]).shape
    assert width / height == 1.5


def test_a_watched_job_gives_previews(alone):
    options, previews = SIZE | {"num_inference_steps": 1000, "previews": True}, []
    job = alone.client.jobs.submit(PROMPT, pipeline="klein", options=options)
    next(_ for _ in alone.client.jobs.watch(job.id, previews.append) if previews)
    assert alone.client.jobs.cancel(job.id).state == "cancelled"
    height, width, _ = pixels(previews[0]).shape
    assert width / height == 1.5


def test_a_video_is_playable_h264(alone):
    made = render(alone, "fast-wan", fps=12)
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
def test_other_formats(alone, form):
    assert Image.open(io.BytesIO(render(alone, "klein", format=form).data)).format == form.upper()


def test_the_step_cache_and_tiling_change_a_picture_only_a_little(alone):
    exact, other = (pixels(render(alone, "z-image", seed=seed)) for seed in (SEED, 1))
    for option in ({"step_cache": 1}, {"vae_tiling": True}):
        difference = np.abs(pixels(render(alone, "z-image", **option)) - exact).mean()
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
def test_what_a_model_cannot_do_is_refused_by_name(alone, case, options, message):
    with pytest.raises(InvalidRequest, match=message):
        render(alone, case, **options)


def test_an_edit_needs_an_image_and_a_useless_negative_prompt_is_reported(alone):
    with pytest.raises(InvalidRequest, match="needs an image"):
        alone.client.generate(PROMPT, pipeline="qwen-edit")
    with pytest.warns(InputWarning, match="no effect without guidance"):
        render(alone, "z-image", negative_prompt="fog")


def test_a_video_too_large_for_memory_is_refused_with_the_numbers(alone):
    with pytest.raises(Overloaded, match=r"1001 frames needs about \d+.\d GB .* \d+.\d GB is free"):
        render(alone, "fast-wan", width=4096, height=4096, num_frames=1001)


def test_requests_take_turns_and_do_not_mix(alone):
    made = {}
    seeds = [
        threading.Thread(target=lambda s=s: made.update({s: render(alone, "klein", seed=s)}))
        for s in (1, 2)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, seeds))
    assert made == {seed: render(alone, "klein", seed=seed) for seed in (1, 2)}


def endless(server):
    """A render that has begun, and would take minutes."""
    how = {"width": 512, "height": 512, "num_inference_steps": 1000}
    outputs = server.client.run([PROMPT], pipeline="klein", options=how)
    next(output for output in outputs if output.item.done)
    return outputs


@pytest.mark.timeout(200)
def test_a_cancelled_render_makes_way_for_the_next(alone):
    before = render(alone, "klein")
    endless(alone).close()
    assert (
        alone.client.generate(PROMPT, pipeline="klein", seed=SEED, options=SIZE, timeout=30)
        == before
    )


def test_the_command_takes_sglangs_flags_and_needs_no_server(checkpoint, tmp_path):
    PHOTO.save(tmp_path / "in.png")
    flags = (
        "--height 64 --width 96 --num-inference-steps 4 --guidance-scale 1 --seed 7 --save-output"
    )
    flags += " --output-path out --generator-device cpu --image-path in.png --precision float32"
    model = ["--model-path", checkpoint("klein")[0], "--prompt", PROMPT, "--preview=now.jpg"]
    result = corestage("generate", *model, *flags.split(), cwd=tmp_path)
    (path,) = (tmp_path / "out").iterdir()
    assert (result.stdout, result.stderr) == (f"out/{path.name} (seed 7)\n", "")
    assert np.abs(np.asarray(Image.open(path)) - plain(checkpoint, "klein+image")).max() <= 1
    assert Image.open(tmp_path / "now.jpg").size == (12, 8)


@pytest.mark.parametrize("case", [case for case in CASES if case.partition("+")[0] in SHARED])
def test_two_ranks_match_one(alone, shared, case):
    assert np.abs(losslessly(shared, case) - losslessly(alone, case)).max() <= 1


def ranks_of(server, name):
    return psutil.Process(server.stages()[name]["pid"]).children()


def test_ranks_have_cores_of_their_own_and_stop_together(shared):
    first, second = (set(rank.cpu_affinity()) for rank in ranks_of(shared, "klein"))
    assert not first & second
    before = render(shared, "klein")
    endless(shared).close()
    assert render(shared, "klein") == before


def test_a_dead_rank_fails_its_request_and_leaves_nothing_behind(shared):
    before, names = render(shared, "klein"), set(Path("/dev/shm").iterdir())
    outputs, old = endless(shared), ranks_of(shared, "klein")
    max(old, key=lambda rank: rank.pid).send_signal(signal.SIGKILL)
    with pytest.raises(CorestageError, match=r"rank 1 died \(killed\)"):
        list(outputs)
    assert not any(rank.is_running() for rank in old)
    assert set(Path("/dev/shm").iterdir()) <= names
    assert render(shared, "klein") == before


def test_the_bench_command_puts_diffusers_beside_us(checkpoint, tmp_path):
    flags = ["--peer=diffusers", "--precision=float32", "-O", "width=96", "-O", "height=64"]
    model = ["--model", checkpoint("klein")[0], "--output-dir", tmp_path]
    assert corestage("bench", "diffusion", *model, *flags).returncode == 0
    (path,) = tmp_path.glob("diffusion/klein/*.json")
    peer, ours = json.loads(path.read_text())["runs"]
    assert (peer["name"], peer["speed"], ours["precision"]) == ("diffusers", 1, "float32")
    assert len(peer["step_s"]) == len(ours["step_s"]) == 2
    assert ours["pixel_error"] < 0.1


def test_the_async_client_gets_the_same_picture(alone):
    async def ask():
        async with AsyncClient(alone.address) as client:
            return await client.generate(PROMPT, pipeline="klein", seed=SEED, options=SIZE)

    assert asyncio.run(ask()) == render(alone, "klein")


@pytest.mark.parametrize(("free", "releases"), [(0, 2), (1 << 40, 0)])
def test_a_prompt_is_encoded_once_and_the_encoder_let_go_if_memory_is_short(
    checkpoint, monkeypatch, free, releases
):
    files = Checkpoint(str(checkpoint("klein")[0]))
    loader = Loader(files, "float32", Group(0, os.memfd_create("alone"), [0]), compiled=False)
    parts, encoded, released, made = {n: loader.load(n) for n in files.components}, [], [], []
    parts["text_encoder"].register_forward_hook(lambda *_: encoded.append(1))
    monkeypatch.setattr(renderer, "available_bytes", lambda: free)
    monkeypatch.setattr(renderer, "release", lambda part: released.append(release(part)))
    painter = renderer.Renderer(files, parts, lambda _: None)
    request = Request(seed=SEED, options={key: str(value) for key, value in SIZE.items()})
    for prompt in (PROMPT, "A wren.", PROMPT):
        painter.render(Order.of(request, prompt, [], recipe_for(files)), made.append)
    first, other, again = (item for item in made if isinstance(item, Media))
    assert (len(encoded), len(released)) == (2, releases)
    assert first == again != other
