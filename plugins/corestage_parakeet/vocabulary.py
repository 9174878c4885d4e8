"""The model's pieces of text."""

import re
from pathlib import Path

from tokenizers import Tokenizer

_EUROPEAN = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
_CONTROL = re.compile(r"<(\|.*\||unk|pad|blank)>")


class Vocabulary:
    def __init__(self, path: Path) -> None:
        stored = Tokenizer.from_file(str(path)).get_vocab()
        # No file names the languages, but only the multilingual model has tokens for them.
        self.languages = tuple(_EUROPEAN.split()) if "<|predict_lang|>" in stored else ()
        self.ids = {
            piece.replace("▁", " "): token
            for piece, token in stored.items()
            if not _CONTROL.fullmatch(piece)
        }
        """A piece that starts a word starts with a space."""
        self._pieces = {token: piece for piece, token in self.ids.items()}

    def piece(self, token: int) -> str:
        """Empty for a control token."""
        return self._pieces.get(token, "")
