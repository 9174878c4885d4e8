"""Tokens to text as they come: never half a character, and never part of a stop string."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


class Reply:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        self._stream = DecodeStream(skip_special_tokens=True)
        self.held = ""
        """Text that may yet turn out to begin a stop string."""
        self.stopped = False

    def add(self, token: int) -> str:
        """The text that this token makes certain."""
        text = self.held + (self._stream.step(self._tokenizer, token) or "")
        if found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.held, self.stopped = "", True
            return text[: min(found)]
        starts = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self._stops))
        cut = next(starts, len(text))
        self.held = text[cut:]
        return text[:cut]
