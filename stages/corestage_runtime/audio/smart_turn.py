"""Smart Turn v3, which tells from the sound of an utterance whether the speaker has finished."""

from pathlib import Path

import numpy as np

from corestage_runtime import model_files
from corestage_runtime.arrays import Array
from corestage_runtime.audio.mel import mel_filters, power_spectra
from corestage_runtime.audio.segmenter import SAMPLE_RATE
from corestage_runtime.machine.instructions import cpu_flags
from corestage_runtime.onnx_network import onnx_runtime
from corestage_stages import InvalidRequest, Samples

REPOSITORY = "pipecat-ai/smart-turn-v3"
FILE = "smart-turn-v3.2-cpu.onnx"
WINDOW = 8 * SAMPLE_RATE  # samples
_FFT, _HOP, _BINS = 400, 160, 80


def find(model: str) -> Path | None:
    """`model` is a hub repository, a folder or the file itself. Never connects."""
    return Path(model) if Path(model).is_file() else model_files.find(model, FILE)


def is_on_hub(model: str) -> bool:
    return model_files.is_hub_id(model) and not model.endswith(".onnx")


class SmartTurn:
    """A call runs on the caller's thread alone, and several threads may call at once."""

    def __init__(self, path: Path) -> None:
        ort = onnx_runtime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if not cpu_flags() & {"avx512_vnni", "avx_vnni"}:  # slower, but its products never saturate
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            self(np.zeros(0, np.float32))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InvalidRequest(f"{path} is not a Smart Turn v3 model: {error}") from None

    def __call__(self, samples: Samples) -> float:
        """The probability that the turn is over. `samples` are at 16 kHz, and end in a pause."""
        (odds,) = self._session.run(None, {"input_features": features(samples)[None]})
        return float(odds.item())


def features(samples: Samples) -> Array:
    """Whisper's spectrogram, [80, 800], of the last 8 s at unit variance. Padding goes in front."""
    window = np.pad(samples[-WINDOW:], (max(0, WINDOW - len(samples)), 0))
    window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
    spectra = power_spectra(window, _FFT, _HOP, _FFT // 2)[:-1]
    logs = np.log10(np.maximum(mel_filters(_BINS, _FFT, SAMPLE_RATE) @ spectra.T, 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4)
