"""Which voices there are, and which of them, or what blend, a request means."""

import math
from dataclasses import dataclass

import numpy as np

from corestage_kokoro_tts import files
from corestage_runtime import Array
from corestage_stages import Description, InvalidRequest, Request, StageSpec, Voice, not_found

STYLE_WIDTH = 256  # the decoder's half, and then the prosody's
_DEFAULT = "af_heart"
_MOST_PARTS = 16  # of a blend
# By a voice's first letter.
_LANGUAGES = {
    "a": "en-US",
    "b": "en-GB",
    "e": "es",
    "f": "fr-FR",
    "h": "hi",
    "i": "it",
    "j": "ja",
    "p": "pt-BR",
    "z": "zh",
}


@dataclass(frozen=True)
class Blend:
    shares: dict[str, float]
    """Of each voice. They sum to 1."""
    language: str


class Voices:
    def __init__(self, spec: StageSpec) -> None:
        found = files.voices(spec.model, spec.settings)
        names = sorted((n for n in found if n[0] in _LANGUAGES), key=lambda name: name != _DEFAULT)
        if not names:
            where = spec.settings.get("voices", spec.model)
            raise InvalidRequest(
                f"found no voices in {where}; set `voices` to a folder with af_heart.bin"
            )
        self._paths = {name: found[name] for name in names}

    def describe(self) -> Description:
        voices = tuple(Voice(name, _LANGUAGES[name[0]]) for name in self._paths)
        return Description(voices=voices, languages=tuple({v.language: 0 for v in voices}))

    def choose(self, request: Request) -> Blend:
        """Unless another is asked for, the language is that of the first voice named."""
        if request.voice:
            shares = self._shares(request.voice)
            own = _LANGUAGES[next(iter(shares))[0]]
            kept = own.partition("-")[0] == request.base_language or not request.base_language
            return Blend(shares, own if kept else _language(request, [*_LANGUAGES.values()]))
        language = _language(request, list(self.describe().languages))
        name = next(name for name in self._paths if _LANGUAGES[name[0]] == language)
        return Blend({name: 1.0}, language)

    def styles(self, blend: Blend) -> Array:
        """[lengths, STYLE_WIDTH]: a style for each number of phonemes."""
        parts = [share * self._read(name) for name, share in blend.shares.items()]
        shortest = min(map(len, parts))
        return np.asarray(np.sum([part[:shortest] for part in parts], axis=0))

    def _read(self, name: str) -> Array:
        values = np.fromfile(path := self._paths[name], "<f4")
        if not values.size or values.size % STYLE_WIDTH or not np.isfinite(values).all():
            raise InvalidRequest(f"{path} is damaged: a voice is rows of {STYLE_WIDTH} float32")
        return values.reshape(-1, STYLE_WIDTH)

    def _shares(self, voice: str) -> dict[str, float]:
        """From `af_heart`, `af_heart+af_bella` or `af_heart:2+af_bella:1`."""
        if len(parts := voice.split("+")) > _MOST_PARTS:
            raise InvalidRequest(f"a blend may have {_MOST_PARTS} voices at most")
        weights: dict[str, float] = {}
        for part in parts:
            name, colon, weight = (piece.strip() for piece in part.partition(":"))
            if name not in self._paths:
                raise not_found("voice", name, self._paths)
            weights[name] = weights.get(name, 0) + (_weight(name, weight) if colon else 1)
        if not 0 < (total := sum(weights.values())) < math.inf:
            raise InvalidRequest(f"the weights of {voice!r} must add up to a number above 0")
        return {name: weight / total for name, weight in weights.items() if weight}


def _weight(name: str, given: str) -> float:
    try:
        if (weight := float(given)) >= 0:
            return weight
    except ValueError:
        pass
    raise InvalidRequest(f"the weight of {name} must be a number from 0 up, not {given!r}")


def _language(request: Request, offered: list[str]) -> str:
    """The one asked for, else the first of the same base language. None asked gives the first."""
    tag = request.language.strip().lower().replace("_", "-")
    for language in sorted(offered, key=lambda language: language.lower() != tag):
        if request.base_language in ("", language.partition("-")[0]):
            return language
    raise not_found("language", request.language, offered)
