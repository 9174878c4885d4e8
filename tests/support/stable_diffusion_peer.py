"""Run in stable-diffusion.cpp's environment: prints the seconds of each step but the first.

Its arguments are two JSON objects, for the model and for the render. It leaves after the last step.
"""

import json
import os
import sys
import time
from itertools import pairwise

from stable_diffusion_cpp import StableDiffusion

ends, output = [], os.dup(1)  # the package silences the standard output as it renders


def note(step, steps, _):
    if step and steps == asked["sample_steps"]:
        ends.append(time.perf_counter())
        if step == steps:
            os.write(output, json.dumps([end - start for start, end in pairwise(ends)]).encode())
            os._exit(0)


loaded, asked = map(json.loads, sys.argv[1:])
model = StableDiffusion(**loaded, verbose=False)
render = model.generate_video if "video_frames" in asked else model.generate_image
render(**asked, cfg_scale=1, sample_method="euler", progress_callback=note)
