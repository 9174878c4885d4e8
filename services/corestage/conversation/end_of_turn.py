"""What the words and the sound of an utterance say about whose turn it is.

The lists are English. In other languages, punctuation and Smart Turn decide alone.
"""

import re

from corestage.conversation.turn_options import USUAL_SILENCE, TurnDetection

_FILLER = r"[hm]+m|m+h+m*|[eu]+[hm]+|a+h+m*|erm?"
_NOISE = r"o+h+|huh|aha|ahem|ugh|cough(?:s|ing)?|you|thank you"  # as Whisper writes one
_BACKCHANNEL = re.compile(rf"(?:(?:{_FILLER}|{_NOISE}|yeah|yep|yes|ok|okay|right|sure|i see) )*")
_ASIDE = re.compile(r"\[.*?\]|\(.*?\)|\*.*?\*")
_DANGLING = re.compile(rf"{_FILLER}|and|or|but|because|if|the|a|an|my|your|our|their|than")
_REQUEST = re.compile(
    r"(?:wh(?:at|o|ere|en|y|ich)|how)(?:'s)?|is|are|do|does|did|can|could|will|would|should"
    r"|please|tell|give|show|explain|describe|find|play|set|turn|switch|open|close|call|remind"
)
_FULL_STOP = re.compile(r"(?<!\.)[.!?。！？؟।]['\"”」]?$")
_QUESTION_MARK = re.compile(r"[?？؟]$")

# Seconds of silence, by eagerness, after one who sounds finished has asked or has stated something.
# A statement is often followed by another clause, which nothing in its sound foretells.
_WAITS = {"high": (0.2, 0.2), "medium": (0.2, USUAL_SILENCE), "low": (USUAL_SILENCE, 1.0)}
_SURE, _FAIRLY_SURE, _LIKELY, _UNLIKELY = 0.9, 0.8, 0.5, 0.1  # Smart Turn's probabilities
_FEW_WORDS = 2  # Smart Turn takes many a bare "stop" or "no" for unfinished


def is_backchannel(text: str) -> bool:
    """Whether it is a noise, or only shows that the user is listening."""
    return bool(_BACKCHANNEL.fullmatch("".join(f"{word} " for word in _words(text))))


def dangles(text: str) -> bool:
    """Whether more must follow, however it sounds."""
    words = _words(text)
    return bool(words and _DANGLING.fullmatch(words[-1])) or text.endswith(("...", "…", "-"))


def silence_needed(text: str, finished: float | None, detection: TurnDetection) -> float:
    """The seconds after `text` that end the turn. `finished` is Smart Turn's probability."""
    asked, stated = _WAITS[detection.eagerness]
    words, closed = _words(text), _FULL_STOP.search(text)
    if dangles(text):
        wait = detection.silence
    elif finished is None or not words:
        wait = USUAL_SILENCE
    elif finished >= _FAIRLY_SURE and _asks(text):
        wait = asked
    elif finished >= (_LIKELY if _asks(text) else _SURE):
        wait = stated
    elif len(words) <= _FEW_WORDS and len(text) < 16 and closed:
        wait = max(stated, USUAL_SILENCE)
    elif closed or finished > _UNLIKELY:
        wait = max(USUAL_SILENCE, detection.silence / 2)
    else:
        wait = detection.silence
    return min(wait, detection.silence)


def _asks(text: str) -> bool:
    """Recognisers often leave out the question mark, and a command has none."""
    sentence = _words(re.split(r"[.!?] ", text)[-1])
    return bool(_QUESTION_MARK.search(text) or (sentence and _REQUEST.fullmatch(sentence[0])))


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", _ASIDE.sub("", text).lower())
