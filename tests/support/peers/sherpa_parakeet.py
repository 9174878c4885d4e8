"""Parakeet in sherpa-onnx, from the benchmark's own export."""

from functools import partial

import sherpa_onnx

from tests.support.peers.sherpa_whisper import hear
from tests.support.peers.worker import answer, in_pieces


def load(folder, threads):
    names = ("encoder.onnx", "predictor.onnx", "joint.onnx", "tokens.txt")
    recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(
        *(f"{folder}/{name}" for name in names), num_threads=threads, model_type="nemo_transducer"
    )
    return in_pieces(partial(hear, recognizer))


if __name__ == "__main__":
    answer(load)
