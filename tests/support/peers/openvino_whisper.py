"""Whisper in OpenVINO GenAI, exported by Optimum and rounded by NNCF."""

import shutil
from functools import partial

import nncf
import openvino
import openvino_genai

from tests.support.peers.worker import RATE, answer, converted, in_pieces, read


def export(model, folder):
    from optimum.exporters.openvino import main_export  # slow to import
    from optimum.intel import OVConfig

    how = {"ov_config": OVConfig(dtype="fp16"), "model_loading_kwargs": {"torch_dtype": "float32"}}
    task = "automatic-speech-recognition-with-past"
    main_export(model, folder, task, convert_tokenizer=True, **how)


def round_weights(graph, **how):
    return nncf.compress_weights(openvino.Core().read_model(graph), **how)


def round_all(graph, recordings):
    """Its activations too, by their ranges on these recordings."""
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor.from_pretrained(graph.parent)
    features = [extractor(read(path), sampling_rate=RATE).input_features for path in recordings]
    return nncf.quantize(
        openvino.Core().read_model(graph),
        nncf.Dataset(features),
        subset_size=len(features),
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=nncf.IgnoredScope(types=["ScaledDotProductAttention"]),
        advanced_parameters=nncf.AdvancedQuantizationParameters(smooth_quant_alpha=0.8),
    )


def convert(exact, calibration, folder):
    shutil.copytree(
        exact, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*coder_model*")
    )
    encoder, decoder = (exact / f"openvino_{half}_model.xml" for half in ("encoder", "decoder"))
    rounded = round_all(encoder, calibration) if calibration else round_weights(encoder)
    openvino.save_model(rounded, folder / encoder.name)
    openvino.save_model(round_weights(decoder), folder / decoder.name)


def load(model, folder, threads, calibration=(), **properties):
    exact = converted(folder, partial(export, model))
    kind = "int8" if calibration else "int8-weights"
    folder = converted(f"{folder}-{kind}", partial(convert, exact, calibration))
    whisper = openvino_genai.WhisperPipeline(
        folder, "CPU", INFERENCE_NUM_THREADS=threads, **properties
    )

    def hear(samples):
        return whisper.generate(samples.tolist(), language="<|en|>", task="transcribe").texts[0]

    return in_pieces(hear)


if __name__ == "__main__":
    answer(load)
