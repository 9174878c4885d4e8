"""Byte-level BPE. The file holds the merges, and only the name of the rule that splits words."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from corestage_shared.gguf_file import GgufFile
from corestage_stages import InvalidRequest

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _words(number: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{number}|{_SYMBOLS}[\r\n]*|{_SPACES}"


def _cased_words(number: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{number}|{_SYMBOLS}[\r\n/]*|{_SPACES}"


@dataclass(frozen=True)
class _Rule:
    patterns: tuple[str, ...]
    """Each splits the pieces that the one before it left."""
    ignore_merges: bool = False
    """A piece that is itself a token is taken whole."""
    nfc: bool = False


_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|\s+(?!\S)|\s+"
_CL100K = _Rule((_words(r"\p{N}{1,3}"),))
_LLAMA3 = _Rule(_CL100K.patterns, ignore_merges=True)
_QWEN2 = _Rule((_words(r"\p{N}"),), nfc=True)
_RULES = {
    "gpt-2": _Rule((_GPT2,)),
    "smollm": _Rule((r"\p{N}", _GPT2)),
    "llama-bpe": _LLAMA3,
    "llama3": _LLAMA3,
    "llama-v3": _LLAMA3,
    "smaug-bpe": _CL100K,
    "dbrx": _CL100K,  # Phi-4
    "qwen2": _QWEN2,
    "deepseek-r1-qwen": _QWEN2,
    "gpt-4o": _Rule((_cased_words(r"\p{N}{1,3}", f"{_CONTRACTION}?"),)),  # Phi-4-mini
    "tekken": _Rule((_cased_words(r"\p{N}"),), ignore_merges=True),  # Mistral
}


def byte_level_tokenizer(file: GgufFile, tokens: Sequence[str]) -> Tokenizer:
    name = file.require("tokenizer.ggml.pre", str)
    if name not in _RULES:
        raise InvalidRequest(
            f"{file.path} has the pre-tokenizer {name!r}, which is not supported. "
            f"Supported: {', '.join(_RULES)}"
        )
    rule = _RULES[name]
    ids = {token: i for i, token in enumerate(tokens)}
    merges = []
    for merge in file.require("tokenizer.ggml.merges", list):
        left, _, right = merge.partition(" ")
        if not (left in ids and right in ids and left + right in ids):
            raise ValueError(f"the merge {merge!r} is not in the vocabulary")
        merges.append((left, right))
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=rule.ignore_merges))
    if rule.nfc:
        tokenizer.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in rule.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer
