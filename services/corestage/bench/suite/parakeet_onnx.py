"""Parakeet on ONNX Runtime in int8, exported from transformers, as a peer.

The graphs have the inputs, outputs and metadata of NeMo's, so that sherpa-onnx can run them too.
"""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from corestage.bench.suite.measuring import THREADS
from corestage_stages import Samples
from tests.support.speech import RATE

SUBSAMPLING = 8


class _Pointwise(nn.Module):
    """A convolution of one tap as a product, for which ONNX Runtime has its fastest kernels."""

    def __init__(self, convolution: nn.Conv1d) -> None:
        super().__init__()
        self.weight = nn.Parameter(convolution.weight[:, :, 0].T.contiguous())
        assert convolution.bias is None

    def forward(self, x: Tensor) -> Tensor:
        return (x.transpose(1, 2) @ self.weight).transpose(1, 2)


class _Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.projector = copy.deepcopy(model.encoder), model.encoder_projector
        for layer in self.encoder.layers:
            layer.conv.pointwise_conv1 = _Pointwise(layer.conv.pointwise_conv1)
            layer.conv.pointwise_conv2 = _Pointwise(layer.conv.pointwise_conv2)

    def forward(self, features: Tensor, length: Tensor) -> tuple[Tensor, ...]:
        frames = self.projector(self.encoder(features.transpose(1, 2)).last_hidden_state)
        return frames.transpose(1, 2), (length + SUBSAMPLING - 1) // SUBSAMPLING


class _Predictor(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder

    def forward(self, token: Tensor, length: Tensor, output: Tensor, cell: Tensor) -> Any:
        x, state = self.decoder.lstm(self.decoder.embedding(token), (output, cell))
        return self.decoder.decoder_projector(x).transpose(1, 2), length + 0, *state


class _Joint(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.head = model.joint.head

    def forward(self, frame: Tensor, prediction: Tensor) -> Any:
        return self.head((frame + prediction).reshape(1, 1, -1).relu())


def _export(
    module: nn.Module, example: dict[str, Tensor], path: Path, axes: dict[str, list[int]]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        exact = f"{folder}/float32.onnx"
        names, inputs = list(example), tuple(example.values())
        torch.onnx.export(
            module.eval(), inputs, exact, input_names=names, dynamic_axes=axes, dynamo=False
        )
        quantize_dynamic(exact, path, ["MatMul", "LSTM"], per_channel=True)


def export(model: Any, processor: Any, folder: Path) -> None:
    config = model.config
    width, bins = config.decoder_hidden_size, config.encoder_config.num_mel_bins
    sound = {"features": torch.zeros(1, bins, 100), "length": torch.tensor([100])}
    _export(_Encoder(model), sound, encoder := folder / "encoder.onnx", {"features": [2]})
    token = {"token": torch.tensor([[0]]).int(), "length": torch.tensor([1]).int()}
    state = {name: torch.zeros(config.num_decoder_layers, 1, width) for name in ("output", "cell")}
    _export(_Predictor(model), token | state, folder / "predictor.onnx", {})
    pair = {name: torch.zeros(1, width, 1) for name in ("frame", "prediction")}
    _export(_Joint(model), pair, folder / "joint.onnx", {})

    metadata = {
        "url": config.name_or_path,  # which must have "tdt" in it
        "vocab_size": config.blank_token_id,
        "feat_dim": bins,
        "normalize_type": "per_feature",
        "subsampling_factor": SUBSAMPLING,
        "pred_rnn_layers": config.num_decoder_layers,
        "pred_hidden": width,
    }
    graph = onnx.load(encoder)
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in metadata.items()})
    onnx.save(graph, encoder)
    tokens = [*processor.tokenizer.convert_ids_to_tokens(range(config.blank_token_id)), "<blk>"]
    lines = (f"{token} {number}\n" for number, token in enumerate(tokens))
    (folder / "tokens.txt").write_text("".join(lines), encoding="utf-8")


class OnnxParakeet:
    def __init__(self, config: Any, processor: Any, folder: Path) -> None:
        self._config, self._processor = config, processor
        shape = config.num_decoder_layers, 1, config.decoder_hidden_size
        self._zeros = np.zeros(shape, np.float32)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        options.add_session_config_entry("session.force_spinning_stop", "1")  # for the next session
        self._encoder, self._predictor, self._joint = (
            onnxruntime.InferenceSession(folder / f"{name}.onnx", options)
            for name in ("encoder", "predictor", "joint")
        )

    def __call__(self, samples: Samples) -> str:
        config, tokens = self._config, []
        features = self._processor(samples, sampling_rate=RATE).input_features.numpy()
        sound = {"features": features[:, :-1].swapaxes(1, 2), "length": [features.shape[1] - 1]}
        frames, _ = self._encoder.run(None, sound)
        prediction, _, *state = self._predict(config.blank_token_id, self._zeros, self._zeros)
        frame = written = 0
        while frame < frames.shape[2]:
            pair = {"frame": frames[..., frame, None], "prediction": prediction}
            (logits,) = self._joint.run(None, pair)
            scores, durations = np.split(logits.ravel(), [config.vocab_size])
            token, duration = int(scores.argmax()), config.durations[durations.argmax()]
            if token != config.blank_token_id:
                tokens.append(token)
                prediction, _, *state = self._predict(token, *state)
                written += 1
            if duration or token == config.blank_token_id or written == config.max_symbols_per_step:
                frame, written = frame + max(duration, 1), 0
        return str(self._processor.batch_decode([tokens], skip_special_tokens=True)[0])

    def _predict(self, token: int, output: Any, cell: Any) -> Any:
        given = {"token": [[token]], "length": [1], "output": output, "cell": cell}
        return self._predictor.run(None, given)
