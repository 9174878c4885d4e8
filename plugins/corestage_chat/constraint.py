"""Hold a reply to a grammar, token by token, with llguidance."""

import json
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from numpy.typing import NDArray
from tokenizers import Tokenizer

from corestage_stages import InvalidRequest

_KEPT_GRAMMARS = 16
# Bytes, in the order in which they end a JSON value soonest. An address needs its @ or colon.
_CLOSERS = b'"@:]},0n1t' + bytes(range(0x20, 0xC0))
_STRUCTURE = b'"]},'


class Grammars:
    """Compiles grammars, which are in llguidance's dialect of Lark, for one vocabulary."""

    def __init__(self, tokenizer: Tokenizer, size: int, ends: Collection[int]) -> None:
        """`size` is that of the logits, and `ends` are the tokens that end a reply."""
        self.size = size
        self.tokenizer = LLTokenizer(
            tokenizer.to_str(), max(size, tokenizer.get_vocab_size()), sorted(ends) or None
        )
        added = tokenizer.get_added_tokens_decoder()
        self._special = {
            token.content: i for i, token in added.items() if self.tokenizer.is_special_token(i)
        }
        self._specials = re.compile(f"({'|'.join(map(re.escape, self._special)) or '(?!)'})")
        spelled = {byte: self.tokenizer.tokenize_bytes(bytes([byte])) for byte in _CLOSERS}
        self.closers = {byte: tokens for byte, tokens in spelled.items() if tokens}
        self._compiled = lru_cache(_KEPT_GRAMMARS)(self._compile)

    def literal(self, text: str) -> str:
        """What matches just this text in a rule. It may spell special tokens."""
        parts = filter(None, self._specials.split(text))
        return " ".join(
            f"<[{self._special[part]}]>" if part in self._special else json.dumps(part)
            for part in parts
        )

    def encode(self, text: str) -> list[int]:
        """Tokens that `literal(text)` matches."""
        tokens: list[int] = []
        for part in self._specials.split(text):
            special = self._special.get(part)
            tokens += self.tokenizer.tokenize_str(part) if special is None else [special]
        return tokens

    def constraint(self, grammar: str, what: str) -> "Constraint":
        """`what` names the grammar's source in errors."""
        return Constraint(self, self._compiled(grammar).deep_copy(), what)

    def _compile(self, grammar: str) -> LLMatcher:
        limits = LLParserLimits(verbose_errors=False)
        return LLMatcher(self.tokenizer, grammar, log_level=0, limits=limits)


class Constraint:
    """One reply's place in a grammar."""

    def __init__(self, grammars: Grammars, matcher: LLMatcher, what: str) -> None:
        self._grammars, self._matcher, self._what = grammars, matcher, what
        self._check()

    @property
    def complete(self) -> bool:
        """Nothing can follow."""
        return self._matcher.is_stopped()

    def allowed(self) -> NDArray[np.bool_]:
        """For each token, whether it may come next."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        return np.unpackbits(bits, count=self._grammars.size, bitorder="little").view(np.bool_)

    def forced(self) -> list[int]:
        """The next tokens, as far as the grammar leaves no choice."""
        return self._matcher.compute_ff_tokens()

    def accepts(self, tokens: Sequence[int]) -> bool:
        return self._matcher.validate_tokens(list(tokens)) == len(tokens)

    def consume(self, tokens: Sequence[int]) -> None:
        self._matcher.consume_tokens(list(tokens))
        self._check()

    def ending(self, most: int, after: Sequence[int] = ()) -> list[int] | None:
        """A short way to the grammar's end, if one is found within `most` tokens."""
        matcher, tokens = self._matcher.deep_copy(), list(after)
        matcher.consume_tokens(tokens)
        closers, tried = self._grammars.closers, b""
        while len(tokens) <= most:
            if matcher.is_accepting():
                return tokens
            if not (step := matcher.compute_ff_tokens()):
                # Within a value, another byte each time: 0.000 would never get above a minimum.
                order = chain((byte for byte in closers if byte not in tried), tried)
                byte = next((b for b in order if matcher.validate_tokens(closers[b])), None)
                if byte is None:
                    break
                step, tried = closers[byte], b"" if byte in _STRUCTURE else tried + bytes([byte])
            matcher.consume_tokens(step)
            tokens += step
        return None

    def _check(self) -> None:
        if self._matcher.is_error():
            raise InvalidRequest(f"{self._what} cannot be enforced: {_reason(self._matcher)}")


def _reason(matcher: LLMatcher) -> str:
    """In a schema's terms: the message also quotes the grammar, and advises on its options."""
    text = matcher.get_error().split("JSON schema: ", 1)[-1]
    if pattern := re.match(r"regex parse error:\s*(.*)(?s:.*?)error: (.*)", text):
        return f"pattern {pattern[1]}: {pattern[2]}"
    return text.partition("\n")[0].partition(" Enable '")[0]
