"""Seeded random Qwen3-TTS checkpoints in the published layout. Needs only numpy.

python -m tests.support.qwen3_tts.checkpoints FOLDER VARIANT [tiny|full]
"""

import json
import math
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

from tests.support.qwen3_tts.configs import FIRST_SPECIAL_ID, configs
from tests.support.qwen3_tts.tensors import speech_plan, talker_plan

TEMPLATE_WORDS = {"assistant": 77091, "user": 872}


def write_safetensors(path, plan, dtype, seed, edit=lambda name, values: None):
    width, offset = {"BF16": 2, "F32": 4}[dtype], 0
    header = (
        {"__metadata__": {"format": "pt"}} if dtype == "BF16" else {}
    )  # gives the published file sizes
    for name in sorted(plan):
        end = offset + width * math.prod(plan[name][0])
        header[name] = {"dtype": dtype, "shape": plan[name][0], "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for name in sorted(plan):
            shape, mean, std = plan[name]
            values = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(
                shape, np.float32
            )
            values *= std
            values += mean
            edit(name, values)
            if dtype == "BF16":
                values = values.reshape(-1).view("<u2")[1::2]  # the high half of each float32
            out.write(np.ascontiguousarray(values).data)


def write_text_tokenizer(out):
    """Byte-level BPE with the real ids for all 256 bytes, 'assistant', 'user' and the specials."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    symbols = [chr(b) for b in visible] + [chr(256 + i) for i in range(256 - len(visible))]
    tokens = symbols + [f"<unused{i}>" for i in range(256, FIRST_SPECIAL_ID)]
    merges = []
    for word, word_id in TEMPLATE_WORDS.items():
        for n in range(2, len(word) + 1):
            tokens[word_id if n == len(word) else 256 + len(merges)] = word[:n]
            merges.append(f"{word[: n - 1]} {word[n - 1]}\n")
    vocab = {token: i for i, token in enumerate(tokens)}
    (out / "vocab.json").write_text(json.dumps(vocab, ensure_ascii=False), encoding="utf-8")
    (out / "merges.txt").write_text("#version: 0.2\n" + "".join(merges), encoding="utf-8")


def make_checkpoint(folder, variant, size="tiny"):
    """A tiny model ends its utterances now and then. A full-size one never does."""
    folder, files = Path(folder), configs(variant, size == "tiny")
    (folder / "speech_tokenizer").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    config, speech = files["config.json"], files["speech_tokenizer/config.json"]

    def scale_end(name, values):
        if name == "talker.codec_head.weight":
            values[config["talker_config"]["codec_eos_token_id"]] *= 2 if size == "tiny" else 0

    write_safetensors(folder / "model.safetensors", talker_plan(config), "BF16", 0, scale_end)
    write_safetensors(folder / "speech_tokenizer/model.safetensors", speech_plan(speech), "F32", 0)
    write_text_tokenizer(folder)
    return folder


if __name__ == "__main__":
    make_checkpoint(*sys.argv[1:])
