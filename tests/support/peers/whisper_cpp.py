"""Whisper in whisper.cpp."""

import math
import struct
from functools import partial

import gguf
import numpy as np
from pywhispercpp.model import Model
from transformers.audio_utils import mel_filter_bank

from tests.support.peers.worker import (
    RATE,
    answer,
    converted,
    hub_json,
    in_pieces,
    whisper_tokens,
    whisper_weights,
)

MAGIC = 0x67676D6C
FILE_TYPES = {"F16": 1, "Q4_0": 2002, "Q8_0": 2007, "Q5_0": 2008}  # thousands are a version
SIZES = (
    "vocab_size max_source_positions d_model encoder_attention_heads encoder_layers "
    "max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins"
)
NAMES = {  # replaced in this order
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "layer_norm": "ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}
POSITIONS, POSITIONS_A_SECOND = 1500, 50


def integers(*numbers):
    return struct.pack(f"{len(numbers)}i", *numbers)


def tensor(name, data, weights):
    for old, new in NAMES.items():
        name = name.replace(old, new)
    kind = {1: "F32", 2: "F32" if "positional" in name else weights, 3: "F16"}[data.ndim]
    kind = gguf.GGMLQuantizationType[kind]
    shape = (1, len(data)) if "conv" in name and data.ndim == 1 else data.shape[::-1]
    head = integers(len(shape), len(name), kind, *shape)
    return head + name.encode() + gguf.quantize(data, kind).tobytes()


def convert(model, weights, folder):
    config, tokens = hub_json(model, "config.json"), whisper_tokens(model)
    filters = mel_filter_bank(201, config["num_mel_bins"], 0, RATE / 2, RATE, "slaney", "slaney").T
    with open(folder / "model.bin", "wb") as file:
        file.write(integers(MAGIC, *map(config.get, SIZES.split()), FILE_TYPES[weights]))
        file.write(integers(*filters.shape) + filters.astype(np.float32).tobytes())
        file.write(integers(len(tokens)))
        file.writelines(integers(len(token)) + token for token in tokens)
        file.writelines(tensor(*named, weights) for named in whisper_weights(model).items())


def load(model, folder, threads, weights="Q4_0", flash_attention=False, padding=30):
    """`padding` is the most seconds of the window that follow the sound."""
    file = converted(f"{folder}-{weights}", partial(convert, model, weights)) / "model.bin"
    context = {"use_gpu": False, "flash_attn": flash_attention}
    settings = {"n_threads": threads, "language": "en", "print_progress": False}
    settings |= {"n_max_text_ctx": 0, "greedy": {"best_of": 1}}
    whisper = Model(str(file), context_params=context, **settings)

    def hear(samples):
        seconds = len(samples) / RATE
        window = min(POSITIONS, math.ceil((seconds + padding) * POSITIONS_A_SECOND / 64) * 64)
        how = {"audio_ctx": window, "no_timestamps": True}
        if padding < 30:  # it then often repeats itself, so it gets sherpa-onnx's limit and one try
            how |= {"max_tokens": math.ceil(6 * seconds), "temperature_inc": 0.0}
        segments = whisper.transcribe(samples, **how)
        return " ".join(segment.text for segment in segments)

    return in_pieces(hear)


if __name__ == "__main__":
    answer(load)
