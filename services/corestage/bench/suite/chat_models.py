"""The chat models that are measured, for us and as llama.cpp's files."""

import json
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

import corestage_chat
from corestage.bench.suite.places import PEER_MODELS, program
from corestage_runtime.model_files import read_json, require, weight_files
from corestage_runtime.weights.tensors import Tensors
from tests.support.peers.worker import converted

SMOLLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
_QWEN3 = {
    "model_type": "qwen3",
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
    "max_position_embeddings": 40_960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000,
    "tie_word_embeddings": True,
}


def random_qwen3(folder: Path) -> str:
    """Qwen3-1.7B's shape, with SmolLM2's tokenizer. It only ever chooses whole words."""
    if (folder / "config.json").exists():
        return str(folder)
    folder.mkdir(parents=True, exist_ok=True)
    corestage_chat.corestage_pull(SMOLLM)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(require(SMOLLM, name), folder / name)
    rng, width, hidden, keys = np.random.default_rng(0), 2048, 6144, 1024
    layer = {
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
        "self_attn.q_norm": (128,),
        "self_attn.k_norm": (128,),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    shapes = {f"layers.{i}.{name}": shape for i in range(28) for name, shape in layer.items()}
    shapes |= {"norm": (width,), "embed_tokens": (151_936, width)}

    def tensor(shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 1:
            return np.ones(shape, np.float16)
        return ((rng.random(shape, np.float32) - 0.5) / 16).astype(np.float16)

    tensors = {f"model.{name}.weight": tensor(shape) for name, shape in shapes.items()}
    vocabulary = read_json(folder / "tokenizer.json")["model"]["vocab"]
    words = [i for token, i in vocabulary.items() if token[1:].isascii() and token[1:].isalpha()]
    tensors["model.embed_tokens.weight"][words] *= 2
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(_QWEN3))
    return str(folder)


def peer_file(model: str, quantization: str) -> Path:
    """Quantised by llama.cpp. Only SmolLM2 can chat: timing the others needs no vocabulary."""
    folder = PEER_MODELS / "llama.cpp" / Path(model).name

    def write(unfinished: Path) -> None:
        if quantization == "F16":
            corestage_chat.corestage_pull(model)
            _write_gguf(model, unfinished / "model.gguf")
        else:
            tool, whole = program("llama.cpp", "llama-quantize"), peer_file(model, "F16")
            subprocess.run([tool, whole, unfinished / "model.gguf", quantization], check=True)

    return Path(converted(f"{folder}-{quantization}", write), "model.gguf")


def _write_gguf(model: str, path: Path) -> None:
    config = read_json(require(model, "config.json"))
    writer, depth = gguf.GGUFWriter(path, config["model_type"]), config["num_hidden_layers"]
    if chats := "SmolLM2" in model:
        _add_tokenizer(writer, model)
        writer.add_eos_token_id(config["eos_token_id"])
        writer.add_bos_token_id(config["bos_token_id"])
        writer.add_rope_freq_base(config["rope_theta"])
    else:
        writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(depth)
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config["model_type"].upper()], depth)
    tensors = Tensors.stored(weight_files(model))
    for name, tensor in tensors.items():
        data = tensors.floats(name).astype(np.float16 if tensor.ndim == 2 else np.float32)
        if chats and name.endswith(("q_proj.weight", "k_proj.weight")):
            half = config["hidden_size"] // config["num_attention_heads"] // 2
            pairs = data.reshape(-1, 2, half, data.shape[1]).swapaxes(1, 2)  # it rotates neighbours
            data = pairs.reshape(data.shape)
        writer.add_tensor(str(names.get_name(name, [".weight"])), data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, model: str) -> None:
    tokenizer = read_json(require(model, "tokenizer.json"))
    ids, controls = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [kinds.CONTROL if i in controls else kinds.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(require(model, "tokenizer_config.json"))["chat_template"])
