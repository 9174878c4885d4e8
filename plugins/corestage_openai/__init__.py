"""Chat on any server with OpenAI's API. It claims no model: name it in the config."""

from typing import Any

from corestage_shared.declarations import CHAT_OPTIONS
from corestage_stages import Message, Stage, StageSpec, StageType, Text, hookimpl

_OPTIONS = CHAT_OPTIONS | {
    "max_tokens": "the longest reply; the server has a default",
    "reasoning_effort": "how long the model thinks, in the server's own words, such as low",
}
_SETTINGS = {
    "base_url": "as OpenAI's client takes it, such as http://127.0.0.1:8080/v1",
    "api_key_file": "a file that holds the server's key",
    "api_key_variable": "the name of an environment variable that holds it",
    "context_tokens": "the model's context, to which a conversation's history is fitted",
    "max_tokens_field": "max_tokens, or max_completion_tokens for a server that refuses that",
}


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_openai.stage import OpenAIStage

    return OpenAIStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Message, Text),
            gives=(Text,),
            load=_load,
            precisions=("auto",),
            options=_OPTIONS,
            settings=_SETTINGS,
            weight=0,
        )
    ]
