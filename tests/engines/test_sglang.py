import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import httpx2
import numpy as np
import pytest

from corestage_stages import CorestageError, Request, StageSpec, Text
from corestage_stages.discovery import plugin_named
from corestage_stages.testing import check_stage
from tests.support.diffusion import config_of, make_checkpoint, pixels
from tests.support.engines import (
    SGLANG,
    SGLANG_VARIABLES,
    engine_processes,
    engine_stage,
    engine_url,
)
from tests.support.servers import serve, wait_for

PROMPT, SEED, SIZE = "A heron on a post.", 7, {"width": 96, "height": 64}
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def fast_wan(tmp_path_factory):
    make_checkpoint(
        "fast-wan", folder := tmp_path_factory.mktemp("wan") / "FastWan2.1-T2V-1.3B-Diffusers"
    )
    return folder


def test_our_fastwan_sampler_gives_the_frames_of_sglangs(fast_wan, tmp_path):
    video = SIZE | {"num_frames": 9}
    asked = json.dumps({"prompt": PROMPT, "seed": SEED} | video)
    script = Path(__file__).with_name("sglang_frames.py")
    command = [SGLANG / "bin/python", script, fast_wan, asked, "frames.npy"]
    subprocess.run(command, env=os.environ | SGLANG_VARIABLES, cwd=tmp_path, check=True)
    with serve(config_of(wan=(fast_wan, 'precision = "float32"'))) as server:
        ours = server.client.generate(PROMPT, seed=SEED, options=video | {"lossless": True})
    theirs = np.load(tmp_path / "frames.npy")
    assert theirs.std() > 5
    assert np.abs(pixels(ours) - theirs).max() <= 1


@pytest.fixture(scope="module")
def klein(tmp_path_factory):
    folder = tmp_path_factory.mktemp("klein") / "FLUX.2-klein-4B"
    return folder, make_checkpoint("klein", folder)


@pytest.fixture(scope="module")
def server(klein, fast_wan):
    exact = 'precision = "float32"\nbackground = false'
    stages = {"pictures": klein[0], "videos": fast_wan}
    with serve("".join(engine_stage(n, "sglang", m, exact) for n, m in stages.items())) as server:
        yield server


def draw(server, images=(), **options):
    how = {"pipeline": "pictures", "seed": SEED, "images": images}
    return server.client.generate(PROMPT, options=SIZE | options, **how)


def test_it_makes_a_picture_that_a_seed_repeats_and_edits_it(server):
    picture = draw(server)
    assert (picture.mime_type, pixels(picture).shape) == ("image/png", (64, 96, 3))
    assert pixels(picture).std() > 5
    assert np.array_equal(pixels(draw(server)), pixels(picture))
    edited = draw(server, [picture.data], format="webp")
    assert (edited.data[8:12], pixels(edited).shape) == (b"WEBP", (64, 96, 3))
    assert not np.array_equal(pixels(draw(server, [picture.data])), pixels(picture))
    assert len(server.openai.images.generate(prompt=PROMPT, size="64x64").data) == 1


def test_it_makes_a_video_and_keeps_no_file(server):
    video = server.client.generate(PROMPT, pipeline="videos", options=SIZE | {"num_frames": 9})
    assert (video.mime_type, pixels(video).shape) == ("video/mp4", (9, 64, 96, 3))
    folder = Path(engine_processes(server, "videos")[0].cwd())
    assert not [path for path in folder.rglob("*") if path.is_file()]


def test_leaving_deletes_the_engines_video_job(server):
    def jobs():
        return httpx2.get(f"{engine_url(server, 'videos')}/v1/videos").json()["data"]

    wait_for(lambda: not jobs())
    long = {"width": 320, "height": 320, "num_frames": 81}
    with closing(server.client.run([PROMPT], pipeline="videos", options=long)) as outputs:
        next(outputs)
        assert wait_for(jobs)[0]["status"] != "completed"
    wait_for(lambda: not jobs())


def test_its_errors_keep_their_cause(server, klein):
    with pytest.raises(CorestageError, match="multiples of 16"):
        draw(server, width=17)
    mixed = 'precision = "float32"\nbackground = false'
    config = engine_stage("pictures", "sglang", klein[0], mixed, arguments="--dit-precision=bf16")
    with serve(config) as broken, pytest.raises(CorestageError, match=r"SGLang: .*same dtype"):
        draw(broken)


def test_attached_by_url_it_passes_the_conformance_kit(server):
    spec = StageSpec(model="klein", settings={"url": engine_url(server, "pictures")})
    request = Request(seed=1, options={"width": "32", "height": "32"})
    prompts = [Text(PROMPT)], [Text("A post, at dawn, by the sea.")]
    check_stage(plugin_named("sglang").stage(None), spec, *prompts, request)
