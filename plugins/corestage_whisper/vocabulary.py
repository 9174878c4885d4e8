"""Whisper's tokens: text, then the control tokens, then a timestamp for each encoder position."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from corestage_stages import InvalidRequest

_MULTILINGUAL_SIZE = 51_865  # the English models have one token fewer
_UNSPACED = {"zh", "yue", "ja", "th", "lo", "my", "km", "bo"}
_OPENING = ("Ps", "Pi")  # Unicode's categories for brackets and quotes
_LONGEST_CHARACTER = 4  # tokens: one for each byte


class Vocabulary:
    def __init__(self, path: Path, generation: Mapping[str, Any]) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise InvalidRequest(f"{path} is damaged: {error}") from error
        self.end, self.start = self._control("endoftext"), self._control("startoftranscript")
        self.previous = self._control("startofprev")
        self.no_timestamps = self._control("notimestamps")
        self.no_speech, self.first_timestamp = self.no_timestamps - 1, self.no_timestamps + 1
        self._tasks = {task: self._control(task) for task in ("translate", "transcribe")}
        self.language_ids: dict[str, int] = {}
        """Empty for a model that knows only English."""
        if generation.get("is_multilingual", generation["vocab_size"] >= _MULTILINGUAL_SIZE):
            ids = range(self.start + 1, self._tasks["translate"])
            self.language_ids = {str(self._tokenizer.id_to_token(i)).strip("<|>"): i for i in ids}

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.language_ids) or ("en",)

    def opening(self, language: str, task: str, timestamps: bool) -> list[int]:
        """What the decoder reads before it writes."""
        choices = [self.language_ids[language], self._tasks[task]] if self.language_ids else []
        return [self.start, *choices, *[self.no_timestamps] * (not timestamps)]

    def encode(self, text: str) -> list[int]:
        """Text that spells out a control token or a timestamp stays text."""
        pieces = self._tokenizer.pre_tokenizer.pre_tokenize_str(text)
        return [token.id for piece, _ in pieces for token in self._tokenizer.model.tokenize(piece)]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self.end]))

    def letters(self, tokens: Sequence[int]) -> str:
        """The text in lower case, without spaces or punctuation."""
        return "".join(filter(str.isalnum, self.decode(tokens).lower()))

    def is_punctuation(self, token: int) -> bool:
        return all(unicodedata.category(c)[0] in "PZ" for c in self.decode([token]))

    def words(self, tokens: Sequence[int], language: str) -> list[range]:
        """The places of each word's tokens. Punctuation belongs to the word that it touches."""
        words: list[range] = []
        start, before = 0, ""
        for end in range(1, len(tokens) + 1):
            text = self.decode(tokens[start:end])
            if text.endswith("\ufffd") and end < len(tokens) and end - start < _LONGEST_CHARACTER:
                continue  # the token stops inside a character
            if language in _UNSPACED and not (text[:1].isascii() and before[-1:].isascii()):
                begins = not _opens(before[-1:]) and (text[:1].isalnum() or _opens(text[:1]))
            else:
                begins = False
            if not words or ((begins or text[:1].isspace()) and before.strip()):
                words.append(range(start, end))
            else:
                words[-1] = range(words[-1].start, end)
            start, before = end, text
        return words

    def _control(self, name: str) -> int:
        if (token := self._tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise InvalidRequest(f"tokenizer.json is not Whisper's: it has no <|{name}|>")
        return int(token)


def _opens(character: str) -> bool:
    return bool(character) and unicodedata.category(character) in _OPENING
