"""StyleTTS 2's decoder, with iSTFTNet's generator, on the engine: frames become audio."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from corestage_kokoro_tts import source
from corestage_kokoro_tts.blocks import FrameBlock, Layers, SnakeBlock
from corestage_kokoro_tts.frames import ENERGY, FRAME_RATE, PITCH, SAMPLE_RATE, STYLE, TEXT
from corestage_runtime import Array, LeakyReLU, Moments, Pool, Tensors, aligned_empty
from corestage_shared.voices.pausable import Pausable

_BLOCKS = 3  # at each level
_OVERLAP = source.FFT // source.HOP


class _Level:
    """Upsampling, plus the excitation at that rate, and then the mean of several blocks."""

    def __init__(self, layers: Layers, index: int) -> None:
        at = "generator"
        self._upsample = layers.convolution(f"{at}.ups.{index}", LeakyReLU(0.1))
        self._hear = layers.convolution(f"{at}.noise_convs.{index}", causal=True)
        self._shape = SnakeBlock(layers, f"{at}.noise_res.{index}")
        first = index * _BLOCKS
        self._blocks = [SnakeBlock(layers, f"{at}.resblocks.{first + i}") for i in range(_BLOCKS)]

    def __call__(self, x: Array, spectra: Array, style: Array) -> Pausable[Array]:
        x, moments = self._upsample(x), Moments.unknown()
        if (stride := self._hear.filters.inputs // spectra.shape[1]) > 1:
            rows = np.pad(spectra, ((stride // 2, stride // 2 - 1), (0, 0))).reshape(len(x) + 1, -1)
            heard = self._hear(rows[1:], history=rows[:1], moments=moments)
        else:  # there is one spectrum more than there are hops
            x, heard = np.concatenate([x[1:2], x]), self._hear(spectra, moments=moments)
        spare = aligned_empty((2, *x.shape))
        moments = self._shape.add(heard, moments, style, 1, x, spare)
        mean = heard
        mean.fill(0)
        for block in self._blocks:
            yield
            block.add(x, moments, style, 1 / _BLOCKS, mean, spare)
        return mean


class Decoder:
    def __init__(self, graph: Path, pool: Pool) -> None:
        def pack() -> Generator[tuple[str, Array], None, None]:
            from corestage_kokoro_tts.split import decoder_tensors

            yield from decoder_tensors(graph, pool.bfloat16)

        name = f"kokoro-decoder-{'bfloat16' if pool.bfloat16 else 'float32'}"
        self._tensors = Tensors.derived(name, [graph], ["corestage_kokoro_tts.split"], pack)
        layers = Layers(pool, self._tensors)
        self._encode = FrameBlock(layers, "encode")
        self._narrow = layers.convolution("asr_res.asr_res.0")
        self._blocks = [FrameBlock(layers, f"decode.{i}") for i in range(4)]
        self._levels = [_Level(layers, i) for i in range(2)]
        self._post = layers.convolution("generator.conv_post", LeakyReLU(0.01))
        self._inverse = layers.convolution("generator.istft.stft", causal=True)

    def decode(self, frames: Array, rng: np.random.Generator) -> Pausable[Array]:
        """One whole utterance."""
        noise = rng.standard_normal(len(frames) * SAMPLE_RATE // FRAME_RATE, np.float32)
        return (yield from self.generate(frames, self.excite(frames, noise)))

    def excite(self, frames: Array, noise: Array) -> Array:
        mix = self._tensors["harmonics.weight"], self._tensors["harmonics.bias"]
        return source.spectra(source.excitation(frames[:, PITCH].ravel(), *mix, noise))

    def generate(self, frames: Array, spectra: Array) -> Pausable[Array]:
        text, style = frames[:, TEXT].copy(), frames[0, STYLE]
        curves = [
            self._halve("F0_conv", frames[:, PITCH]),
            self._halve("N_conv", frames[:, ENERGY]),
        ]
        x, narrow = self._encode(np.hstack([text, *curves]), style), self._narrow(text)
        for block in self._blocks:
            x = block(np.hstack([x, narrow, *curves]), style)
        for level in self._levels:
            yield
            x = yield from level(x, spectra, style)
        return self._to_samples(self._post(x))

    def _halve(self, name: str, pairs: Array) -> Array:
        """A convolution of three taps and stride two: [frames, 2] -> [frames, 1]."""
        taps, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        halved = pairs[:, :1] * taps[1] + pairs[:, 1:] * taps[2] + bias
        halved[1:] += pairs[:-1, 1:] * taps[0]
        return np.asarray(halved)

    def _to_samples(self, x: Array) -> Array:
        """The inverse STFT. The published graph evens out only its first window's overlap."""
        logarithms, angles = np.hsplit(x, 2)
        magnitudes, phases = np.exp(logarithms), np.sin(angles)
        bins = np.hstack([magnitudes * np.cos(phases), magnitudes * np.sin(phases)])
        samples = self._inverse(np.pad(bins, ((0, 1), (0, 0))))[:, 0] * _OVERLAP
        half = source.FFT // 2
        samples[half : source.FFT] /= self._tensors["generator.stft.istft.stft.window_sum"][half:]
        return samples[half:]
