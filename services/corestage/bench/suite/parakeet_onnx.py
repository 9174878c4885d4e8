"""Parakeet on ONNX Runtime in int8, exported from transformers, as a peer."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from corestage.bench.suite.measuring import THREADS
from corestage_stages import Samples
from tests.support.speech import RATE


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

    def forward(self, features: Tensor) -> Any:
        return self.projector(self.encoder(features).last_hidden_state)[0]


class _Predictor(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder

    def forward(self, token: Tensor, output: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        x, state = self.decoder.lstm(self.decoder.embedding(token), (output, cell))
        return self.decoder.decoder_projector(x)[0], *state


def _session(
    module: nn.Module, example: dict[str, Tensor], path: Path, axes: dict[str, list[int]]
) -> Any:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            exact = f"{folder}/float32.onnx"
            names, inputs = list(example), tuple(example.values())
            torch.onnx.export(
                module.eval(), inputs, exact, input_names=names, dynamic_axes=axes, dynamo=False
            )
            quantize_dynamic(exact, path, ["MatMul", "LSTM"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")  # for the next session
    return onnxruntime.InferenceSession(path, options)


class OnnxParakeet:
    def __init__(self, model: Any, processor: Any, folder: Path) -> None:
        """The export takes minutes, so it is kept in `folder`."""
        self._config = config = model.config
        self._processor, width = processor, config.decoder_hidden_size
        self._zeros = np.zeros((config.num_decoder_layers, 1, width), np.float32)
        features = {"features": torch.zeros(1, 100, config.encoder_config.num_mel_bins)}
        state = {name: torch.tensor(self._zeros) for name in ("output", "cell")}
        token, joined = {"token": torch.tensor([[0]])}, {"joined": torch.zeros(1, 1, width)}
        joint = nn.Sequential(nn.ReLU(), model.joint.head)
        self._encoder = _session(
            _Encoder(model), features, folder / "encoder.onnx", {"features": [1]}
        )
        self._predictor = _session(_Predictor(model), token | state, folder / "predictor.onnx", {})
        self._joint = _session(joint, joined, folder / "joint.onnx", {})

    def __call__(self, samples: Samples) -> str:
        config, tokens = self._config, []
        features = self._processor(samples, sampling_rate=RATE).input_features.numpy()
        (frames,) = self._encoder.run(None, {"features": features[:, :-1]})
        prediction, *state = self._predict(config.blank_token_id, self._zeros, self._zeros)
        frame = written = 0
        while frame < len(frames):
            (logits,) = self._joint.run(None, {"joined": (frames[frame] + prediction)[None]})
            scores, durations = np.split(logits.ravel(), [config.vocab_size])
            token, duration = int(scores.argmax()), config.durations[durations.argmax()]
            if token != config.blank_token_id:
                tokens.append(token)
                prediction, *state = self._predict(token, *state)
                written += 1
            if duration or token == config.blank_token_id or written == config.max_symbols_per_step:
                frame, written = frame + max(duration, 1), 0
        return str(self._processor.batch_decode([tokens], skip_special_tokens=True)[0])

    def _predict(self, token: int, output: Any, cell: Any) -> Any:
        return self._predictor.run(None, {"token": [[token]], "output": output, "cell": cell})
