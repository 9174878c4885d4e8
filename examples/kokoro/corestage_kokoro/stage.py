"""Sentences to audio."""

import json
import os
import textwrap
from functools import cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import espeakng_loader
import numpy as np
import onnxruntime
from phonemizer.backend import EspeakBackend

from corestage_kokoro import files
from corestage_stages import (
    Audio,
    Context,
    Description,
    GeneratorStage,
    InvalidRequest,
    Request,
    Sentence,
    StageSpec,
    Steps,
    Voice,
    not_found,
    run_stage,
)

_RATE = 24_000
_STYLE_WIDTH = 256
_MOST_PHONEMES = 400  # in one pass. The network takes 510, but hurries near that
_DEFAULT_VOICE = "af_heart"
# By a voice's first letter.
_LANGUAGES = {
    "a": "en-US",
    "b": "en-GB",
    "e": "es",
    "f": "fr-FR",
    "h": "hi",
    "i": "it",
    "p": "pt-BR",
}


@cache
def _phonemizer(language: str) -> EspeakBackend:
    EspeakBackend.set_library(espeakng_loader.get_library_path())
    os.environ["ESPEAK_DATA_PATH"] = espeakng_loader.get_data_path()
    return EspeakBackend(
        language.lower(),
        preserve_punctuation=True,
        with_stress=True,
        language_switch="remove-flags",
    )


class Kokoro(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        found = [p for p in files.voices(spec.model, spec.settings) if p.name[0] in _LANGUAGES]
        if not found:
            raise InvalidRequest("found no voices; set `voices` to a folder with af_heart.bin")
        # A voice is a style for each length of input: [phonemes, 1, width].
        self._styles = {
            path.stem: np.fromfile(path, "<f4").reshape(-1, 1, _STYLE_WIDTH)
            for path in sorted(found, key=lambda path: path.stem != _DEFAULT_VOICE)
        }
        folder, options = files.folder(spec.model), onnxruntime.SessionOptions()
        self._ids = json.loads((folder / files.TOKENIZER).read_bytes())["model"]["vocab"]
        options.intra_op_num_threads = spec.threads
        spin = "0" if spec.shares_cores else "1"
        options.add_session_config_entry("session.intra_op.allow_spinning", spin)
        self._network = onnxruntime.InferenceSession(folder / files.GRAPH, options)

    def describe(self) -> Description:
        voices = tuple(Voice(name, _LANGUAGES[name[0]]) for name in self._styles)
        return Description(voices=voices, languages=tuple({v.language: 0 for v in voices}))

    def warm_up(self) -> None:
        list(run_stage(self, [Sentence("Hello.")]))

    async def run(self, request: Request, context: Context) -> Steps:
        voice = self._voice(request)
        styles, speed = self._styles[voice.name], np.array([request.speed], np.float32)
        async for sentence in context.inputs:
            phonemes = " ".join(_phonemizer(voice.language).phonemize([sentence.text], strip=True))
            for part in textwrap.wrap(phonemes, _MOST_PHONEMES):
                if ids := [self._ids[phoneme] for phoneme in part if phoneme in self._ids]:
                    padded = np.array([[0, *ids, 0]])
                    inputs = {"input_ids": padded, "style": styles[len(ids)], "speed": speed}
                    yield Audio(self._network.run(None, inputs)[0].ravel(), _RATE, sentence.span)

    def _voice(self, request: Request) -> Voice:
        offered = self.describe()
        tag = request.language.lower().replace("_", "-")
        for voice in sorted(offered.voices, key=lambda voice: voice.language.lower() != tag):
            spoken = voice.language.startswith(request.base_language)
            if voice.name == request.voice or (spoken and not request.voice):
                return voice
        if request.voice:
            raise not_found("voice", request.voice, self._styles)
        raise not_found("language", request.language, offered.languages)
