"""The usual way to build a voice assistant: three libraries, one after another."""

import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from timeit import repeat
from typing import Any

import soxr

from corestage.deployment.config import Config
from corestage_runtime import model_files
from corestage_runtime.machine.topology import read_topology
from corestage_runtime.onnx.network import onnx_runtime
from corestage_stages import Audio, Unavailable


def peer(config: Config, tokens: int) -> Callable[[Audio], dict[str, Any]]:
    """faster-whisper, transformers at its faster precision and piper-tts, on `talk`'s models."""
    onnx_runtime()
    try:
        names = ("ctranslate2", "faster_whisper", "piper", "torch", "transformers")
        ctranslate2, faster_whisper, piper, torch, transformers = map(import_module, names)
    except ImportError as error:
        raise Unavailable(f"--peer needs {error.name}, which the `test` extra has") from None
    talk, threads = config.pipelines["talk"], len(read_topology().cores)
    recogniser, writer, voice = (config.stages[name].model for name in talk.stages[:3])
    with tempfile.TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(
            recogniser, copy_files=["tokenizer.json"]
        )
        converter.convert(folder, quantization="int8", force=True)
        whisper = faster_whisper.WhisperModel(folder, compute_type="int8", cpu_threads=threads)
    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(writer)
    load = transformers.AutoModelForCausalLM.from_pretrained
    trial = tokenizer(talk.options["system"], return_tensors="pt")
    model = min(
        (load(writer, dtype=dtype) for dtype in (torch.float32, torch.bfloat16)),
        key=lambda model: min(
            repeat(lambda: model.generate(**trial, min_new_tokens=8, max_new_tokens=8), number=1)
        ),
    )
    locale, name, quality = voice.split("-")
    graph = f"{locale[:2]}/{locale}/{name}/{quality}/{voice}.onnx"
    speaker = piper.PiperVoice.load(model_files.require("rhasspy/piper-voices", graph))

    def answer(question: Audio) -> dict[str, Any]:
        samples = soxr.resample(question.samples, question.sample_rate, 16_000)
        began = time.monotonic()
        segments, _ = whisper.transcribe(samples, "en", beam_size=1, without_timestamps=True)
        said = {"system": talk.options["system"], "user": "".join(s.text for s in segments)}
        heard = time.monotonic()
        messages = [{"role": role, "content": text.strip()} for role, text in said.items()]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        made = model.generate(
            **prompt, do_sample=False, min_new_tokens=tokens, max_new_tokens=tokens
        )
        reply = tokenizer.decode(made[0, -tokens:], skip_special_tokens=True)
        written = time.monotonic()
        next(iter(speaker.synthesize(reply)))  # its first sentence
        spoken = time.monotonic()
        return {
            "reply_tokens": tokens,
            "faster-whisper_ms": 1000 * (heard - began),
            "transformers_ms": 1000 * (written - heard),
            "piper-tts_ms": 1000 * (spoken - written),
            "first_audio_ms": 1000 * (spoken - began),
        }

    return answer
