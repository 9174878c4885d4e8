"""The tokenizer, chat template and end tokens that a GGUF file carries."""

from collections.abc import Sequence

from gguf import TokenType
from tokenizers import AddedToken, Tokenizer

from corestage_chat.checkpoint import Vocabulary
from corestage_chat.gguf.byte_level import byte_level_tokenizer
from corestage_chat.gguf.sentencepiece import sentencepiece_tokenizer
from corestage_shared.gguf_file import GgufFile
from corestage_stages import InvalidRequest

_NAMED = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
# A file records one end token, and often not the one that ends a turn.
_ENDS = {
    "<|endoftext|>",
    "<|im_end|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<eos>",
    "<end_of_turn>",
}
_SILENT = {TokenType.CONTROL, TokenType.UNKNOWN, TokenType.UNUSED}
_KEEP_SPACE_IN_PHI = {"<unk>", "<s>", "<|endoftext|>"}


def read_vocabulary(file: GgufFile) -> Vocabulary:
    template = file.optional("tokenizer.chat_template", str)
    if not template:
        raise InvalidRequest(f"{file.path} has no chat template; use its Instruct version")
    tokenizer = read_tokenizer(file)
    tokens, _ = _tokens(file)
    ids = {name: _token_id(file, key, tokens) for name, key in _NAMED.items()}
    named = {name: tokens[i] for name, i in ids.items() if i is not None}
    return Vocabulary(tokenizer, template, named)


def end_tokens(file: GgufFile) -> list[int]:
    tokens, types = _tokens(file)
    ends = {i for i, token in enumerate(tokens) if token in _ENDS and types[i] != TokenType.NORMAL}
    recorded = (_token_id(file, key, tokens) for key in ("eos", "eot", "eom"))
    return sorted(ends.union(i for i in recorded if i is not None))


def read_tokenizer(file: GgufFile) -> Tokenizer:
    kind = file.require("tokenizer.ggml.model", str)
    if kind not in ("gpt2", "llama"):
        raise InvalidRequest(
            f"{file.path} has the tokenizer {kind!r}, which is not supported. "
            "Supported: gpt2 (byte-level BPE), llama (SentencePiece)"
        )
    tokens, types = _tokens(file)
    try:
        if kind == "gpt2":
            tokenizer = byte_level_tokenizer(file, tokens)
        else:
            tokenizer = sentencepiece_tokenizer(file, tokens, types)
    except InvalidRequest:
        raise
    except Exception as error:  # the library's errors have no class of their own
        raise InvalidRequest(f"{file.path} has a damaged tokenizer: {error}") from error

    # Phi-3's markers swallow the space after them, which the file does not record.
    strips = kind == "llama" and file.optional("general.architecture", str) == "phi3"
    ends = set(end_tokens(file))
    added = []
    for i, token in enumerate(tokens):
        special = types[i] in _SILENT or i in ends
        if special or types[i] == TokenType.USER_DEFINED:
            rstrip = strips and token not in _KEEP_SPACE_IN_PHI
            added.append(AddedToken(token, special=special, normalized=False, rstrip=rstrip))
    tokenizer.add_tokens(added)
    return tokenizer


def _tokens(file: GgufFile) -> tuple[list[str], list[int]]:
    tokens = file.require("tokenizer.ggml.tokens", list)
    types = file.require("tokenizer.ggml.token_type", list)
    if len(types) != len(tokens):
        raise InvalidRequest(
            f"{file.path} has a damaged tokenizer: {len(tokens)} tokens, but {len(types)} types"
        )
    return tokens, types


def _token_id(file: GgufFile, name: str, tokens: Sequence[str]) -> int | None:
    """Converters write an id that is out of range for a token that the model lacks."""
    token = file.optional(f"tokenizer.ggml.{name}_token_id", int)
    return token if token is not None and 0 <= token < len(tokens) else None
