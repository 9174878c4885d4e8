"""SmolLM2 decoding through the running stack, beside llama.cpp's Q8_0 on the same threads."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import gguf

from benchmarks.measuring import THREADS, print_machine
from corestage import Client, TruncatedWarning
from corestage.bench.turns import in_turn, ratio, spread
from corestage_runtime.model_files import read_json, require, weight_files
from corestage_runtime.tensors import Tensors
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
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def peer(path: Path, flash_attention: int, _: object) -> float:
    """Tokens per second of llama-bench, which neither samples nor serves."""
    flags = f"-t {THREADS} -p 0 -d {PROMPT_TOKENS} -n {TOKENS} -fa {flash_attention} -r 1 -o json"
    report = subprocess.run(
        ["llama-bench", "-m", path, *flags.split()], capture_output=True, check=True
    )
    return float(json.loads(report.stdout)[0]["avg_ts"])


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
    with serve() as server, tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"))
        contenders = {
            "llama.cpp": partial(peer, path, 0),
            "llama.cpp with flash attention": partial(peer, path, 1),
            "Corestage": partial(ours, server.client),
        }
        results = in_turn(contenders, range(11))
    print_machine()
    own = results["Corestage"]
    for name, rates in results.items():
        print(f"{name}: {spread(rates, 1)} tokens/s; ours is {ratio(own, rates):.2f}x")


if __name__ == "__main__":
    main()
