"""A loaded chat model: its decoder and head, and what it knows of text."""

from functools import cached_property

import numpy as np

from corestage_chat import folder
from corestage_chat.checkpoint import Checkpoint, head_of
from corestage_chat.constraint import Grammars
from corestage_chat.models import architecture_of
from corestage_chat.prompt import Prompter
from corestage_runtime import Array, Blocks, Decoder, Linear, Pool, model_files
from corestage_stages import InvalidRequest, StageSpec


class Model:
    def __init__(self, spec: StageSpec) -> None:
        try:
            self._checkpoint = checkpoint = _load(spec)
            architecture = architecture_of(checkpoint.config)
            config = architecture.complete(checkpoint.config)
            net = Blocks(checkpoint.weights, "model", config, exact=spec.precision == "float32")
            self.decoder = Decoder(pool := Pool(spec), architecture.layers(net))
            head = checkpoint.weights.matrix(head_of(config), (config["vocab_size"], net.width))
            self.context = net.context
        except KeyError as error:
            raise InvalidRequest(f"the config of {spec.model} has no {error}") from error
        self.head = Linear(pool, head)
        self._embedding_scale = np.float32(architecture.embedding_scale(config))
        self.generation = checkpoint.generation
        self.prompter = Prompter(vocabulary := checkpoint.vocabulary)
        named_end = vocabulary.tokenizer.token_to_id(vocabulary.named_tokens.get("eos_token", ""))
        ends = [named_end, config.get("eos_token_id"), self.generation.get("eos_token_id")]
        self.ends = set(np.hstack([end for end in ends if end is not None] or [[]]).tolist())

    @cached_property
    def grammars(self) -> Grammars:
        """Made on first use, as it indexes the whole vocabulary."""
        return Grammars(self.prompter.tokenizer, self.head.matrix.outputs, self.ends)

    def embed(self, tokens: list[int]) -> Array:
        return self._checkpoint.embed(tokens) * self._embedding_scale


def _load(spec: StageSpec) -> Checkpoint:
    if path := model_files.gguf_file(spec.model):
        from corestage_chat.gguf import loading  # slow to import

        return loading.load(path, spec.precision)
    return folder.load(spec.model, spec.precision)
