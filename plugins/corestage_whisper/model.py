"""Whisper's two networks, from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corestage_runtime.cache import derived
from corestage_runtime.network import Array, Network
from corestage_stages import Samples, StageSpec
from corestage_whisper.checkpoint import Checkpoint
from corestage_whisper.features import log_mel
from corestage_whisper.padding import Padding, calibrate

_BUILT_BY = (
    "corestage_runtime.graph",
    "corestage_runtime.mel",
    "corestage_whisper.features",
    "corestage_whisper.graphs",
    "corestage_whisper.padding",
)


@dataclass
class Decoding:
    """The decoder's memory of one window: the encoded audio, and its own keys and values."""

    inputs: dict[str, Array]
    length: int = 0


class Whisper:
    def __init__(self, spec: StageSpec) -> None:
        self.checkpoint = checkpoint = Checkpoint(spec.model)

        def build(folder: Path) -> None:
            from corestage_whisper.graphs import build_decoder, build_encoder

            int8 = spec.precision == "int8"
            build_encoder(checkpoint, int8, folder / "encoder.onnx")
            build_decoder(checkpoint, int8, folder / "decoder.onnx")
            encoder = Network(folder / "encoder.onnx", spec)
            calibrate(encoder, checkpoint.config, folder / "padding.npz")

        folder = derived(f"whisper-{spec.precision}", checkpoint.sources, _BUILT_BY, build)
        self._encoder = Network(folder / "encoder.onnx", spec)
        self._decoder = Network(folder / "decoder.onnx", spec)
        self._padding = Padding.load(folder / "padding.npz")
        self._places = checkpoint.tensor("decoder.embed_positions.weight")

    def encode(self, samples: Samples, positions: int) -> Decoding:
        """Encode the first `positions` of the window; the kept padding stands in for the rest."""
        config = self.checkpoint.config
        inputs = self._padding.inputs(positions)
        inputs["mel"] = log_mel(samples, config["num_mel_bins"], positions)[None]
        inputs |= self._encoder(inputs, only="cross.")
        for i in range(config["decoder_layers"]):
            inputs[f"past.{i}.k"] = inputs[f"past.{i}.v"] = inputs[f"cross.{i}.k"][:, :, :0]
        return Decoding(inputs)

    def advance(self, decoding: Decoding, tokens: Sequence[int]) -> Array:
        """Read `tokens`, and give the logits of the one that follows them."""
        start, end = decoding.length, decoding.length + len(tokens)
        rows = [
            self.checkpoint.tensor("decoder.embed_tokens.weight", slice(t, t + 1)) for t in tokens
        ]
        decoding.inputs["embedded"] = (np.concatenate(rows) + self._places[start:end])[None]
        decoding.inputs["causal"] = np.triu(np.full((len(tokens), end), -np.inf, "f"), start + 1)
        outputs = self._decoder(decoding.inputs)
        logits: Array = outputs.pop("logits")[0]
        decoding.inputs |= {name.replace("next", "past"): kv for name, kv in outputs.items()}
        decoding.length = end
        return logits
