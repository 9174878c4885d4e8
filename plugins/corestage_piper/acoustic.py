"""The `ar` stage: sentences to latents."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from corestage_piper.catalogue import FRAME_FORMAT, Catalogue, VoiceFiles
from corestage_piper.networks import LOADED_VOICES, Networks
from corestage_piper.phonemes import Phonemizer
from corestage_runtime.arrays import Array
from corestage_stages import (
    Context,
    Description,
    Frames,
    GeneratorStage,
    Request,
    Sentence,
    StageSpec,
    Steps,
    run_stage,
)

_FIRST_WINDOW = 112  # frames: enough for the vocoder's first two windows
_LATER_WINDOW = 1024


class _Acoustic:
    """One voice's phonemizer, prior and flow."""

    def __init__(self, spec: StageSpec, voice: VoiceFiles) -> None:
        networks = Networks(voice, spec)
        self.phonemizer = Phonemizer(voice)
        self.identity, self._reach = networks.identity, networks.reach["flow"]
        self._prior, self._flow = networks.load("prior"), networks.load("flow")

    def draw(self, ids: list[int], scales: Array, sid: Array, rng: np.random.Generator) -> Array:
        """[1, width, frames], drawn from the prior of a whole utterance."""
        prior = self._prior(
            {
                "input": np.array([ids]),
                "input_lengths": np.array([len(ids)]),
                "scales": scales,
                "sid": sid,
                "duration_noise": rng.standard_normal((1, 2, len(ids)), np.float32),
            }
        )
        noise = rng.standard_normal(prior["mean"].shape, np.float32)
        return np.asarray(prior["mean"] + noise * prior["spread"] * scales[0])

    def flow(self, drawn: Array, sid: Array, size: int) -> Iterator[tuple[Array, bool]]:
        """Latents [frames, width] window by window, each with whether it is the last."""
        start, total = 0, drawn.shape[2]
        while start < total:
            # A remainder that would cost more in context than in frames joins this window.
            end = start + size if total - start - size > 2 * self._reach else total
            left = max(0, start - self._reach)
            seen = drawn[:, :, left : end + self._reach]
            outputs = self._flow({"drawn": seen, "mask": np.ones_like(seen[:, :1]), "sid": sid})
            yield outputs["latents"][0, :, start - left : end - left].T, end == total
            start, size = end, _LATER_WINDOW


class AcousticStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._catalogue = Catalogue(spec.model)
        self._load = lru_cache(LOADED_VOICES)(partial(_Acoustic, spec))

    def describe(self) -> Description:
        return self._catalogue.describe()

    def warm_up(self) -> None:
        list(run_stage(self, [Sentence("Ready.")]))

    def tokenize(self, text: str, request: Request) -> list[int]:
        phonemizer = self._load(self._catalogue.choose(request)).phonemizer
        return [token for ids in phonemizer.utterances(text) for token in ids]

    async def run(self, request: Request, context: Context) -> Steps:
        voice = self._catalogue.choose(request)
        sid = np.array([voice.speaker_id(request.speaker)])
        model = self._load(voice)
        config = model.phonemizer.config
        noise_scale = request.number("noise_scale", config.noise_scale, 0, 2)
        noise_w = request.number("noise_w", config.noise_w_scale, 0, 2)
        scales = np.array([noise_scale, config.length_scale / request.speed, noise_w], np.float32)
        rate = config.sample_rate / config.hop_length
        rng = np.random.default_rng(request.seed)
        window = _FIRST_WINDOW
        async for sentence in context.inputs:
            for ids in model.phonemizer.utterances(sentence.text):
                drawn = model.draw(ids, scales, sid, rng)
                yield None
                for latents, last in model.flow(drawn, sid, window):
                    yield Frames(latents, FRAME_FORMAT, model.identity, rate, sentence.span, last)
                window = _LATER_WINDOW
