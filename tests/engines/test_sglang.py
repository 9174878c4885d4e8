import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.diffusion import config_of, make_checkpoint, pixels
from tests.support.engines import SGLANG, SGLANG_VARIABLES
from tests.support.servers import serve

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
