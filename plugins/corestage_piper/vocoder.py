"""The `vocoder` stage: latents to audio, in windows that join into the whole decode."""

from functools import lru_cache, partial

import numpy as np

from corestage_piper.catalogue import Catalogue, VoiceFiles
from corestage_piper.networks import LOADED_VOICES, Networks
from corestage_runtime.network import Array
from corestage_stages import (
    Audio,
    Context,
    Description,
    Frames,
    GeneratorStage,
    InvalidRequest,
    Request,
    Samples,
    Span,
    StageSpec,
    Steps,
)

# In frames. Windows double, so each is ready before those ahead of it have played. Past the
# largest, the decoder's activations fall out of the processor's cache.
_FIRST_WINDOW = 32
_LARGEST_WINDOW = 256


class _Decoder:
    def __init__(self, spec: StageSpec, voice: VoiceFiles) -> None:
        networks = Networks(voice, spec)
        self.identity, self.width = networks.identity, networks.width
        self.reach = networks.reach["decoder"]
        self._network = networks.load("decoder")

    def check(self, frames: Frames) -> None:
        if frames.model != self.identity:
            raise InvalidRequest(f"these frames come from {frames.model}, not {self.identity}")
        if frames.data.dtype != np.float32 or frames.data.shape[1] != self.width:
            raise InvalidRequest(f"frames must be {self.width} float32 values wide")

    def decode(self, latents: Array, start: int, end: int, sid: Array) -> Samples:
        """The audio of `latents[start:end]`, given what lies within reach of them."""
        seen = latents[: end + self.reach]
        audio = self._network({"latents": seen.T[None], "sid": sid})["audio"]
        return audio.reshape(len(seen), -1)[start:end].ravel()


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._catalogue = Catalogue(spec.model)
        self._load = lru_cache(LOADED_VOICES)(partial(_Decoder, spec))

    def describe(self) -> Description:
        return self._catalogue.describe()

    def warm_up(self) -> None:
        decoder = self._load(self._catalogue.default)
        latents = np.zeros((_FIRST_WINDOW, decoder.width), np.float32)
        decoder.decode(latents, 0, len(latents), np.array([0]))

    async def run(self, request: Request, context: Context) -> Steps:
        voice = self._catalogue.choose(request)
        sid = np.array([voice.speaker_id(request.speaker)])
        decoder, rate = self._load(voice), voice.config["audio"]["sample_rate"]
        held = np.zeros((0, decoder.width), np.float32)
        start = 0  # the frames before this one are spoken, and held only as context
        window, span = _FIRST_WINDOW, Span()
        async for frames in context.inputs:
            decoder.check(frames)
            held, span = np.concatenate([held, frames.data]), frames.span
            while len(held) - start >= (1 if frames.last else window + decoder.reach):
                end = start + window
                if frames.last and len(held) - end <= 2 * decoder.reach:
                    end = len(held)
                yield Audio(decoder.decode(held, start, end, sid), rate, span)
                start = min(end, decoder.reach)
                held, window = held[end - start :], min(2 * window, _LARGEST_WINDOW)
            if frames.last:
                held, start = held[:0], 0
        if len(held) > start:
            yield Audio(decoder.decode(held, start, len(held), sid), rate, span)
