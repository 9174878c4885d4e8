"""The protocol's three formats of audio, in base64."""

import base64
from typing import Literal, TypeAlias

import numpy as np

from corestage.gateways.http.errors import BadParameter
from corestage.media.resampling import Resampler
from corestage_stages import Audio, Samples

Encoding: TypeAlias = Literal["audio/pcm", "audio/pcmu", "audio/pcma"]
RATES = {"audio/pcm": 24_000, "audio/pcmu": 8000, "audio/pcma": 8000}


def _levels(encoding: Encoding) -> Samples:
    """What each byte of G.711 stands for: a sign, three bits of exponent and four of mantissa."""
    codes = np.arange(256)
    bits = codes ^ (0xFF if encoding == "audio/pcmu" else 0x55)
    exponent, mantissa = bits >> 4 & 7, bits & 15
    if encoding == "audio/pcmu":
        size = ((8 * mantissa + 132) << exponent) - 132
    else:
        size = np.where(exponent, (8 * mantissa + 132) << exponent, 16 * mantissa + 8)
    return np.asarray(np.where(codes & 0x80, size, -size) / 32768, np.float32)


class Decoder:
    """Of a stream, whose pieces may end inside a sample."""

    def __init__(self) -> None:
        self._rest = b""

    def decode(self, text: str, encoding: Encoding) -> Audio:
        try:
            data = base64.b64decode(text, validate=True)
        except ValueError as error:
            raise BadParameter("audio", f"it is not base64: {error}") from None
        if encoding != "audio/pcm":
            return Audio(_levels(encoding)[np.frombuffer(data, np.uint8)], RATES[encoding])
        data = self._rest + data
        whole = len(data) // 2 * 2
        self._rest = data[whole:]
        return Audio.from_pcm16(data[:whole], RATES[encoding])


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._resampler = encoding, Resampler(RATES[encoding])

    def encode(self, audio: Audio) -> str:
        return self._text(self._resampler.feed(audio))

    def flush(self) -> str:
        return self._text(self._resampler.flush())

    def _text(self, samples: Samples) -> str:
        if self._encoding == "audio/pcm":
            data = Audio(samples, RATES[self._encoding]).pcm16()
        else:
            levels = _levels(self._encoding)
            codes = np.argsort(levels, kind="stable").astype(np.uint8)
            borders = (levels[codes[1:]] + levels[codes[:-1]]) / 2
            data = codes[np.searchsorted(borders, samples, "right")].tobytes()
        return base64.b64encode(data).decode()
