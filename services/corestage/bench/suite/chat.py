"""SmolLM2 decoding through the running stack, beside llama.cpp's Q8_0 on the same threads."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf

from corestage import Client, TruncatedWarning
from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.report import LIMIT, OURS, reporting
from corestage.bench.turns import in_turn
from corestage_runtime.model_files import read_json, require, weight_files
from corestage_runtime.weights.tensors import Tensors
from corestage_stages import Finish
from tests.support.servers import serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Tell me a long story about a kettle."
PROMPT_TOKENS = 39  # with the chat template
TOKENS = 128


def write_gguf(path: Path) -> None:
    """The weights at Q8_0, without the vocabulary and head reordering that timing does not need."""
    config = read_json(require(MODEL, "config.json"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = Tensors.stored(weight_files(MODEL))
    for name, tensor in tensors.items():
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(tensors.floats(name), kind)
        writer.add_tensor(str(names.get_name(name, [".weight"])), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_bench(path: Path, flags: str) -> dict[str, Any]:
    command = ["llama-bench", "-m", str(path), *f"-t {THREADS} -r 1 -o json {flags}".split()]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0])


def peer(path: Path, flash_attention: int, _: object) -> float:
    """Tokens per second of llama-bench, which neither samples nor serves."""
    flags = f"-p 0 -d {PROMPT_TOKENS} -n {TOKENS} -fa {flash_attention}"
    return float(llama_bench(path, flags)["avg_ts"])


def ours(client: Client, _: object) -> float:
    """Tokens per second after the first, at a client."""
    options = {"temperature": 0, "max_tokens": TOKENS + 1}
    arrivals = [
        (time.perf_counter(), o.item) for o in client.run(PROMPT, pipeline="chat", options=options)
    ]
    assert arrivals[-1][1] == Finish("length", PROMPT_TOKENS, TOKENS + 1), arrivals[-1][1]
    return TOKENS / (arrivals[-1][0] - arrivals[0][0])


def main() -> None:
    if not shutil.which("llama-bench"):
        sys.exit("llama.cpp's llama-bench must be on the PATH; conda-forge has it")
    warnings.simplefilter("ignore", TruncatedWarning)
    limits = Limits()
    weights = sum(tensor.size for tensor in Tensors.stored(weight_files(MODEL)).values())
    read = weights * 34 / 32  # bytes: each 32 weights have a scale of two
    with serve() as server, tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"))
        contenders: dict[str, Callable[[int], float]] = {
            "llama.cpp": partial(peer, path, 0),
            "llama.cpp, flash attention": partial(peer, path, 1),
            OURS: partial(ours, server.client),
            f"{LIMIT}: reading the weights": lambda _: limits.bytes_per_second() / read,
        }
        rates = in_turn(contenders, range(11))
        about = llama_bench(path, "-p 0 -n 1")
    with reporting(**{"llama.cpp": f"{about['build_number']} ({about['backends']})"}) as report:
        costs = {who: [1000 / rate for rate in own] for who, own in rates.items()}
        report.compare("A token of SmolLM2-135M", "ms", costs, 1, headline=OURS)


if __name__ == "__main__":
    main()
