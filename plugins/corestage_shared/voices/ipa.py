"""IPA in a sentence, between double brackets, for voices that were trained on eSpeak's."""

import re
import unicodedata
from collections.abc import Container, Iterator

from corestage_stages import InvalidRequest

# eSpeak drops a mark that starts its text, so one that follows the brackets is taken with them.
_INLINE = re.compile(r"\[\[([^\[\]]*)\]\](?:[\"'”’»)]*([,.;:!?])[.!?]*(?!\w))?")

_VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ"
# Dictionaries put a stress mark before its syllable, and eSpeak before the vowel.
_EARLY_STRESS = re.compile(rf"([ˈˌ])([^{_VOWELS}ˈˌ ]+)(?=[{_VOWELS}])")
_SYLLABLE_BREAK = re.compile(r"[.·](?=\S)")
_SPELLINGS = str.maketrans(
    {"g": "ɡ", "'": "ˈ", ":": "ː", "ʤ": "dʒ", "ʧ": "tʃ", "ʦ": "ts", "ʣ": "dz", "ɝ": "ɜː"}
    | dict.fromkeys("()‿\u032f\u035c\u0361")
)


def parts(text: str, language: str) -> Iterator[tuple[str, str]]:
    """Each stretch of ordinary text, with the phonemes that follow it."""
    done = 0
    for found in _INLINE.finditer(text):
        yield text[done : found.start()], _as_espeak(found[1], language) + (found[2] or "")
        done = found.end()
    yield text[done:], ""


def _as_espeak(ipa: str, language: str) -> str:
    ipa = unicodedata.normalize("NFD", ipa.strip()).translate(_SPELLINGS)
    if language.startswith("en"):
        ipa = ipa.replace("r", "ɹ")
    return _EARLY_STRESS.sub(r"\2\1", _SYLLABLE_BREAK.sub("", ipa))


def check_sounds(phonemes: str, known: Container[str]) -> None:
    """A mark that the voice lacks can be left out, but not a sound."""
    for symbol in phonemes:
        if symbol not in known and unicodedata.category(symbol) in ("Ll", "Lu", "Lo"):
            raise InvalidRequest(f"this voice has no phoneme {symbol!r}, as in {phonemes[:60]!r}")
