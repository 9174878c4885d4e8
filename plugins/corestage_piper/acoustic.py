"""The `ar` stage: sentences to latents."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from corestage_piper.catalogue import FRAME_FORMAT, Catalogue, VoiceFiles
from corestage_piper.networks import LOADED_VOICES, Networks
from corestage_piper.phonemes import Phonemizer
from corestage_runtime import Array, Pool
from corestage_shared.voices.loudness import SENTENCE, VoiceGains, requested_volume
from corestage_shared.voices.pausable import Paced, Pausable, finished
from corestage_shared.voices.word_times import time_words
from corestage_stages import (
    Audio,
    Context,
    Description,
    Frames,
    GeneratorStage,
    Priority,
    Request,
    Sentence,
    StageSpec,
    Steps,
    Timings,
    run_stage,
)

_FIRST_WINDOW = 112  # frames: enough for the vocoder's first two windows
_SOUND_LEAD = 0.02  # seconds, judged by where a hiss or a word after silence begins
_LATER_WINDOW = 1024


@dataclass(frozen=True, eq=False)
class _Drawn:
    """From the prior of a whole utterance."""

    ids: list[int]
    durations: Array
    """Of each id, in frames."""
    frames: Array
    """[frames, width]."""


class _Acoustic:
    """One voice's phonemizer, prior and flow."""

    def __init__(self, spec: StageSpec, pool: Pool, voice: VoiceFiles) -> None:
        self._networks = networks = Networks(voice, spec, pool)
        self.phonemizer = Phonemizer(voice)
        self.identity, self._reach = networks.identity, networks.reach["flow"]
        self._prior, self._flow = networks.prior(), networks.flow()
        self._prior_in_sections = networks.prior_in_sections()
        self._gains = VoiceGains(self.identity)

    def scales(self, request: Request) -> Array:
        config = self.phonemizer.config
        noise_scale = request.number("noise_scale", config.noise_scale, 0, 2)
        noise_w = request.number("noise_w", config.noise_w_scale, 0, 2)
        return np.array([noise_scale, config.length_scale / request.speed, noise_w], np.float32)

    def draw(
        self,
        ids: list[int],
        scales: Array,
        speaker: int,
        rng: np.random.Generator,
        pausing: bool = False,
    ) -> Pausable[_Drawn]:
        inputs = {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": scales,
            "sid": np.array([speaker]),
            "duration_noise": rng.standard_normal((1, 2, len(ids)), np.float32),
        }
        prior = (yield from self._prior_in_sections(inputs)) if pausing else self._prior(inputs)
        noise = rng.standard_normal(prior["mean"].shape, np.float32)
        frames = np.transpose((prior["mean"] + noise * prior["spread"] * scales[0])[0])
        return _Drawn(ids, prior["durations"].ravel(), frames)

    def timings(self, sentence: Sentence, utterances: list[_Drawn], rate: float) -> Timings:
        ids = [token for drawn in utterances for token in drawn.ids]
        seconds = [float(length) / rate for drawn in utterances for length in drawn.durations]
        sounds, tokenize = self.phonemizer.sounds, self.phonemizer.tokenize
        return time_words(sentence, ids, seconds, sounds, tokenize, _SOUND_LEAD)

    def flow(self, drawn: Array, speaker: int, size: int) -> Iterator[tuple[Pausable[Array], bool]]:
        """The work of making latents [frames, width], by window, with whether it is the last."""
        start, total = 0, len(drawn)
        while start < total:
            # A remainder that would cost more in context than in frames joins this window.
            end = start + size if total - start - size > 2 * self._reach else total
            yield self._window(drawn, speaker, start, end), end == total
            start, size = end, _LATER_WINDOW

    def _window(self, drawn: Array, speaker: int, start: int, end: int) -> Pausable[Array]:
        left = max(0, start - self._reach)
        latents = yield from self._flow(drawn[left : end + self._reach], speaker)
        return latents[start - left : end - left]

    def gain(self, speaker: int) -> float:
        return self._gains.get(str(speaker), partial(self._say_sentence, speaker))

    def _say_sentence(self, speaker: int) -> Audio:
        decode, rng = self._networks.decoder(), np.random.default_rng(0)
        samples = [np.zeros(0, np.float32)]
        for ids in self.phonemizer.utterances(SENTENCE):
            drawn = finished(self.draw(ids, self.scales(Request()), speaker, rng))
            latents = finished(self._flow(drawn.frames, speaker))
            samples.append(finished(decode(latents, speaker, 0, len(latents))))
        return Audio(np.concatenate(samples), self.phonemizer.config.sample_rate)


class AcousticStage(GeneratorStage):
    def __init__(self, spec: StageSpec) -> None:
        self._catalogue = Catalogue(spec.model)
        self._load = lru_cache(LOADED_VOICES)(partial(_Acoustic, spec, Pool(spec)))

    def describe(self) -> Description:
        return self._catalogue.describe()

    def warm_up(self) -> None:
        list(run_stage(self, [Sentence("Ready.")]))

    def tokenize(self, text: str, request: Request) -> list[int]:
        return self._load(self._catalogue.choose(request)).phonemizer.tokenize(text)

    def open(self, request: Request, context: Context) -> Any:
        """Loads the voice. In a step, that time would pass for the cost of every stream."""
        self._load(self._catalogue.choose(request))
        return super().open(request, context)

    async def run(self, request: Request, context: Context) -> Steps:
        voice = self._catalogue.choose(request)
        speaker, volume = voice.speaker_id(request.speaker), requested_volume(request)
        model = self._load(voice)
        scales, config = model.scales(request), model.phonemizer.config
        gain = 1.0 if volume is None else volume * model.gain(speaker)
        rate = config.sample_rate / config.hop_length
        frames = partial(Frames, format=FRAME_FORMAT, model=model.identity, rate=rate, gain=gain)
        rng = np.random.default_rng(request.seed)
        window, pausing = _FIRST_WINDOW, context.priority is Priority.BACKGROUND
        timed = request.flag("timings", default=False)
        async for sentence in context.inputs:
            utterances, ready = list(model.phonemizer.utterances(sentence.text)), []
            for ids in utterances:
                for _ in (drawn := Paced(model.draw(ids, scales, speaker, rng, pausing), pausing)):
                    yield None
                ready.append(drawn.result)
                yield None
                if timed:  # the times go first, and need the whole sentence
                    if len(ready) < len(utterances):
                        continue
                    yield model.timings(sentence, ready, rate)
                while ready:
                    for work, last in model.flow(ready.pop(0).frames, speaker, window):
                        for _ in (latents := Paced(work, pausing)):
                            yield None
                        yield frames(latents.result, span=sentence.span, last=last)
                    window = _LATER_WINDOW
