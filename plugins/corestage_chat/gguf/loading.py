"""A GGUF file as a `Checkpoint`. Only the first start parses and repacks it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from corestage_chat.checkpoint import Checkpoint, Vocabulary
from corestage_chat.gguf.config import generation_config, model_config
from corestage_chat.gguf.tensors import renamed, restored
from corestage_chat.gguf.tokenizer import end_tokens, read_vocabulary
from corestage_runtime import Array, Quantized, Tensors, Weights, format_for, model_files, quantize
from corestage_shared.gguf_file import READ_BY, GgufFile, GgufTensor
from corestage_stages import InvalidRequest

_EMBEDDING = "model.embed_tokens.weight"


def load(path: Path, precision: str) -> Checkpoint:
    parts = model_files.gguf_parts(path)
    code: list[str | Path] = [*READ_BY, *sorted(Path(__file__).parent.glob("*.py"))]
    tensors = Tensors.derived(
        f"chat-gguf-{precision}", parts, code, lambda: _entries(parts, precision)
    )
    header = json.loads(tensors.pop("header").tobytes())
    tokenizer = Tokenizer.from_buffer(tensors.pop("tokenizer").tobytes())
    # Rows are read from the file itself, so a table that is not also the head is never copied.
    table = GgufTensor(**header["embedding"] | {"path": parts[header["embedding"]["path"]]})
    rows = table.mapped()

    def embed(tokens: Sequence[int]) -> Array:
        return table.dequantize(rows[list(tokens)])

    return Checkpoint(
        header["config"],
        header["generation"],
        Vocabulary(tokenizer, header["template"], header["named_tokens"]),
        Weights(tensors, tensors),
        embed,
    )


def _entries(parts: Sequence[Path], precision: str) -> Iterator[tuple[str, Array]]:
    file = GgufFile(parts[0])
    config = model_config(file)
    tensors = renamed(file, config)
    yield from _description(file, config, parts)
    if not config["tie_word_embeddings"]:
        del tensors[_EMBEDDING]
    for stored_name, tensor in tensors.items():
        for name, values in restored(stored_name, tensor, config):
            if isinstance(values, Quantized):
                yield from values.entries(name)
            elif format := format_for(name, values, precision):
                yield from quantize(values, format).entries(name)
            else:
                yield name, values


def _description(
    file: GgufFile, config: Mapping[str, Any], parts: Sequence[Path]
) -> Iterator[tuple[str, Array]]:
    """All but the weights, as arrays of UTF-8."""
    vocabulary = read_vocabulary(file)
    count = len(file.require("tokenizer.ggml.tokens", list))
    if count > config["vocab_size"]:
        raise InvalidRequest(
            f"{file.path} is damaged: it has {count} tokens, but {config['vocab_size']} embeddings"
        )
    ends = {"eos_token_id": end_tokens(file)}
    table = file.tensor("token_embd.weight")
    header = {
        "config": {**config, **ends},
        "generation": generation_config(file) | ends,
        "template": vocabulary.template,
        "named_tokens": vocabulary.named_tokens,
        "embedding": asdict(table) | {"path": parts.index(table.path)},
    }
    yield "header", np.frombuffer(json.dumps(header).encode(), np.uint8)
    yield "tokenizer", np.frombuffer(vocabulary.tokenizer.to_str().encode(), np.uint8)
