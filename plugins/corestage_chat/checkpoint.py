"""All that a chat model's files hold, under the names that transformers gives it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from corestage_runtime import Array, Weights


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    template: str
    """The chat template's Jinja source."""
    named_tokens: Mapping[str, str]
    """Such as `bos_token` and `eos_token`, for the template."""


@dataclass(frozen=True)
class Checkpoint:
    config: Mapping[str, Any]
    """As in `config.json`."""
    generation: Mapping[str, Any]
    """As in `generation_config.json`."""
    vocabulary: Vocabulary
    weights: Weights
    embed: Callable[[Sequence[int]], Array]
    """Tokens to their rows of the embedding table, in float32."""


def head_of(config: Mapping[str, Any]) -> str:
    """The name of the matrix that gives the logits."""
    return "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
