"""The prediction and joint networks of a Token-and-Duration Transducer (Xu et al., 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corestage_parakeet.checkpoint import Checkpoint
from corestage_runtime import Array, Builder, Linear, Matrix, Pool, widened
from corestage_stages import InvalidRequest


@dataclass(eq=False)
class Prediction:
    """What the prediction network has made of the tokens so far."""

    state: Array
    """[layers, 2, width]: each LSTM layer's output and cell."""
    output: Array
    unread: int | None
    """The latest token, until the network has read it."""


class _LSTM:
    def __init__(self, pool: Pool, from_input: Matrix, from_output: Matrix) -> None:
        ops, width = Builder(), from_output.inputs
        x, output, gates = ops.argument(width), ops.argument(width), ops.argument(4 * width)
        ops.linear(x, from_input, out=gates)
        ops.linear(output, from_output, add_to=gates)
        self._program = ops.build(pool)

    def __call__(self, x: Array, state: Array) -> Array:
        """One step, which updates `state`: [rows, 2, width]."""
        rows, width = x.shape
        gates = np.empty((rows, 4, width), np.float32)
        self._program.run([x, state[:, 0].copy(), gates.reshape(rows, -1)])
        sigmoids = 0.5 + 0.5 * np.tanh(0.5 * gates)
        admit, keep, _, show = sigmoids.swapaxes(0, 1)
        state[:, 1] = cell = keep * state[:, 1] + admit * np.tanh(gates[:, 2])
        state[:, 0] = output = np.asarray(show * np.tanh(cell))
        return output


class Transducer:
    def __init__(self, pool: Pool, checkpoint: Checkpoint) -> None:
        config, weights = checkpoint.config, checkpoint.others
        self.blank: int = config["blank_token_id"]
        self.tokens: int = config["vocab_size"]
        self.durations: list[int] = config["durations"]
        self.most_per_frame: int = config.get("max_symbols_per_step", 10)
        self._width = width = config["decoder_hidden_size"]
        if not 0 <= self.blank < self.tokens or min(self.durations, default=-1) < 0:
            raise InvalidRequest("the blank must be a token, and the durations counts of frames")

        def linear(name: str, outputs: int, inputs: int) -> Linear:
            return Linear(pool, weights.matrix(name, (outputs, inputs)))

        def gates(name: str) -> Matrix:
            return weights.matrix(f"decoder.lstm.{name}", (4 * width, width))

        weights.tensors.check("decoder.embedding.weight", (self.tokens, width))
        self._embedding = weights.tensors["decoder.embedding.weight"]
        self._layers = [
            _LSTM(pool, gates(f"ih_l{layer}"), gates(f"hh_l{layer}"))
            for layer in range(config["num_decoder_layers"])
        ]
        self._project_prediction = linear("decoder.decoder_projector", width, width)
        self.project_frames = linear("encoder_projector", width, checkpoint.encoder["hidden_size"])
        self._head = linear("joint.head", self.tokens + len(self.durations), width)

    def start(self) -> Prediction:
        state = np.zeros((len(self._layers), 2, self._width), np.float32)
        return Prediction(state, np.zeros(self._width, np.float32), unread=self.blank)

    def join(self, frames: Sequence[Array], predictions: Sequence[Prediction]) -> Array:
        """For each pair, the logits of the tokens and then those of the durations."""
        if behind := [p for p in predictions if p.unread is not None]:
            self._read(behind)
        return self._head(np.maximum(np.add(frames, [p.output for p in predictions]), 0))

    def _read(self, predictions: Sequence[Prediction]) -> None:
        x = widened(self._embedding[np.array([p.unread for p in predictions])])
        states = np.array([p.state for p in predictions])
        for index, layer in enumerate(self._layers):
            x = layer(x, states[:, index])
        for p, state, output in zip(predictions, states, self._project_prediction(x), strict=True):
            p.state, p.output, p.unread = state, output, None
