"""Text to phonemes, in the spelling that Kokoro was trained on.

eSpeak NG, inside piper-tts, is GPL-3.0. Japanese and Chinese take the makers' own `misaki`.
"""

import logging
import re
from collections.abc import Callable, Container
from functools import cache, partial

from corestage_runtime import onnx_runtime
from corestage_shared.voices import ipa
from corestage_stages import InvalidRequest, Unavailable

_MOST_CHARACTERS = 10_000  # in one sentence
_ESPEAK_VOICES = {"en-US": "en-us", "en-GB": "en", "fr-FR": "fr", "pt-BR": "pt-br"}
# eSpeak would read what stands between double brackets as phonemes, and it drops dashes unheard.
_PLAIN = str.maketrans({"[": "(", "]": ")", "\0": " ", "—": ", "})

# Kokoro has one letter for each diphthong and affricate, and its English lacks some of eSpeak's.
_EVERYWHERE = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "oʊ": "O", "dʒ": "ʤ", "tʃ": "ʧ"}
_EVERYWHERE |= {"c\u0327": "ç", "-": ""}
_ENGLISH = _EVERYWHERE | {"ɚɹ": "əɹ", "ɚ": "əɹ", "ɐ": "ə", "r": "ɹ", "x": "k", "ɬ": "l", "ʲ": ""}
_ENGLISH |= {"ʔˌn\u0329": "tn", "ʔn\u0329": "tn", "n\u0329": "ᵊn", "ʔ": "t", "ɾ": "T", "o": "ɔ"}
_SYLLABIC_L = re.compile(r"(?<=[bdfɡkmnpstvzʃʒɾ])əl(?![ˈˌaeiouæɐɑɒɔəɚɛɜɪʊʌᵻ])")  # as in "kettle"
_SPELLINGS = {
    "en-US": _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɪə": "iə", "ː": ""},
    "en-GB": _ENGLISH | {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə"},
    "it": _EVERYWHERE | {"ts": "ʦ", "dz": "ʣ"},
}


def phonemize(text: str, language: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise InvalidRequest(f"a sentence may have {_MOST_CHARACTERS} characters at most")
    phonemes = "".join(
        _with_its_spaces(words, language) + _respelled(own, language)
        for words, own in ipa.parts(text, language)
    )
    return " ".join(phonemes.split())


def check_ipa(text: str, language: str, known: Container[str]) -> None:
    for _, own in ipa.parts(text, language):
        ipa.check_sounds(_respelled(own, language), known)


def _with_its_spaces(text: str, language: str) -> str:
    phonemes = _phonemizer(language)(text).strip() if text.strip() else ""
    return " " * text.startswith(" ") + phonemes + " " * text.endswith(" ")


@cache
def _phonemizer(language: str) -> Callable[[str], str]:
    if language not in ("ja", "zh"):
        return partial(_with_espeak, language)
    try:
        if language == "ja":
            from misaki.cutlet import Cutlet as Reader
        else:
            from misaki.zh import ZHG2P as Reader

            logging.getLogger("jieba").setLevel(logging.WARNING)
    except ImportError as error:
        raise Unavailable("Japanese and Chinese need Corestage's extra `cjk`") from error
    reader = Reader()
    return lambda text: str(reader(text)[0])


@cache
def _espeak() -> Callable[[str, str], list[list[str]]]:
    onnx_runtime()
    from piper.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer().phonemize


def _with_espeak(language: str, text: str) -> str:
    sentences = _espeak()(_ESPEAK_VOICES.get(language, language), text.translate(_PLAIN))
    return _respelled(" ".join("".join(sentence) for sentence in sentences), language)


def _respelled(phonemes: str, language: str) -> str:
    spelling = _SPELLINGS.get(language, _EVERYWHERE)
    longest_first = "|".join(sorted(spelling, key=len, reverse=True))
    if language.startswith("en"):
        phonemes = _SYLLABIC_L.sub("ᵊl", phonemes)
    return re.sub(longest_first, lambda found: spelling[found[0]], phonemes)
