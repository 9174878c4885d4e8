"""The `vocoder` stage: latents to audio, in windows that join into the whole decode."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from corestage_piper.catalogue import Catalogue, VoiceFiles
from corestage_piper.networks import LOADED_VOICES, Networks
from corestage_runtime.arrays import Array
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

# In frames. Windows grow, so each is ready before those ahead of it have played. Each thread
# decodes one tile of a window by itself, which is faster than sharing every small operator.
_FIRST_WINDOW = 32
_SMALLEST_TILE = 16
_LARGEST_TILE = 128  # past this, its activations fall out of the processor's cache


class _Decoder:
    def __init__(self, spec: StageSpec, pool: Executor, voice: VoiceFiles) -> None:
        networks = Networks(voice, replace(spec, threads=1))
        self.identity, self.width, self._hop = networks.identity, networks.width, networks.hop
        self.reach, self._cropped_reach = networks.reach["decoder"], networks.reach["cropped"]
        self.growth = 1.25 if networks.heavy else 2
        self._network = networks.load("decoder")
        self._pool, self._threads = pool, spec.threads

    def check(self, frames: Frames) -> None:
        if frames.model != self.identity:
            raise InvalidRequest(f"these frames come from {frames.model}, not {self.identity}")
        if frames.data.dtype != np.float32 or frames.data.shape[1] != self.width:
            raise InvalidRequest(f"frames must be {self.width} float32 values wide")

    def decode(self, latents: Array, start: int, end: int, sid: Array) -> Samples:
        """The audio of `latents[start:end]`, given what lies within reach of them."""
        tiles = min(self._threads, max(1, (end - start) // _SMALLEST_TILE))
        edges = np.linspace(start, end, tiles + 1, dtype=int)
        decode_tile = partial(self._decode_tile, latents, sid)
        return np.concatenate(list(self._pool.map(decode_tile, edges[:-1], edges[1:])))

    def _decode_tile(self, latents: Array, sid: Array, start: int, end: int) -> Samples:
        seen, kept = max(0, start - self.reach), max(0, start - self._cropped_reach)
        inputs = {
            "latents": latents[seen : end + self.reach].T[None],
            "sid": sid,
            "crop_start": np.array([kept - seen]),
            "crop_end": np.array([end + self._cropped_reach - seen]),
        }
        audio = self._network(inputs)["audio"].ravel()
        return audio[(start - kept) * self._hop : (end - kept) * self._hop]


class VocoderStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._catalogue = Catalogue(spec.model)
        pool = ThreadPoolExecutor(spec.threads, "tile")
        self._load = lru_cache(LOADED_VOICES)(partial(_Decoder, spec, pool))
        self._largest_window = spec.threads * _LARGEST_TILE

    def describe(self) -> Description:
        return self._catalogue.describe()

    def warm_up(self) -> None:
        decoder = self._load(self._catalogue.default)
        latents = np.zeros((self._largest_window, decoder.width), np.float32)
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
                if frames.last and len(held) - end <= _SMALLEST_TILE:
                    end = len(held)
                yield Audio(decoder.decode(held, start, end, sid), rate, span)
                start = min(end, decoder.reach)
                held, window = (
                    held[end - start :],
                    min(int(decoder.growth * window), self._largest_window),
                )
            if frames.last:
                held, start = held[:0], 0
        if len(held) > start:
            yield Audio(decoder.decode(held, start, len(held), sid), rate, span)
