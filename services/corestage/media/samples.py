"""Make any samples fit to be heard: within full scale, and mixed without cancelling."""

from collections.abc import Iterator

import numpy as np

from corestage_stages import Audio, InvalidRequest, Notice, Samples

MAX_CHANNELS = 256
_STEP = 0.5  # seconds for which one level and one set of polarities hold
_HEADROOM = 2.0  # times full scale, which a lossy codec's overshoot stays under
_SPIKE = 16.0  # times full scale, from which a lone peak is damage and not sound
_INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)
_ALIKE = 0.5  # the correlation from which two channels carry the same sound


def check_shape(rate: int, channels: int) -> None:
    if not 4_000 <= rate <= 384_000:
        raise InvalidRequest(f"the sample rate must be 4000 to 384000, not {rate}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise InvalidRequest(f"sound must have 1 to {MAX_CHANNELS} channels, not {channels}")


class Limiter:
    """Turns down floats that stay past full scale, and removes stray values."""

    def __init__(self) -> None:
        self._scale = 1.0  # the value that stands for full scale
        self._turned_down, self._strays = False, 0

    def limit(self, samples: Samples, rate: int) -> Samples:
        """Time is the last axis. Ordinary sound is returned as it is."""
        if not samples.size or (self._scale == 1 and np.abs(samples).max() <= 1):
            return samples
        return np.concatenate([self._limit(step) for step in _steps(samples, rate)], axis=-1)

    def notices(self) -> Iterator[Notice]:
        if self._turned_down:
            yield Notice("the samples go far past full scale, so the sound was turned down")
        if self._strays:
            yield Notice(f"silenced {self._strays} sample(s) that were NaN or far out of range")

    def _limit(self, step: Samples) -> Samples:
        stray = ~(np.abs(step) <= _INTEGER_SCALES[-1])  # which includes NaN
        step = np.where(stray, np.float32(0), step)
        self._follow(step)
        if self._scale == 1:
            stray |= np.abs(step) > _SPIKE
        self._strays += int(stray.sum())
        self._turned_down |= self._scale > 1
        scaled = np.where(stray, np.float32(0), step / np.float32(self._scale))
        return scaled.clip(-_HEADROOM, _HEADROOM)

    def _follow(self, step: Samples) -> None:
        """The scale rises with the sound, and is dropped once that is in range without it."""
        sizes = np.abs(step)
        if 0 < sizes.max() < 1:
            self._scale = 1.0
        if sizes.max() <= self._scale:
            return
        level = float(np.quantile(sizes, 0.99, method="lower"))
        if level > self._scale and np.array_equal(step, np.rint(step)):
            self._scale = next(scale for scale in _INTEGER_SCALES if scale >= level)
        elif level > _HEADROOM * self._scale:
            self._scale = _HEADROOM * level


class Downmix:
    """Averages channels, after turning over any that is the inverse of an earlier one."""

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)
        self._covariance = np.zeros((0, 0))  # of the last moments

    def mix(self, samples: Samples, rate: int) -> Audio:
        """From [channels, samples]."""
        channels, length = samples.shape
        if channels == 1 or not length:
            return Audio(samples[0], rate)
        if channels != len(self._signs):
            self._signs = np.ones(channels, np.float32)
            self._covariance = np.zeros((channels, channels))
        mixed = []
        for step in _steps(samples, rate):
            self._follow(step, rate)
            mixed.append((step * self._signs[:, None]).mean(axis=0))
        return Audio(np.concatenate(mixed), rate)

    def mix_pcm16(self, data: bytes, rate: int, channels: int) -> Audio:
        """From interleaved little-endian 16-bit integers."""
        check_shape(rate, channels)
        if len(data) % (2 * channels):
            raise InvalidRequest(f"{len(data)} bytes are not whole samples of {channels} channels")
        return self.mix(Audio.from_pcm16(data, rate).samples.reshape(-1, channels).T, rate)

    def _follow(self, step: Samples, rate: int) -> None:
        centred = step - step.mean(axis=1, keepdims=True)
        self._covariance *= np.exp(-4 * step.shape[1] / (rate * _STEP))
        self._covariance += centred @ centred.T
        spread = np.sqrt(self._covariance.diagonal()) + 1e-9
        correlation = np.tril(self._covariance / np.outer(spread, spread), -1)
        likeness = np.abs(correlation)
        for channel in np.flatnonzero(likeness.max(axis=1) > _ALIKE):
            twin = likeness[channel].argmax()
            self._signs[channel] = self._signs[twin] * np.sign(correlation[channel, twin])


def _steps(samples: Samples, rate: int) -> list[Samples]:
    """Of equal length, so that none is too short to judge."""
    return np.array_split(samples, max(1, round(samples.shape[-1] / (rate * _STEP))), axis=-1)
