"""The `ar` stage: messages in, the reply out as it is made."""

import numpy as np

from corestage_chat.prompt import Prompter
from corestage_chat.reply import Reply
from corestage_runtime import model_files
from corestage_runtime.chat_input import MAX_TOKENS, parse_stops, read_messages
from corestage_runtime.decoding.cache_budget import CacheBudget
from corestage_runtime.decoding.decoder import Decoder
from corestage_runtime.decoding.lockstep import LockstepStage, Script
from corestage_runtime.decoding.sampling import Sampler
from corestage_runtime.decoding.scheduler import admit, prefill
from corestage_runtime.ops.native import Pool
from corestage_runtime.weights.matrices import Weights
from corestage_runtime.weights.tensors import widened
from corestage_stages import (
    Context,
    Description,
    Finish,
    InvalidRequest,
    Request,
    StageSpec,
    State,
    Text,
    run_stage,
)


class ChatStage(LockstepStage):
    def __init__(self, spec: StageSpec) -> None:
        config = model_files.read_json(model_files.require(spec.model, "config.json"))
        generation = model_files.find(spec.model, "generation_config.json")
        self._defaults = model_files.read_json(generation) if generation else {}
        self._prompter = Prompter(spec.model)
        head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
        files = model_files.weight_files(spec.model)
        weights = Weights.load("chat", files, spec.precision, rf"(_proj|{head})\.weight$")
        self.decoder = Decoder(Pool(spec), weights, "model", config)
        self.head, self.embedding = (
            weights.matrix(head),
            weights.tensors["model.embed_tokens.weight"],
        )
        self.budget = CacheBudget(self.decoder, spec)
        self._context: int = config["max_position_embeddings"]
        named_end = self._prompter.tokenizer.token_to_id(
            self._prompter.named_tokens.get("eos_token", "")
        )
        ends = [named_end, config.get("eos_token_id"), self._defaults.get("eos_token_id")]
        self._ends = set(np.hstack([end for end in ends if end is not None] or [[]]).tolist())

    def describe(self) -> Description:
        return Description(context_tokens=min(self._context, self.budget.positions))

    def warm_up(self) -> None:
        list(run_stage(self, [Text("Hello.")], Request(options={"max_tokens": "2"})))

    def tokenize(self, text: str, request: Request) -> list[int]:
        return self._prompter.encode(text)

    def run(self, request: Request, context: Context) -> Script[None]:
        sampler, rng = Sampler.of(request, self._defaults), np.random.default_rng(request.seed)
        reply = Reply(self._prompter.tokenizer, parse_stops(request.options.get("stop", "")))
        max_tokens = request.integer("max_tokens", MAX_TOKENS, 1, 1_000_000)
        messages = yield from read_messages(request, context.inputs, self._context)
        tokens = self._prompter.prompt(messages, request.flag("thinking", default=False))
        if (asked := len(tokens)) >= self._context:
            raise InvalidRequest(
                f"the prompt has {asked} tokens; the model's context is {self._context}"
            )
        limit = min(asked + max_tokens, self._context)
        if "max_tokens" not in request.options:
            limit = min(limit, max(asked + 1, self.budget.positions))

        cache = yield from admit(self.budget, limit, tokens[:-1])
        try:
            seen, ended = set(tokens), False
            while not ended and len(tokens) < limit:
                rows = widened(self.embedding[tokens[cache.length :]])
                _, logits = yield from prefill(self.decoder, self.head, cache, rows)
                tokens.append(token := sampler.choose(logits, rng, seen))
                seen.add(token)
                if token not in self._ends and (text := reply.add(token)):
                    yield Text(text)
                ended = token in self._ends or reply.stopped
                yield State.RUNNING
        finally:
            self.budget.release(cache, tokens)
        if reply.held:
            yield Text(reply.held)
        yield Finish("stop" if ended else "length", asked, len(tokens) - asked)
