"""Tiny random checkpoints through a real server, and through the commands."""

import asyncio
import json
import threading
from contextlib import closing

import numpy as np
import psutil
import pytest
from PIL import Image

from corestage.client import AsyncClient, InputWarning
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.renderer import Renderer
from corestage_diffusers.request import RenderRequest
from corestage_stages import InvalidRequest, Request
from tests.support.diffusion import MAKERS, config_of, pixels
from tests.support.hardware import TWO_CORES
from tests.support.loras import diffusers_layout, linear_shapes, saved
from tests.support.render_cases import (
    CASES,
    PHOTO,
    PROMPT,
    SEED,
    SIZE,
    as_options,
    loaded,
    plain,
    png,
)
from tests.support.servers import corestage, serve
from tests.support.tiny_decoders import taef2

pytestmark = pytest.mark.slow  # every rank imports torch


def exact(checkpoint, names):
    return config_of(**{name: (checkpoint(name)[0], 'precision = "float32"') for name in names})


@pytest.fixture(scope="module")
def server(checkpoint):
    with serve(exact(checkpoint, ["klein"])) as server:
        yield server


def render(server, case="klein", seed=SEED, options=None, **how):
    name, _, image = case.partition("+")
    options = SIZE | CASES[case][0] | (options or {})
    images = [png(PHOTO)] if image else []
    return server.client.generate(
        PROMPT, images=images, pipeline=name, seed=seed, options=options, **how
    )


@pytest.mark.parametrize("case", ["klein", "klein+image"])
def test_a_served_picture_has_the_pixels_of_diffusers(server, checkpoint, case):
    assert np.abs(pixels(render(server, case)) - plain(checkpoint, case)).max() <= 1


def test_so_has_every_other_family_in_a_process_of_its_own(checkpoint):
    with serve(exact(checkpoint, MAKERS.keys() - {"klein"})) as server:
        for case in (case for case in CASES if not case.startswith("klein")):
            made = render(server, case, options={"lossless": True})
            assert np.abs(pixels(made) - plain(checkpoint, case)).max() <= 1, case
        with pytest.warns(InputWarning, match="no effect without guidance"):
            render(server, "z-image", options={"negative_prompt": "fog"})


def test_progress_and_previews_reach_the_caller(server):
    progress, previews = [], []
    how = {"on_progress": progress.append, "on_preview": previews.append}
    render(server, options={"previews": True}, **how)
    assert progress[-1].done == progress[-1].total == len(previews) == 4
    assert progress[-2].remaining_seconds > 0


def test_refusals_reach_the_caller_from_the_stage_and_from_the_rank(server):
    with pytest.raises(InvalidRequest, match="makes pictures"):
        render(server, options={"num_frames": 5})
    with pytest.raises(InvalidRequest, match="takes no negative_prompt"):
        render(server, options={"negative_prompt": "fog"})


def test_a_watched_job_gives_previews(server):
    options, previews = SIZE | {"num_inference_steps": 1000, "previews": True}, []
    job = server.client.jobs.submit(PROMPT, pipeline="klein", options=options)
    next(_ for _ in server.client.jobs.watch(job.id, previews.append) if previews)
    assert server.client.jobs.cancel(job.id).state == "cancelled"
    height, width, _ = pixels(previews[0]).shape
    assert width / height == 1.5


def test_requests_take_turns_and_do_not_mix(server):
    made = {}
    seeds = [
        threading.Thread(target=lambda s=s: made.update({s: render(server, seed=s)}))
        for s in (1, 2)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, seeds))
    assert made == {seed: render(server, seed=seed) for seed in (1, 2)}


def test_a_cancelled_render_makes_way_for_the_next_on_the_same_rank(server):
    stage = psutil.Process(server.stages()["klein"]["pid"])
    before, ranks = render(server), stage.children()
    endless = {"width": 512, "height": 512, "num_inference_steps": 1000}
    with closing(server.client.run([PROMPT], pipeline="klein", options=endless)) as outputs:
        next(output for output in outputs if output.item.done)
    assert render(server, timeout=30) == before
    assert stage.children() == ranks


def test_the_async_client_gets_the_same_picture(server):
    async def ask():
        async with AsyncClient(server.address) as client:
            return await client.generate(PROMPT, pipeline="klein", seed=SEED, options=SIZE)

    assert asyncio.run(ask()) == render(server)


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


def test_the_command_repaints_with_loras_and_a_tiny_decoder_on_two_ranks(checkpoint, tmp_path):
    folder, pipeline = checkpoint("klein")
    lora = diffusers_layout("transformer", linear_shapes(pipeline.transformer))
    saved(tmp_path / "ink.safetensors", lora)
    PHOTO.save(tmp_path / "in.png")
    Image.new("RGBA", PHOTO.size).save(tmp_path / "mask.png")
    flags = "--height 64 --width 96 --seed 7 --precision float32 --image-path in.png -o out.png"
    flags += " --mask-path mask.png --strength 0.5 --lora ink.safetensors:0.25"
    flags += (
        " --lora ink.safetensors:0.5 --tp-size 2" if TWO_CORES else " --lora ink.safetensors:.5"
    )
    asked = ["--model-path", folder, "--prompt", PROMPT, "--tiny-decoder", taef2(tmp_path / "tiny")]
    assert corestage("generate", *asked, *flags.split(), cwd=tmp_path).stderr == ""
    files, parts = loaded(folder, lora=f"{tmp_path}/ink.safetensors:0.75")
    request, made = Request(seed=SEED, options=as_options(SIZE | {"strength": 0.5})), []
    parsed = RenderRequest.of(request, PROMPT, [PHOTO], recipe_for(files), tmp_path / "tiny")
    Renderer(files, parts, lambda _: None).render(parsed, made.append)
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - pixels(made[-1])).max() <= 1


def test_no_client_can_name_a_file_on_the_server(server):
    with pytest.raises(InvalidRequest, match="option 'lora' not found"):
        render(server, options={"lora": "ink.safetensors"})
    result = corestage("generate", "--server", server.address, "--prompt=A.", "--lora=ink")
    assert "lora cannot change a running server" in result.stderr


def test_the_bench_command_puts_diffusers_beside_us(checkpoint, tmp_path):
    flags = ["--peer=diffusers", "--precision=float32", "-O", "width=96", "-O", "height=64"]
    model = ["--model", checkpoint("klein")[0], "--output-dir", tmp_path]
    assert corestage("bench", "diffusion", *model, *flags).returncode == 0
    (path,) = tmp_path.glob("diffusion/klein/*.json")
    peer, ours = json.loads(path.read_text())["runs"]
    assert (peer["name"], peer["speed"], ours["precision"]) == ("diffusers", 1, "float32")
    assert len(peer["step_s"]) == len(ours["step_s"]) == 2
    assert ours["pixel_error"] < 0.1
