"""A Whisper checkpoint in the transformers layout."""

import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that some fine-tunes are saved in)
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from corestage_runtime.model_files import read_json, require
from corestage_runtime.network import Array
from corestage_stages import InvalidRequest


class Checkpoint:
    def __init__(self, model: str) -> None:
        self.config = read_json(require(model, "config.json"))
        self.generation = read_json(require(model, "generation_config.json"))
        self.tokenizer = Tokenizer.from_file(str(require(model, "tokenizer.json")))
        self.sources = [require(model, "model.safetensors"), require(model, "config.json")]
        try:
            self._tensors = safe_open(self.sources[0], "numpy")
        except SafetensorError as error:
            raise InvalidRequest(f"{self.sources[0]} is damaged: {error}") from error

    def tensor(self, name: str, rows: slice = slice(None)) -> Array:
        """A tensor as float32. Only the rows asked for are read from the file."""
        return np.asarray(self._tensors.get_slice(f"model.{name}")[rows], np.float32)
