"""What the words and the sound of an utterance say about whose turn it is."""

import re

from corestage.conversation.turn_options import USUAL_SILENCE, TurnDetection

# English, but for sounds that many languages spell alike.
_SOUND = r"[hm]+m|m+h+m*|[aeu]+[hm]+|erm?|o+h+|huh|aha"
_BACKCHANNEL = re.compile(
    rf"(?:(?:{_SOUND}|ahem|coughs?|yeah|yep|yes|ok|okay|right|sure|i see|you|thank you) )*"
)
_ASIDE = re.compile(r"\[.*?\]|\(.*?\)|\*.*?\*")  # how recognisers write a noise
_DANGLING = re.compile(rf"{_SOUND}|and|or|but|because|if|the|a|an|my|your|our|their|than")


def is_backchannel(text: str) -> bool:
    """Whether it only shows that the user listens. Whisper also makes "you" of a mere noise."""
    return bool(_BACKCHANNEL.fullmatch("".join(f"{word} " for word in _words(text))))


def silence_needed(text: str, detection: TurnDetection) -> float:
    """The seconds of silence after `text` that end the turn."""
    words = _words(text)
    if words and _DANGLING.fullmatch(words[-1]):
        return detection.silence
    return min(USUAL_SILENCE, detection.silence)


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", _ASIDE.sub("", text).lower())
