"""The makers' `qwen-tts` package, which needs an environment of its own (`make qwen-reference`).

With no arguments, this records the outputs that the tests compare with.
With `FOLDER`, it answers each line of JSON on standard input, for the benchmark.
"""

import json
import os
import sys
import tempfile
import time
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import torch
import transformers  # noqa: F401  (first, so that it notes torchaudio as absent)

from tests.support.qwen3_tts import cases
from tests.support.qwen3_tts.checkpoints import make_checkpoint


def load(folder):
    # Only the 25 Hz tokenizer, which these models do not use, needs these.
    for name in (
        "sox",
        "onnxruntime",
        "torchaudio",
        "torchaudio.compliance",
        "torchaudio.compliance.kaldi",
    ):
        sys.modules.setdefault(name, ModuleType(name)).__spec__ = ModuleSpec(name, None)
    from qwen_tts import Qwen3TTSModel

    return Qwen3TTSModel.from_pretrained(str(folder), dtype=torch.float32)


def speak(tts, case, greedy=True):
    """The codes and the audio."""
    made, generate = [], tts.model.generate
    tts.model.generate = lambda **how: made.append(generate(**how)) or made[0]
    how = {"language": case.language, "max_new_tokens": case.frames + 1}
    how |= {"do_sample": False, "subtalker_dosample": False} if greedy else {}
    if case.variant.endswith("Base"):
        recording = (cases.reference_recording(case.samples), 24_000)
        how |= {"ref_text": case.transcript, "x_vector_only_mode": not case.transcript}
        (audio,), _ = tts.generate_voice_clone(case.text, ref_audio=recording, **how)
    elif case.variant.endswith("VoiceDesign"):
        (audio,), _ = tts.generate_voice_design(case.text, case.instruction, **how)
    else:
        (audio,), _ = tts.generate_custom_voice(
            case.text, case.voice, instruct=case.instruction, **how
        )
    del tts.model.generate
    codes = made[0][0][0].numpy()
    return codes, audio[-1920 * len(codes) :]  # their rounding may leave a sample of the reference


def record():
    def pcm(audio):
        return np.rint(np.asarray(audio) * 32767).astype(np.int16)

    for name, case in cases.CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            tts = load(make_checkpoint(folder, case.variant))
            codes, audio = speak(tts, case)
        saved = {"codes": codes.astype(np.int16), "audio": pcm(audio[: cases.AUDIO_FRAMES * 1920])}
        if case.transcript:
            encoded = tts.model.speech_tokenizer.encode(
                cases.reference_recording(case.samples), sr=24_000
            )
            saved["reference"] = encoded.audio_codes[0].numpy().astype(np.int16)
        np.savez_compressed(cases.RECORDED / f"{name}.npz", **saved)
        print(name, len(codes), "frames")
    with torch.no_grad():  # every variant has the same codec
        audio = tts.model.speech_tokenizer.model.decoder(
            torch.tensor(cases.long_codes().T[None]).long()
        )
    np.savez_compressed(cases.RECORDED / "long.npz", every_31st=pcm(audio.ravel()[::31]))


def answer(folder):
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    tts = load(folder)
    for line in sys.stdin:
        asked, began = json.loads(line), time.perf_counter()
        codes, audio = speak(tts, cases.Case(**asked["case"]), asked["greedy"])
        seconds = time.perf_counter() - began
        reply = {"seconds": seconds, "codes": codes.tolist(), "audio": audio.tolist()}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    answer(sys.argv[1]) if sys.argv[1:] else record()
