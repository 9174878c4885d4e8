"""Whisper in sherpa-onnx, as two int8 graphs with the inputs and metadata that it asks for."""

import base64
from functools import partial

import numpy as np
import onnx
import sherpa_onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support.peers.worker import (
    RATE,
    answer,
    converted,
    hub_json,
    in_pieces,
    whisper_tokens,
    whisper_weights,
)

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
HEAD_WIDTH, FRAMES_A_SECOND = 64, 100


class Graph:
    def __init__(self, weights, heads):
        self.weights, self.heads, self.nodes, self.constants = weights, heads, [], []

    def __call__(self, operator, *inputs, **attributes):
        """An input is the name of a value, or else a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, data):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(data), name))
        return name

    def parameters(self, name):
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias", "")

    def linear(self, x, name):
        weight, bias = self.parameters(name)
        scales = np.abs(weight).max(axis=1) / 127
        codes = np.round(weight.T / scales).astype(np.int8)
        return self("DynamicQuantizeMatMul", x, codes, scales, "", bias, domain=FUSED)

    def norm(self, x, name):
        return self("LayerNormalization", x, *self.parameters(name))

    def attend(self, x, keys, values, name, causal=0):
        how = {"num_heads": self.heads, "unidirectional": causal, "domain": FUSED}
        mixed = self("MultiHeadAttention", self.linear(x, f"{name}.q_proj"), keys, values, **how)
        return self.linear(mixed, f"{name}.out_proj")

    def feed_forward(self, x, layer):
        hidden = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self("Add", x, self.linear(self("Gelu", hidden, domain=FUSED), f"{layer}.fc2"))

    def stack(self, values):
        return self("Concat", *(self("Unsqueeze", value, [0]) for value in values), axis=0)

    def save(self, path, inputs, outputs, metadata):
        """`inputs` maps names to types."""
        given = [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs.items()]
        made = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, path.stem, given, made, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        onnx.save(model, path)


def encoder(g, config):
    """Gives the keys and the values that the decoder's layers attend to."""
    x = "mel"
    for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
        x = g(
            "Gelu", g("Conv", x, *g.parameters(name), pads=[1, 1], strides=[stride]), domain=FUSED
        )
    positions = g("Slice", g.weights["encoder.embed_positions.weight"], [0], g("Shape", x, start=2))
    x = g("Add", g("Transpose", x, perm=[0, 2, 1]), positions)
    for i in range(config["encoder_layers"]):
        name = f"encoder.layers.{i}.self_attn"
        normed = g.norm(x, f"{name}_layer_norm")
        keys, values = (g.linear(normed, f"{name}.{part}_proj") for part in "kv")
        x = g.feed_forward(g("Add", x, g.attend(normed, keys, values, name)), f"encoder.layers.{i}")
    x = g.norm(x, "encoder.layer_norm")

    def by_head(i, part):
        rows = g.linear(x, f"decoder.layers.{i}.encoder_attn.{part}_proj")
        return g("Transpose", g("Reshape", rows, [1, -1, g.heads, HEAD_WIDTH]), perm=[0, 2, 1, 3])

    return [g.stack(by_head(i, part) for i in range(config["decoder_layers"])) for part in "kv"]


def decoder(g, config):
    """Gives the logits, and the keys and the values of the tokens so far."""
    end = g("Add", "offset", g("Shape", "tokens", start=1))
    positions = g("Slice", g.weights["decoder.embed_positions.weight"], "offset", end)
    x = g("Add", g("Gather", g.weights["decoder.embed_tokens.weight"], "tokens"), positions)
    caches = {"k": [], "v": []}
    for i in range(config["decoder_layers"]):
        layer = f"decoder.layers.{i}"
        normed = g.norm(x, f"{layer}.self_attn_layer_norm")
        for part, cache in caches.items():
            past = g("Slice", g("Gather", f"self_{part}", i), [0], "offset", [1])
            new = g.linear(normed, f"{layer}.self_attn.{part}_proj")
            cache.append(g("Concat", past, new, axis=1))
        x = g("Add", x, g.attend(normed, caches["k"][i], caches["v"][i], f"{layer}.self_attn", 1))
        normed = g.norm(x, f"{layer}.encoder_attn_layer_norm")
        heard = (g("Gather", f"cross_{part}", i) for part in "kv")
        x = g.feed_forward(g("Add", x, g.attend(normed, *heard, f"{layer}.encoder_attn")), layer)
    logits = g.linear(g.norm(x, "decoder.layer_norm"), "decoder.embed_tokens")
    return [logits, *map(g.stack, caches.values())]


def metadata(config, generation):
    start, english = generation["decoder_start_token_id"], generation["lang_to_id"]["<|en|>"]
    tasks, no_timestamps = generation["task_to_id"], generation["no_timestamps_token_id"]
    return tasks | {
        "model_type": "whisper",
        "n_mels": config["num_mel_bins"],
        "n_text_layer": config["decoder_layers"],
        "n_text_ctx": config["max_target_positions"],
        "n_text_state": config["d_model"],
        "n_vocab": config["vocab_size"],
        "sot": start,
        "eot": config["eos_token_id"],
        "blank_id": generation["begin_suppress_tokens"][0],
        "no_timestamps": no_timestamps,
        "no_speech": no_timestamps - 1,
        "sot_sequence": f"{start},{english},{tasks['transcribe']}",
        "is_multilingual": 1,
        "all_language_tokens": english,
        "all_language_codes": "en",
    }


def convert(model, folder):
    config, weights = hub_json(model, "config.json"), whisper_weights(model)
    about = metadata(config, hub_json(model, "generation_config.json"))
    caches = dict.fromkeys(("self_k", "self_v", "cross_k", "cross_v"), TensorProto.FLOAT)
    for build, inputs in (
        (encoder, {"mel": TensorProto.FLOAT}),
        (decoder, {"tokens": TensorProto.INT64, **caches, "offset": TensorProto.INT64}),
    ):
        graph = Graph(weights, config["d_model"] // HEAD_WIDTH)
        graph.save(folder / f"{build.__name__}.onnx", inputs, build(graph, config), about)
    lines = (
        b"%b %d\n" % (base64.b64encode(t), i) for i, t in enumerate(whisper_tokens(model)) if t
    )
    (folder / "tokens.txt").write_bytes(b"".join(lines))


def hear(recognizer, samples):
    stream = recognizer.create_stream()
    stream.accept_waveform(RATE, samples)
    recognizer.decode_stream(stream)
    return stream.result.text


def load(model, folder, threads, padding=30):
    """`padding` is the most seconds of the window that follow the sound."""
    folder = converted(folder, partial(convert, model))
    files = (str(folder / name) for name in ("encoder.onnx", "decoder.onnx", "tokens.txt"))
    recognizer = sherpa_onnx.OfflineRecognizer.from_whisper(
        *files, language="en", num_threads=threads, tail_paddings=padding * FRAMES_A_SECOND
    )
    return in_pieces(partial(hear, recognizer))


if __name__ == "__main__":
    answer(load)
