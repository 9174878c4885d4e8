"""The `ar` stage: sentences to frames, with their timing, pitch and energy."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from corestage_kokoro_tts import files, frames
from corestage_kokoro_tts.decoder import Decoder
from corestage_kokoro_tts.phonemes import check_ipa, phonemize
from corestage_kokoro_tts.pieces import pieces
from corestage_kokoro_tts.voices import STYLE_WIDTH, Blend, Voices
from corestage_runtime import Array, OnnxNetwork, Pool, derived, model_files
from corestage_shared.voices.loudness import SENTENCE, VoiceGains, requested_volume
from corestage_shared.voices.word_times import time_words
from corestage_stages import (
    Audio,
    Context,
    Description,
    Frames,
    GeneratorStage,
    Request,
    Sentence,
    StageSpec,
    Steps,
    Timings,
    run_stage,
)

_BUILT_BY = ("corestage_kokoro_tts.split", "corestage_shared.voices.graphs", "onnxruntime")
_MOST_PHONEMES = 400  # in one piece. The network takes 510, but hurries near that
_MOST_ROWS = 256  # in one message
_SOUND_LEAD = 0.04  # seconds, judged by where a hiss or a word after silence begins
_LEAD_AT_CUTS = 3  # frames, of the silence that the model puts before each piece


@dataclass(frozen=True, eq=False)
class _Piece:
    """What is decoded as a whole."""

    ids: list[int]
    """With the padding at each end."""
    durations: Array
    """Of each id, in frames."""
    frames: Array

    def with_short_lead(self) -> "_Piece":
        spare = max(0, int(self.durations[0]) - _LEAD_AT_CUTS)
        durations = np.concatenate([self.durations[:1] - spare, self.durations[1:]])
        return _Piece(self.ids, durations, self.frames[spare:])


class AcousticStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        def build(folder: Path) -> None:
            from corestage_kokoro_tts.split import save_prosody

            save_prosody(self._graph, folder / "prosody.onnx")

        self._spec, self._voices = spec, Voices(spec)
        self._graph = model_files.require(spec.model, files.GRAPH)
        tokenizer = model_files.read_json(model_files.require(spec.model, files.TOKENIZER))
        self._ids = tokenizer["model"]["vocab"]
        self._sounds = {token for symbol, token in self._ids.items() if symbol.isalpha()}
        folder = derived("kokoro-prosody", [self._graph], _BUILT_BY, build)
        self._prosody = OnnxNetwork(folder / "prosody.onnx", spec)
        self._identity = frames.identity(self._graph)
        self._gains = VoiceGains(self._identity)

    def describe(self) -> Description:
        return self._voices.describe()

    def warm_up(self) -> None:
        list(run_stage(self, [Sentence("Ready.")]))

    def tokenize(self, text: str, request: Request) -> list[int]:
        return self._encode(phonemize(text, self._voices.choose(request).language))

    async def run(self, request: Request, context: Context) -> Steps:
        blend, volume = self._voices.choose(request), requested_volume(request)
        early = not request.flag("whole_sentences", default=False)
        timed = request.flag("timings", default=False)
        styles = self._voices.styles(blend)
        gain = 1.0
        if volume is not None:
            gain = volume
            for name, share in blend.shares.items():  # a blend's lies between its voices'
                while not (own := self._gains.lookup(name)):
                    for step in self._measure(name):
                        yield step
                gain *= own**share
        item = partial(
            Frames,
            format=files.FRAME_FORMAT,
            model=self._identity,
            rate=frames.FRAME_RATE,
            gain=gain,
        )
        async for sentence in context.inputs:
            check_ipa(sentence.text, blend.language, self._ids)
            phonemes = phonemize(sentence.text, blend.language)
            predicted: Iterable[_Piece] = self._pieces(phonemes, styles, request.speed, early)
            if timed:  # the times go first, and need the whole sentence
                whole = []
                for piece in predicted:
                    whole.append(piece)
                    yield None
                yield self._timings(sentence, predicted := whole, blend.language)
            for piece in predicted:
                data, early = piece.frames, False
                for start in range(0, len(data), _MOST_ROWS):
                    end = start + _MOST_ROWS
                    yield item(data[start:end], span=sentence.span, last=end >= len(data))

    def _pieces(self, phonemes: str, styles: Array, speed: float, early: bool) -> Iterator[_Piece]:
        most = math.ceil(_MOST_PHONEMES * min(speed, 1))
        for i, ids in enumerate(map(self._encode, pieces(phonemes, most, early))):
            if ids:
                piece = self._predict(ids, styles, speed)
                yield piece.with_short_lead() if i else piece

    def _timings(self, sentence: Sentence, predicted: list[_Piece], language: str) -> Timings:
        def tokenize(word: str) -> list[int]:
            return self._encode(phonemize(word, language))

        ids = [token for piece in predicted for token in piece.ids]
        seconds = [float(d) / frames.FRAME_RATE for piece in predicted for d in piece.durations]
        return time_words(sentence, ids, seconds, self._sounds, tokenize, _SOUND_LEAD)

    def _encode(self, phonemes: str) -> list[int]:
        """Without those that the model lacks, and its padding `$`."""
        return [self._ids[phoneme] for phoneme in phonemes if self._ids.get(phoneme)]

    def _predict(self, ids: list[int], styles: Array, speed: float) -> _Piece:
        style = styles[min(len(ids), len(styles) - 1)]
        inputs = {"style": style[None], "speed": np.array([speed], np.float32)}
        found = self._prosody(inputs | {"input_ids": np.array([[0, *ids, 0]])})
        data = np.empty((found["text"].shape[2], frames.WIDTH), np.float32)
        data[:, frames.TEXT] = found["text"][0].T
        data[:, frames.PITCH] = found["pitch"].reshape(-1, 2)
        data[:, frames.ENERGY] = found["energy"].reshape(-1, 2)
        data[:, frames.STYLE] = style[: STYLE_WIDTH // 2]
        return _Piece([0, *ids, 0], found["durations"][0], data)

    def _measure(self, voice: str) -> Iterator[None]:
        styles = self._voices.styles(Blend({voice: 1.0}, "en-US"))
        data = self._predict(self._encode(phonemize(SENTENCE, "en-US")), styles, 1).frames
        decoder = Decoder(self._graph, Pool(self._spec))
        samples = yield from decoder.decode(data, np.random.default_rng(0))
        self._gains.store(voice, Audio(samples, frames.SAMPLE_RATE))
