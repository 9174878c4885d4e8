"""What the peers share: requests as lines of JSON, and models that are converted once."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

RATE = 16_000


def answer(load):
    """`load` takes the first line, and gives the function that takes each later one."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print too
    run = load(**json.loads(sys.stdin.readline()))
    print(json.dumps("ready"), file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), file=replies, flush=True)


def converted(folder, convert):
    """`convert` fills a folder, which gets its name only when it is whole."""
    folder = Path(folder)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (unfinished := Path(scratch, folder.name)).mkdir()
            convert(unfinished)
            unfinished.rename(folder)
    return folder


def read(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def in_pieces(hear):
    """Takes a file, and where to cut it into pieces of under 30 s. `hear` takes each one."""
    return lambda path, cuts: " ".join(map(hear, np.split(read(path), cuts)))


def hub_json(model, name):
    return json.loads(Path(hf_hub_download(model, name)).read_text(encoding="utf-8"))


def whisper_weights(model):
    stored = load_file(hf_hub_download(model, "model.safetensors"))
    return {name.removeprefix("model."): data.astype(np.float32) for name, data in stored.items()}


def whisper_tokens(model):
    """The bytes of each token of text, in order."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(b): b for b in printable} | {chr(256 + i): b for i, b in enumerate(others)}
    ids = hub_json(model, "tokenizer.json")["model"]["vocab"]
    return [bytes(map(byte_of.get, token)) for token in sorted(ids, key=ids.get)]
