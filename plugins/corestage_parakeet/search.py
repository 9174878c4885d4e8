"""Greedy decoding: at each frame choose a token or a blank, and how many frames to skip.

Where a word starts, the search first tries to spell a keyword there. It keeps that reading only if
the whole keyword is nearly as likely as the best tokens, so a false start leaves no trace.
"""

from dataclasses import dataclass, replace

import numpy as np

from corestage_parakeet.keywords import Keywords
from corestage_parakeet.model import Parakeet
from corestage_parakeet.transducer import Prediction
from corestage_runtime import Array, Script


@dataclass(frozen=True)
class Token:
    id: int
    piece: str
    frame: int
    duration: int
    """In frames."""
    probability: float


@dataclass(frozen=True)
class _Choice:
    """A place at which the model would write a token, and no blank."""

    frame: int
    written: int
    """How many tokens this frame has already."""
    prediction: Prediction
    logits: Array
    duration: int

    def cost(self, token: int) -> float:
        """In nats, against the best token."""
        return float(self.logits.max() - self.logits[token])


@dataclass(frozen=True)
class _Spelling:
    tokens: list[Token]
    following: _Choice | None
    """None at the end of the window."""


def search(model: Parakeet, frames: Array, keywords: Keywords) -> Script[list[Token]]:
    return _Search(model, frames, keywords).run()


class _Search:
    def __init__(self, model: Parakeet, frames: Array, keywords: Keywords) -> None:
        self._model, self._frames, self._keywords = model, frames, keywords

    def run(self) -> Script[list[Token]]:
        tokens: list[Token] = []
        choice = yield from self._skip_blanks(0, 0, self._model.transducer.start())
        while choice:
            best = self._token(choice, int(choice.logits.argmax()))
            if best.piece.startswith(" ") and (keyword := (yield from self._keyword(choice))):
                tokens += keyword.tokens
                choice = keyword.following
            else:
                tokens.append(best)
                choice = yield from self._after(choice, best)
        return tokens

    def _keyword(self, choice: _Choice | None) -> Script[_Spelling | None]:
        """The longest that fits here."""
        keywords, kept = self._keywords, None
        tokens: list[Token] = []
        spelled, cost = "", 0.0
        while choice and (token := keywords.best_after(spelled, choice.logits)) is not None:
            if (cost := cost + choice.cost(token)) >= keywords.allowance():
                break
            tokens = [*tokens, self._token(choice, token)]
            spelled += tokens[-1].piece
            choice = yield from self._after(choice, tokens[-1])
            if spelled in keywords.terms and cost < keywords.allowance(len(spelled) - 1):
                kept = _Spelling(tokens, choice)
        return kept

    def _token(self, choice: _Choice, token: int) -> Token:
        odds = np.exp(choice.logits - choice.logits.max())
        piece, probability = self._model.vocabulary.piece(token), float(odds[token] / odds.sum())
        return Token(token, piece, choice.frame, choice.duration, probability)

    def _after(self, choice: _Choice, token: Token) -> Script[_Choice | None]:
        prediction, written = replace(choice.prediction, unread=token.id), choice.written + 1
        if token.duration == 0 and written < self._model.transducer.most_per_frame:
            return self._skip_blanks(token.frame, written, prediction)
        return self._skip_blanks(token.frame + max(token.duration, 1), 0, prediction)

    def _skip_blanks(
        self, frame: int, written: int, prediction: Prediction
    ) -> Script[_Choice | None]:
        transducer = self._model.transducer
        while frame < len(self._frames):
            logits, durations = yield from self._model.join(self._frames[frame], prediction)
            duration = transducer.durations[durations.argmax()]
            if logits.argmax() != transducer.blank:
                return _Choice(frame, written, prediction, logits, duration)
            frame, written = frame + max(duration, 1), 0
        return None
