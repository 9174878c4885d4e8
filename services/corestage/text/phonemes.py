"""Carry IPA through the preparation of a sentence, which must not take it for letters or marks.

On the way it is written in a private-use plane of Unicode, which is cleared from all input.
"""

import regex

from corestage.text.traced import Traced
from corestage_stages import InvalidRequest

_PLANE = 0xF0000
_HIDDEN = regex.compile(r"[\U000f0000-\U000ffffd]+")
_NOT_PHONEMES = regex.compile(r"[/\[\]\p{C}\U00010000-\U0010ffff]")
_POSSESSIVE = regex.compile(r"[\U000f0000-\U000ffffd]['’]s\b")


def hidden(ipa: str) -> str:
    """It may stand between slashes or brackets."""
    bare = _NOT_PHONEMES.sub("", " ".join(ipa.split())).strip()
    return "".join(chr(_PLANE + ord(symbol)) for symbol in bare)


def has_phonemes(text: str) -> bool:
    return bool(_HIDDEN.search(text))


def bracketed(sentence: Traced, language: str) -> Traced:
    """With its phonemes as stages take them: `[[ipa]]`."""
    if language.startswith("en"):  # a voice would read an 's that stood alone as the letter
        sentence = sentence.edited(
            (found.start() + 1, found.end(), hidden(_possessive(_revealed(found[0][0]))))
            for found in _POSSESSIVE.finditer(sentence.text)
        )
    return sentence.sub(_HIDDEN, lambda run: f"[[{_revealed(run)}]]")


def refusal(what: str) -> InvalidRequest:
    return InvalidRequest(f"this model takes no phonemes, and {what} has IPA; respell the word")


def _revealed(run: str) -> str:
    return "".join(chr(ord(symbol) - _PLANE) for symbol in run)


def _possessive(last_sound: str) -> str:
    if last_sound in "szʃʒʧʤ":
        return "ɪz"
    return "s" if last_sound in "ptkfθ" else "z"
