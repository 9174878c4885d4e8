"""Build the encoder's and the decoder's graphs from the publisher's safetensors.

Keys and values are [batch, heads, positions, head size] throughout. Wherever the model attends
over the audio, it also attends over the kept padding (see `padding.py`), whose keys, values and
score bias are inputs.
"""

from pathlib import Path

import numpy as np
from onnx_ir import Value

from corestage_runtime.graph import Graph
from corestage_runtime.network import Array
from corestage_whisper.checkpoint import Checkpoint


class _Transformer(Graph):
    """The layers that the encoder and the decoder have in common."""

    def __init__(self, checkpoint: Checkpoint, half: str, int8: bool) -> None:
        super().__init__(int8=int8)
        self.tensor = checkpoint.tensor
        self.heads: int = checkpoint.config[f"{half}_attention_heads"]
        self.head_size: int = checkpoint.config["d_model"] // self.heads

    def parameters(self, name: str) -> tuple[Array, Array]:
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def cache_input(self, name: str) -> Value:
        return self.input(name, 1, self.heads, f"{name}.positions", self.head_size)

    def norm(self, x: Value, name: str) -> Value:
        return self.op("LayerNormalization", x, *self.parameters(name), epsilon=1e-5)

    def project(self, x: Value, name: str) -> Value:
        """Queries, keys or values, split into heads. Whisper's keys have no bias."""
        bias = None if name.endswith("k_proj") else self.tensor(f"{name}.bias")
        flat = self.linear(x, self.tensor(f"{name}.weight"), bias)
        return self.op("Transpose", self.reshape(flat, 0, 0, self.heads, -1), perm=[0, 2, 1, 3])

    def attend(self, x: Value, name: str, keys: Value, values: Value, bias: Value) -> Value:
        queries = self.project(x, f"{name}.q_proj")
        scores = self.op("FusedMatMul", queries, keys, transB=1, alpha=self.head_size**-0.5)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, bias)), values)
        flat = self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, -1)
        return self.linear(flat, *self.parameters(f"{name}.out_proj"))

    def feed_forward(self, x: Value, layer: str) -> Value:
        normed = self.norm(x, f"{layer}.final_layer_norm")
        hidden = self.op("Gelu", self.linear(normed, *self.parameters(f"{layer}.fc1")))
        return self.op("Add", x, self.linear_by_rows(hidden, *self.parameters(f"{layer}.fc2")))


def build_encoder(checkpoint: Checkpoint, int8: bool, path: Path) -> None:
    g = _Transformer(checkpoint, "encoder", int8)
    outputs: dict[str, Value] = {}

    def with_padding(x: Value, layer: str, name: str) -> tuple[Value, Value]:
        for part in "kv":
            fresh, kept = g.project(x, f"{layer}.{part}_proj"), g.cache_input(f"kept.{name}.{part}")
            outputs[f"{name}.{part}"] = g.op("Concat", fresh, kept, axis=2)
        return outputs[f"{name}.k"], outputs[f"{name}.v"]

    x = g.input("mel", 1, checkpoint.config["num_mel_bins"], "frames")
    for conv, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
        x = g.op("Gelu", g.op("Conv", x, *g.parameters(conv), pads=[1, 1], strides=[stride]))
    length = g.op("Shape", x, start=2)
    places = g.op("Slice", g.tensor("encoder.embed_positions.weight"), np.array([0]), length)
    x = g.op("Add", g.op("Transpose", x, perm=[0, 2, 1]), places)
    for i in range(checkpoint.config["encoder_layers"]):
        layer = f"encoder.layers.{i}"
        normed = g.norm(x, f"{layer}.self_attn_layer_norm")
        keys, values = with_padding(normed, f"{layer}.self_attn", f"encoder.{i}")
        bias = g.input(f"encoder.{i}.bias", 1, g.heads, 1, "keys")
        x = g.op("Add", x, g.attend(normed, f"{layer}.self_attn", keys, values, bias))
        x = g.feed_forward(x, layer)
    x = g.norm(x, "encoder.layer_norm")
    for i in range(checkpoint.config["decoder_layers"]):
        with_padding(x, f"decoder.layers.{i}.encoder_attn", f"cross.{i}")
    g.save(path, outputs)


def build_decoder(checkpoint: Checkpoint, int8: bool, path: Path) -> None:
    g = _Transformer(checkpoint, "decoder", int8)
    outputs: dict[str, Value] = {}
    embedding = g.tensor("decoder.embed_tokens.weight")
    x = g.input("embedded", 1, "tokens", embedding.shape[1])
    causal = g.input("causal", "tokens", "history")
    for i in range(checkpoint.config["decoder_layers"]):
        layer = f"decoder.layers.{i}"
        normed = g.norm(x, f"{layer}.self_attn_layer_norm")
        for part in "kv":
            past = g.cache_input(f"past.{i}.{part}")
            fresh = g.project(normed, f"{layer}.self_attn.{part}_proj")
            outputs[f"next.{i}.{part}"] = g.op("Concat", past, fresh, axis=2)
        keys, values = outputs[f"next.{i}.k"], outputs[f"next.{i}.v"]
        x = g.op("Add", x, g.attend(normed, f"{layer}.self_attn", keys, values, causal))

        normed = g.norm(x, f"{layer}.encoder_attn_layer_norm")
        keys, values = g.cache_input(f"cross.{i}.k"), g.cache_input(f"cross.{i}.v")
        bias = g.input(f"cross.{i}.bias", 1, g.heads, 1, "keys")
        x = g.op("Add", x, g.attend(normed, f"{layer}.encoder_attn", keys, values, bias))
        x = g.feed_forward(x, layer)
    last = g.norm(g.op("Gather", x, np.array(-1), axis=1), "decoder.layer_norm")
    g.save(path, {"logits": g.linear(last, embedding), **outputs})
