"""Greedy decoding: at each frame choose a token or a blank, and how many frames to skip."""

from dataclasses import dataclass

import numpy as np

from corestage_parakeet.keywords import Keywords
from corestage_parakeet.model import Parakeet
from corestage_runtime.arrays import Array
from corestage_runtime.decoding.lockstep import Script


@dataclass(frozen=True)
class Token:
    id: int
    piece: str
    frame: int
    duration: int
    """In frames."""
    probability: float
    """The model's own, without a keyword's bonus."""


def search(model: Parakeet, frames: Array, keywords: Keywords) -> Script[list[Token]]:
    transducer, prediction = model.transducer, model.transducer.start()
    tokens: list[Token] = []
    text, frame, stayed = "", 0, 0
    while frame < len(frames):
        logits, durations = yield from model.join(frames[frame], prediction)
        duration = transducer.durations[durations.argmax()]
        # Keywords choose between tokens, and never make one out of a blank.
        blank = logits.argmax() == transducer.blank
        if not blank:
            chosen = prediction.unread = int(keywords.favour(logits, text).argmax())
            probability = float(1 / np.exp(logits - logits[chosen], dtype=np.float64).sum())
            piece = model.vocabulary.piece(chosen)
            tokens.append(Token(chosen, piece, frame, duration, probability))
            text += piece
        if duration == 0 and (blank or stayed + 1 >= transducer.most_per_frame):
            duration = 1
        frame, stayed = frame + duration, 0 if duration else stayed + 1
    return tokens
