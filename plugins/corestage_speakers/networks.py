"""The two networks. Each call runs on the calling thread alone, and several may run at once."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from corestage_runtime import Array, OnnxNetwork, derived
from corestage_speakers import campplus, files
from corestage_speakers.features import HOP, SAMPLE_RATE, filterbank
from corestage_speakers.torch_file import read_state_dict
from corestage_stages import InvalidRequest, Samples, StageSpec

WINDOW = 10 * SAMPLE_RATE
LONGEST_PIECE = campplus.LONGEST * HOP
_STRIDE = 270  # samples in each of the segmentation network's frames
# Which of a window's three voices are heard, for each class that it predicts.
_CLASSES = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)


class Segmenter:
    """pyannote's segmentation-3.0."""

    def __init__(self, spec: StageSpec) -> None:
        self._network = OnnxNetwork(files.segmentation(spec.settings), replace(spec, threads=1))

    def __call__(self, samples: Samples) -> Array:
        """[3, samples]: when each voice speaks, in a WINDOW at most. Their order means nothing."""
        padded = np.pad(samples, (0, WINDOW - len(samples)))
        logits = self._network({"input_values": padded[None, None]})["logits"][0]
        active = _CLASSES[logits.argmax(axis=1)].T.repeat(_STRIDE, axis=1)
        margin = (WINDOW - active.shape[1] + 1) // 2
        return np.pad(active, ((0, 0), (margin, margin)), mode="edge")[:, : len(samples)]


class Embedder:
    def __init__(self, spec: StageSpec) -> None:
        checkpoint = files.checkpoint(spec.model)

        def build(folder: Path) -> None:
            try:
                ir.save(campplus.graph(read_state_dict(checkpoint)), folder / "model.onnx")
            except KeyError as name:
                raise InvalidRequest(f"{checkpoint} is not CAM++: it lacks {name}") from None

        folder = derived("campplus", [checkpoint], [campplus.__name__], build)
        self._network = OnnxNetwork(folder / "model.onnx", replace(spec, threads=1))

    def __call__(self, samples: Samples) -> Array:
        """A unit vector for the voice in LONGEST_PIECE samples at most."""
        features = np.ascontiguousarray(filterbank(samples).T)
        embedding = self._network({"features": features[None, None]})["embedding"].ravel()
        return np.asarray(embedding / np.linalg.norm(embedding))
