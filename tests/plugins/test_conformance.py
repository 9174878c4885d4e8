"""Every built-in stage passes the kit. Those of the engines do so in tests/engines."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from corestage_stages import Audio, Frames, Message, Request, Sentence, StageSpec, Text, run_stage
from corestage_stages.discovery import plugin_named
from corestage_stages.testing import check_stage
from tests.support.diffusion import make_checkpoint

VOICE = "en_US-ljspeech-medium"
SENTENCES = [Sentence("The kettle is on."), Sentence("Is there tea?")], [Sentence("Not yet.")]


def prepared(name, model):
    (plugin := plugin_named(name)).pull(str(model))
    return *plugin.stages, StageSpec(model=str(model), threads=2)


def check_speech(name, model, request):
    talker, vocoder, spec = prepared(name, model)
    own = replace(spec, precision=talker.precisions[0])
    check_stage(talker, own, *SENTENCES, request, streams=True)
    stage = talker.load(own)
    frames = [
        [item for item in run_stage(stage, sentences, request) if isinstance(item, Frames)]
        for sentences in SENTENCES
    ]
    check_stage(vocoder, spec, *frames, streams=True)


def test_piper():
    check_speech("piper", VOICE, Request(seed=1))


@pytest.mark.usefixtures("private_cache")
def test_qwen3_tts(qwen):
    check_speech(
        "qwen3-tts", qwen("0.6B-CustomVoice"), Request(seed=1, options={"max_frames": "8"})
    )


def spoken(*texts):
    """Each text as Piper says it, at Whisper's rate."""
    *kinds, spec = prepared("piper", VOICE)
    talker, vocoder = (kind.load(spec) for kind in kinds)
    for text in texts:
        frames = run_stage(talker, [Sentence(text)], Request(seed=0))
        chunks = list(run_stage(vocoder, frames))
        samples = np.concatenate([chunk.samples for chunk in chunks])
        yield [Audio(soxr.resample(samples, chunks[0].sample_rate, 16_000), 16_000)]


def test_whisper():
    kind, spec = prepared("whisper", "openai/whisper-base")
    heard = spoken("Please tell me what the capital of France is called.", "Good morning.")
    check_stage(kind, replace(spec, precision="int8"), *heard)


def test_chat():
    kind, spec = prepared("chat", "HuggingFaceTB/SmolLM2-135M-Instruct")
    prompts = [Text("Name a bird.")], [Message("user", "Count to five.")]
    request = Request(seed=1, options={"max_tokens": "8"})
    check_stage(kind, replace(spec, precision="int8"), *prompts, request)


@pytest.mark.slow  # its rank imports torch
def test_diffusers(tmp_path):
    make_checkpoint("klein", tmp_path)
    kind, spec = prepared("diffusers", tmp_path)
    request = Request(seed=1, options={"width": "32", "height": "32", "num_inference_steps": "2"})
    check_stage(
        kind,
        replace(spec, precision="float32"),
        [Text("A heron.")],
        [Text("A post, at dawn, by the sea.")],
        request,
    )
