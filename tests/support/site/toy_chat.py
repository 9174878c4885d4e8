"""A chat model that needs no weights. It notes each prompt, and replies as it is told to."""

import json

from corestage_stages import (
    Description,
    Finish,
    GeneratorStage,
    InvalidRequest,
    Message,
    StageType,
    Text,
    hookimpl,
)

CONTEXT = 200  # tokens, each of which is a word


class Chatter(GeneratorStage):
    def __init__(self, spec):
        self.model = spec.model

    def describe(self):
        return Description(context_tokens=CONTEXT)

    async def run(self, request, context):
        said = [
            (item.role, item.content) if isinstance(item, Message) else ("user", item.text)
            async for item in context.inputs
        ]
        if prompts := request.options.get("prompts"):
            with open(prompts, "a") as file:
                print(json.dumps(said), file=file)
        if (tokens := sum(1 + len(text.split()) for _, text in said)) > CONTEXT:
            raise InvalidRequest("the prompt is too long")
        for word in (words := request.options.get("reply", self.model).split()):
            yield Text(f"{word} ")
        yield Finish("stop", tokens, len(words))


@hookimpl
def corestage_stages():
    options = {"reply": "the model's name by default", "prompts": "a file that lists them"}
    return [
        StageType(kind="ar", takes=(Message, Text), gives=(Text,), load=Chatter, options=options)
    ]
