"""SentencePiece BPE. The file holds a score for each piece, from which the merges follow."""

from collections.abc import Mapping, Sequence

from gguf import TokenType
from tokenizers import Tokenizer, decoders, models, normalizers

from corestage_shared.gguf_file import GgufFile

_SPACE = "▁"


def sentencepiece_tokenizer(
    file: GgufFile, tokens: Sequence[str], types: Sequence[int]
) -> Tokenizer:
    scores = file.require("tokenizer.ggml.scores", list)
    if len(scores) != len(tokens):
        raise ValueError(f"{len(tokens)} tokens, but {len(scores)} scores")
    # Only ordinary pieces merge, so that no text can spell its way to a control token.
    pieces = {token: scores[i] for i, token in enumerate(tokens) if types[i] == TokenType.NORMAL}
    if len(set(pieces.values())) == 1:  # converted from tokenizer.json, which has only an order
        pieces = {piece: -rank for rank, piece in enumerate(pieces)}
    unknown = tokens[types.index(TokenType.UNKNOWN)] if TokenType.UNKNOWN in types else None
    ids = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(
        models.BPE(ids, _merges(pieces), unk_token=unknown, fuse_unk=True, byte_fallback=True)
    )
    encoding: list[normalizers.Normalizer] = [normalizers.Replace(" ", _SPACE)]
    decoding = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if file.optional("tokenizer.ggml.add_space_prefix", bool) is not False:
        encoding.append(normalizers.Prepend(_SPACE))
        decoding.append(decoders.Strip(" ", left=1))
    tokenizer.normalizer = normalizers.Sequence(encoding)
    tokenizer.decoder = decoders.Sequence(decoding)
    return tokenizer


def _merges(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    """Every way to make a piece from two others, the best piece first.

    Runs of spaces share one score, and SentencePiece then merges from the left. Putting the
    longer left half first has that effect.
    """
    ranked = []
    for piece, score in scores.items():
        for cut in range(1, len(piece)):
            if piece[:cut] in scores and piece[cut:] in scores:
                ranked.append((-score, -cut, piece[:cut], piece[cut:]))
    return [(left, right) for _, _, left, right in sorted(ranked)]
