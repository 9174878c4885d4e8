"""The `ar` stage: messages in, the reply out as it is made."""

from collections.abc import Sequence
from dataclasses import replace

from corestage_chat.choosing import Chooser
from corestage_chat.model import Model
from corestage_chat.reply import Reply
from corestage_runtime import LockstepStage, Scheduler, Script
from corestage_shared.chat.messages import MAX_TOKENS, parse_stops, read_messages
from corestage_shared.chat.options import ToolUse, json_option, reply_schema
from corestage_stages import (
    Context,
    Description,
    Finish,
    InvalidRequest,
    Item,
    Message,
    Request,
    StageSpec,
    State,
    Text,
    ToolCall,
    run_stage,
)


class ChatStage(LockstepStage):
    max_batch = Scheduler.max_batch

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
        max_tokens = request.integer("max_tokens", MAX_TOKENS, 1, 1_000_000)
        messages = yield from read_messages(request, context.inputs, self.model.context)
        prompt, reply = self._begin(request, messages)
        asked = len(tokens := self._checked(self.model.prompter.ids(prompt)))
        chooser = Chooser(self.model, request, tokens, min(max_tokens, self._longest - asked))

        with self.scheduler.open(tokens, tokens, context.priority) as sequence:
            ended = False
            while chooser.room and not ended:
                chosen = forced = chooser.forced(reply.constraints)
                if not forced:
                    _, logits = yield from self.scheduler.predict(sequence)
                    chosen = yield from chooser.sample(logits, reply.constraints, reply.is_bound)
                tokens += chosen
                for token in chosen:
                    items = [] if token in self.model.ends else reply.add(token)
                    yield from map(_unfinished, items) if chooser.cut_short else items
                ended = chosen[-1] in self.model.ends or reply.ended or chooser.gave_ending
                if not forced:
                    yield State.RUNNING
        yield from reply.rest()
        made = len(tokens) - asked
        if ended and not chooser.cut_short:
            yield Finish("tool_calls" if reply.called else "stop", asked, made)
        else:
            yield Finish("length", asked, made)

    def _begin(self, request: Request, messages: Sequence[Message]) -> tuple[str, Reply]:
        """The prompt, and the reply to it."""
        prompter, use, schema = self.model.prompter, ToolUse.of(request), reply_schema(request)
        reply = Reply(self.model, parse_stops(request.options.get("stop", "")), use, schema)
        if request.flag("raw", default=False):
            if use.offered:
                raise InvalidRequest("tools need the chat template, which raw leaves out")
            reply.follow_text()
            return prompter.raw("".join(message.content for message in messages)), reply
        variables = {"enable_thinking": request.flag("thinking", default=False)}
        variables |= json_option(request, "chat_template_kwargs", dict)
        prompt = prompter.prompt(messages, variables, use.offered, schema)
        tag = prompter.think_tags[0]
        if prompt.rstrip().endswith(tag):
            reply.think()
        elif reply.is_bound and prompter.can_think and variables["enable_thinking"]:
            prompt += tag  # which the grammar would not let the model write
            reply.think()
        return prompt, reply

    def _checked(self, tokens: list[int]) -> list[int]:
        model = self.model
        if not tokens:
            raise InvalidRequest("the prompt is empty: the model has no token for any of it")
        if len(tokens) >= model.context:
            raise InvalidRequest(
                f"the prompt has {len(tokens)} tokens; the model's context is {model.context}"
            )
        if (last := max(tokens)) >= model.head.matrix.outputs:
            text = model.prompter.tokenizer.id_to_token(last)
            raise InvalidRequest(f"the model has no embedding for its tokenizer's {text!r}")
        return tokens


def _unfinished(item: Item) -> Item:
    """A call whose arguments we closed fits its schema, but is not what the model meant."""
    return replace(item, more=True) if isinstance(item, ToolCall) else item
