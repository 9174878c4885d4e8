"""The hub's repositories that the manual names, with only what their plugins look at."""

import json

from corestage_runtime.audio.smart_turn import REPOSITORY as SMART_TURN
from tests.support import smart_turn

CHECKPOINT = (
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "speech_tokenizer/config.json",
    "speech_tokenizer/model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
MODEL_TYPES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
    "Qwen/Qwen3-1.7B": "qwen3",
    "Qwen/Qwen3-TTS-12Hz-0.6B-Base": "qwen3_tts",
    "Qwen/Qwen3-TTS-12Hz-0.6B-CustomVoice": "qwen3_tts",
    "nvidia/parakeet-tdt-0.6b-v3": "parakeet_tdt",
    **{f"openai/whisper-{size}": "whisper" for size in ("tiny", "base", "small", "large-v3-turbo")},
}
PIPELINES = {
    "black-forest-labs/FLUX.2-klein-4B": "Flux2KleinPipeline",
    "FastVideo/FastWan2.1-T2V-1.3B-Diffusers": "WanDMDPipeline",
}
OTHERS = {
    "funasr/campplus": ["campplus_cn_common.bin"],
    "madebyollin/taef2": ["taef2.safetensors"],
    "onnx-community/pyannote-segmentation-3.0": ["onnx/model.onnx"],
    "onnx-community/Kokoro-82M-v1.0-ONNX": [
        "onnx/model.onnx",
        "tokenizer.json",
        "voices/af_heart.bin",
    ],
}
PIPER_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "de_DE-thorsten-medium")


def publish_models(hub, scratch):
    for model, model_type in MODEL_TYPES.items():
        config = json.dumps({"model_type": model_type})
        hub.publish(model, dict.fromkeys(CHECKPOINT, "{}") | {"config.json": config})
    for model, pipeline in PIPELINES.items():
        transformer = ["diffusers", "Transformer"]
        index = {"_class_name": pipeline, "_diffusers_version": "0", "transformer": transformer}
        hub.publish(model, {"model_index.json": json.dumps(index), "transformer/config.json": "{}"})
    for model, names in OTHERS.items():
        hub.publish(model, dict.fromkeys(names, "{}"))
    hub.publish("rhasspy/piper-voices", _piper_files())
    turn_model = smart_turn.stand_in(scratch, probability=1.0)
    hub.publish(SMART_TURN, {turn_model.name: turn_model.read_bytes()})


def _piper_files():
    files, index = {}, {}
    for voice in PIPER_VOICES:
        code, name, quality = voice.split("-")
        facts = {"language": {"code": code}, "quality": quality, "num_speakers": 1, "files": {}}
        config = facts | {"audio": {}, "espeak": {}, "num_symbols": 1, "phoneme_id_map": {}}
        graph = f"{code[:2]}/{code}/{name}/{quality}/{voice}.onnx"
        files |= {graph: voice, f"{graph}.json": json.dumps(config)}
        index[voice] = facts
    return files | {"voices.json": json.dumps(index)}
