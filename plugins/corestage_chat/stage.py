"""The `ar` stage: messages in, the reply out as it is made."""

import numpy as np

from corestage_chat.model import Model
from corestage_chat.reply import Reply
from corestage_runtime.chat_input import MAX_TOKENS, parse_stops, read_messages
from corestage_runtime.decoding.lockstep import LockstepStage, Script
from corestage_runtime.decoding.sampling import Sampler
from corestage_runtime.decoding.scheduler import MAX_BATCH, Scheduler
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
    max_batch = MAX_BATCH

    def __init__(self, spec: StageSpec) -> None:
        self.model = model = Model(spec)
        self.scheduler = Scheduler(spec, model.decoder, model.head, model.embed, model.context)
        self._longest = min(model.context, self.scheduler.positions)

    def describe(self) -> Description:
        return Description(context_tokens=self._longest)

    def warm_up(self) -> None:
        list(run_stage(self, [Text("Hello.")], Request(options={"max_tokens": "2"})))

    def tokenize(self, text: str, request: Request) -> list[int]:
        return self.model.prompter.encode(text)

    def run(self, request: Request, context: Context) -> Script[None]:
        model = self.model
        sampler, rng = Sampler.of(request, model.generation), np.random.default_rng(request.seed)
        reply = Reply(model.prompter.tokenizer, parse_stops(request.options.get("stop", "")))
        max_tokens = request.integer("max_tokens", MAX_TOKENS, 1, 1_000_000)
        messages = yield from read_messages(request, context.inputs, model.context)
        tokens = model.prompter.prompt(messages, request.flag("thinking", default=False))
        if (asked := len(tokens)) >= model.context:
            raise InvalidRequest(
                f"the prompt has {asked} tokens; the model's context is {model.context}"
            )
        if (last := max(tokens)) >= model.head.matrix.outputs:
            text = model.prompter.tokenizer.id_to_token(last)
            raise InvalidRequest(f"the model has no embedding for its tokenizer's {text!r}")

        with self.scheduler.open(tokens, tokens, context.priority) as sequence:
            seen, ended = set(tokens), False
            while not ended and len(tokens) < min(asked + max_tokens, self._longest):
                _, logits = yield from self.scheduler.predict(sequence)
                tokens.append(token := sampler.choose(logits, rng, seen))
                seen.add(token)
                if token not in model.ends and (text := reply.add(token)):
                    yield Text(text)
                ended = token in model.ends or reply.stopped
                yield State.RUNNING
        if reply.held:
            yield Text(reply.held)
        yield Finish("stop" if ended else "length", asked, len(tokens) - asked)
