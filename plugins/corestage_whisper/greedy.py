"""Greedy decoding of one window, without timestamps."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from corestage_runtime.network import Array
from corestage_whisper.model import Decoding, Whisper

# The thresholds of the Whisper paper, section 4.5.
_LOW_LOG_PROBABILITY = -1.0
_NO_SPEECH = 0.6


@dataclass
class Hypothesis:
    language: str = ""
    """Detected when left empty."""
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0.0
    no_speech: float = 0.0
    complete: bool = False
    """The model ended it, and not the limit on its length."""

    @property
    def doubtful(self) -> bool:
        mean = self.log_probability / (len(self.tokens) + 1)
        return not self.complete or mean < _LOW_LOG_PROBABILITY

    @property
    def silent(self) -> bool:
        return self.doubtful and self.no_speech > _NO_SPEECH


class Greedy:
    def __init__(self, model: Whisper) -> None:
        self._model = model
        self._rules = model.checkpoint.generation
        tags = self._rules.get("lang_to_id") or {}
        self._language_ids: dict[str, int] = {tag.strip("<|>"): i for tag, i in tags.items()}
        self.languages = tuple(self._language_ids) or ("en",)
        self._suppressed = np.array(self._rules.get("suppress_tokens") or [], int)

    def decode(self, decoding: Decoding, result: Hypothesis) -> Iterator[None]:
        """Fill in `result`, pausing after each pass of the decoder."""
        rules, no_timestamps = self._rules, self._rules["no_timestamps_token_id"]
        logits = self._model.advance(decoding, [rules["decoder_start_token_id"]])
        result.no_speech = float(np.exp(logits[no_timestamps - 1] - _log_total(logits)))
        prompt = [no_timestamps]
        if ids := self._language_ids:
            result.language = result.language or max(ids, key=lambda code: logits[ids[code]])
            prompt = [ids[result.language], rules["task_to_id"]["transcribe"], no_timestamps]
        else:
            result.language = "en"

        logits = self._model.advance(decoding, prompt)
        logits[rules.get("begin_suppress_tokens") or []] = -np.inf
        while decoding.length < self._model.checkpoint.config["max_target_positions"]:
            logits[self._suppressed] = -np.inf
            token = int(logits.argmax())
            result.log_probability += float(logits[token]) - _log_total(logits)
            if token == rules["eos_token_id"]:
                result.complete = True
                return
            result.tokens.append(token)
            yield
            logits = self._model.advance(decoding, [token])


def _log_total(logits: Array) -> float:
    peak = logits.max()
    return float(peak + np.log(np.exp(logits - peak).sum()))
