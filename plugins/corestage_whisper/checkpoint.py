"""A Whisper checkpoint in the transformers layout."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from corestage_runtime import GROUP, Pool, SpanWeights, Weights, model_files
from corestage_stages import InvalidRequest, StageSpec

HEAD = 64  # features, in every published Whisper
_MANY_ROWS = r"(\.encoder\..*(_proj|fc\d)|encoder_attn\.[kv]_proj)\.weight$"
_FEW_ROWS = rf"^(?!.*{_MANY_ROWS}).*(_proj|fc\d|embed_tokens|proj_out)\.weight$"
_GUESSED_LAYERS = 4  # at most, when the checkpoint does not say which heads follow the audio


@dataclass(frozen=True)
class Shape:
    depth: int
    heads: int
    hidden: int

    @property
    def width(self) -> int:
        return self.heads * HEAD


def generation_settings(model: str) -> dict[str, Any]:
    """Older checkpoints keep them in `config.json`."""
    own = model_files.find(model, "generation_config.json")
    config = model_files.read_json(model_files.require(model, "config.json"))
    return config | (model_files.read_json(own) if own else {})


class Checkpoint:
    def __init__(self, spec: StageSpec, pool: Pool) -> None:
        self.config = model_files.read_json(model_files.require(spec.model, "config.json"))
        self.generation = generation_settings(spec.model)
        self.files = model_files.weight_files(spec.model)
        self.encoder, self.decoder = self._shape("encoder"), self._shape("decoder")
        self.exact = spec.precision != "int8"
        self.in_spans = not self.exact and pool.kernels != "amx"  # GEMMs use no tiles
        self.for_audio = (
            SpanWeights.load_spans("whisper-audio", self.files, pool, _MANY_ROWS)
            if self.in_spans
            else Weights.load("whisper-audio", self.files, spec.precision, _MANY_ROWS)
        )
        """With the matrices that every position of the audio meets."""
        self.weights = Weights.load("whisper", self.files, spec.precision, _FEW_ROWS)

    @property
    def named_alignment_heads(self) -> list[tuple[int, int]]:
        """The cross-attention heads that follow the audio, as pairs of layer and head, if known."""
        existing = set(product(range(self.decoder.depth), range(self.decoder.heads)))
        named = {(layer, head) for layer, head in self.generation.get("alignment_heads") or ()}
        # Distilled models often carry the list of their deeper teacher.
        return sorted(named) if named <= existing else []

    @property
    def alignment_heads(self) -> list[tuple[int, int]]:
        upper_layers = range(self.decoder.depth // 2, self.decoder.depth)[:_GUESSED_LAYERS]
        return self.named_alignment_heads or list(product(upper_layers, range(self.decoder.heads)))

    def _shape(self, half: str) -> Shape:
        depth, heads, hidden = (
            self.config[f"{half}_{key}"] for key in ("layers", "attention_heads", "ffn_dim")
        )
        if self.config["d_model"] != heads * HEAD or hidden % GROUP or depth < 1:
            raise InvalidRequest(
                f"the {half}'s heads must be {HEAD} wide and its feed-forward layers a multiple "
                f"of {GROUP}, as in every published Whisper"
            )
        return Shape(depth, heads, hidden)
