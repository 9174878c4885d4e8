"""What the talker reads before it speaks. Each position is a text vector plus a codec vector."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from tokenizers.models import BPE

from corestage_runtime import Array, Linear, Pool, Weights, model_files, widened

# The makers' package splits words by case, unlike Qwen's other models. We follow it, so that the
# same text gives the same speech.
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORDS = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True, eq=False)
class Persona:
    """Who speaks, and how."""

    language: int | None
    """A codec id; None leaves it to the model."""
    speaker: Array | None
    """A codec vector."""
    instruction: str
    transcript: str = ""
    codes: Array | None = None
    """[frames, groups] of a recording that says `transcript`, for the talker to continue."""


@dataclass(frozen=True, eq=False)
class Prompt:
    rows: Array
    keys: Sequence[Hashable]
    """Name the leading rows, which do not depend on the text."""
    trailing: Array
    """The text vector to add to each frame's input. The last one repeats."""


class Prompter:
    def __init__(self, model: str, config: Mapping[str, Any], weights: Weights, pool: Pool) -> None:
        self._config = config
        self._text = weights.tensors["talker.model.text_embedding.weight"]
        self._codec = weights.tensors["talker.model.codec_embedding.weight"]
        at, groups = "talker.code_predictor.model", config["talker_config"]["num_code_groups"]
        rest = (weights.tensors[f"{at}.codec_embedding.{i}.weight"] for i in range(groups - 1))
        self.tables = [self._codec, *rest]
        """The embeddings of each of a frame's codes."""
        self._widen = Linear(pool, weights.matrix("talker.text_projection.linear_fc1"), "silu")
        self._narrow = Linear(pool, weights.matrix("talker.text_projection.linear_fc2"))
        # It knows no control tokens, so a text that spells one out stays text.
        files = (str(model_files.require(model, name)) for name in ("vocab.json", "merges.txt"))
        self._tokenizer = Tokenizer(BPE.from_file(*files))
        self._tokenizer.normalizer = normalizers.NFC()
        self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_WORDS), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def prompt(self, persona: Persona, text: Sequence[int]) -> Prompt:
        config, talker = self._config, self._config["talker_config"]
        pad, begin, end = (config[f"tts_{name}_token_id"] for name in ("pad", "bos", "eos"))

        def codec(name: str) -> Array:
            return np.asarray(self._codec[talker[f"codec_{name}_id"]])

        header = [config["im_start_token_id"], *self.encode("assistant\n")]
        if persona.instruction:
            turn = [
                header[0],
                *self.encode(f"user\n{persona.instruction}"),
                config["im_end_token_id"],
            ]
            header = [*turn, *self.encode("\n"), *header]
        tags = [codec("nothink"), codec("think_bos"), codec("think_eos")]
        if persona.language is not None:
            tags = [codec("think"), tags[1], self._codec[persona.language], tags[2]]
        if persona.speaker is not None:
            tags.append(persona.speaker)

        positions = [(token, np.zeros_like(tags[0])) for token in header]
        positions += [*((pad, tag) for tag in tags), (begin, codec("pad"))]
        keys = [(token, vector.tobytes()) for token, vector in positions]
        if config["tts_model_type"] == "base":  # these take their text a token a frame
            transcript, frames = self.encode(persona.transcript), [codec("bos")]
            if persona.codes is not None:
                frames += map(self.embed, persona.codes.tolist())
            keys += [(t, frame.tobytes()) for t, frame in zip(transcript, frames, strict=False)]
            tokens = [*transcript, *text, end]
            positions += zip(chain(tokens, repeat(pad)), frames, strict=False)
            later = [*tokens[len(frames) :], pad]
        else:
            positions += [*((token, codec("pad")) for token in (*text, end)), (pad, codec("bos"))]
            later = [pad]
        texts = self._project([*(token for token, _ in positions), *later])
        codecs = np.array([widened(vector) for _, vector in positions])
        return Prompt(texts[: len(positions)] + codecs, keys, texts[len(positions) :])

    def embed(self, codes: Sequence[int]) -> Array:
        """A frame's vector is the sum of its codes' vectors."""
        rows = np.array([table[code] for table, code in zip(self.tables, codes, strict=True)])
        return np.asarray(widened(rows).sum(axis=0))

    def _project(self, tokens: Sequence[int]) -> Array:
        distinct, places = np.unique(tokens, return_inverse=True)
        return np.asarray(self._narrow(self._widen(widened(self._text[distinct])))[places])
