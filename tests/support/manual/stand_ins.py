"""Stages without weights, which the built-in plugins load in place of the models that pages name.

Everything else of a plugin stays: what it claims and downloads, and its options and settings.
"""

import io
import json
import os
import re
from dataclasses import replace
from functools import cache

import numpy as np
import soundfile
from PIL import Image

from corestage_stages import (
    Audio,
    Description,
    Finish,
    Frames,
    GeneratorStage,
    Media,
    Message,
    Segment,
    Sentence,
    Span,
    Text,
    TimedWord,
    Timings,
    ToolCall,
    Voice,
    Word,
    discovery,
)
from tests.support.speech import speech_folder

RATE = 16_000
HEARD, REPLY = "Ask not.", "A heron."
VOICES = {"Kokoro": ("af_heart", "bf_emma"), "CustomVoice": ("ryan",)}


@cache
def speech():
    """Half a second of a real voice, since a conversation listens for one."""
    samples, rate = soundfile.read(speech_folder() / "classic/jfk.flac", dtype="float32")
    samples = samples.reshape(len(samples), -1)[:, 0]
    return np.interp(np.arange(3.3, 3.8, 1 / RATE) * rate, range(len(samples)), samples)


class StandIn(GeneratorStage):
    def __init__(self, spec, declared):
        self.spec, self.declared = spec, declared
        for file in spec.settings.get("lora", "").splitlines():
            os.stat(file.partition(":")[0])

    def describe(self):
        if self.declared.frame_format == "piper.latents":
            return self.declared.describe(self.spec)
        names = next((v for family, v in VOICES.items() if family in self.spec.model), ())
        return Description(voices=tuple(map(Voice, names)), input_sample_rate=RATE)


class Talker(StandIn):
    async def run(self, request, context):
        async for sentence in context.inputs:
            if not isinstance(sentence, Sentence):
                continue
            if request.flag("timings", False):
                words = re.finditer(r"\S+", sentence.text)
                yield Timings(
                    tuple(TimedWord(Span(*w.span()), 0, 0.5) for w in words), sentence.span
                )
            frame_format = self.declared.frame_format
            yield Frames(np.zeros((1, 1)), frame_format, self.spec.model, 2, sentence.span)


class Vocoder(StandIn):
    async def run(self, request, context):
        async for frames in context.inputs:
            yield Audio(speech(), RATE, frames.span)


class Recogniser(StandIn):
    async def run(self, request, context):
        seconds = sum([audio.seconds async for audio in context.inputs])
        yield Segment(HEARD, 0, seconds, "en", words=(Word(HEARD, 0, seconds, 1),))


class Diarizer(StandIn):
    async def run(self, request, context):
        speaker = "A"
        async for item in context.inputs:
            if isinstance(item, Segment) and item.text:
                words = tuple(replace(word, speaker=speaker) for word in item.words)
                yield replace(item, speaker=speaker, words=words)
            elif isinstance(item, Segment):
                speaker = item.speaker


class Chat(StandIn):
    def describe(self):
        return Description(context_tokens=2048)

    async def run(self, request, context):
        async for _ in context.inputs:
            pass
        options = request.options
        if options.get("tool_choice", "auto") not in ("auto", "none"):
            tool = json.loads(options["tools"])[0]["function"]
            yield ToolCall("call_1", tool["name"], json.dumps(instance_of(tool["parameters"])))
            yield Finish("tool_calls")
        elif form := json.loads(options.get("response_format", "null")):
            yield Text(json.dumps(instance_of(form.get("json_schema", {}).get("schema", {}))))
        else:
            yield Text(REPLY)


def instance_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    fields = {name: instance_of(field) for name, field in schema.get("properties", {}).items()}
    return {"string": "Ann", "integer": 31}.get(schema.get("type"), fields)


class Painter(StandIn):
    async def run(self, request, context):
        async for _ in context.inputs:
            pass
        Image.new("RGB", (64, 64), "blue").save(picture := io.BytesIO(), "PNG")
        if request.flag("previews", False):
            yield Media(picture.getvalue(), "image/png", preview=True)
        is_video = "Wan" in self.spec.model
        yield Media(picture.getvalue(), "video/mp4" if is_video else "image/png")


def _standing_in(declared):
    kinds = {"vocoder": Vocoder, "asr": Recogniser, "diarization": Diarizer, "diffusion": Painter}
    stage = kinds.get(declared.kind, Chat if Message in declared.takes else Talker)
    return replace(
        declared,
        load=lambda spec: stage(spec, declared),
        describe=declared.describe and (lambda spec: stage(spec, declared).describe()),
    )


def install():
    """For this process and its forks."""
    plugins = {
        plugin.name: replace(plugin, stages=tuple(map(_standing_in, plugin.stages)))
        for plugin in discovery.all_plugins()
    }
    installed = discovery._installed()
    discovery._installed = lambda: installed
    discovery._load = lambda entry: plugins[entry.name]
    speech()
