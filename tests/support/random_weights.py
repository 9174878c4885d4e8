"""Give a component of a diffusion checkpoint another size, and random weights to match.

A matrix repeats one block of random numbers, so that 15 GB are written in a minute.
"""

import json
import math

import diffusers
import numpy as np
import torch
import transformers

_BLOCK = 1_000_003  # weights. A prime, so that no two rows are the same


def resize(folder, name, **sizes):
    """`sizes` change its config. The weights are in bfloat16."""
    library, kind = json.loads((folder / "model_index.json").read_text())[name]
    config = json.loads((path := folder / name / "config.json").read_text()) | sizes
    path.write_text(json.dumps(config))
    with torch.device("meta"):
        if library == "diffusers":
            model = getattr(diffusers, kind).from_config(config)
        else:
            model = getattr(transformers, kind)(transformers.AutoConfig.from_pretrained(path))
    tied = getattr(model, "all_tied_weights_keys", {})
    tensors = {key: t for key, t in model.state_dict().items() if key not in tied}
    shapes = {key: t.shape for key, t in tensors.items() if t.is_floating_point()}
    (weights,) = (folder / name).glob("*.safetensors")
    _write(weights, shapes)


def _write(path, shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    generator = torch.Generator().manual_seed(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            size = math.prod(shape)
            block = torch.randn(min(size, _BLOCK), generator=generator)
            if len(shape) > 1:
                block /= math.sqrt(size / shape[0])
            else:
                block = block / 10 + name.endswith(("weight", "running_var"))
            data = np.asarray(block.bfloat16().view(torch.int16))
            for start in range(0, size, _BLOCK):
                file.write(data[: size - start])
