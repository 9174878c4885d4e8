"""Run with SGLang's Python: saves the exact frames of a video. Arguments: MODEL JSON FILE.npy"""

import json
import sys

import numpy as np
from sglang.multimodal_gen import DiffGenerator

if __name__ == "__main__":
    model, asked, file = sys.argv[1:]
    exact = {f"{part}_precision": "fp32" for part in ("dit", "vae", "vae_decode")}
    exact["text_encoder_precisions"] = ("fp32",)
    with DiffGenerator.from_pretrained(model_path=model, warmup_mode="off", **exact) as engine:
        how = {"generator_device": "cpu", "return_frames": True, "save_output": False}
        np.save(file, np.asarray(engine.generate(json.loads(asked) | how).frames))
