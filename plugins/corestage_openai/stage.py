"""The `ar` stage. The server may charge for its work, so it is neither warmed up nor polled."""

import os
import re
from collections.abc import Mapping

from corestage_runtime import Script
from corestage_shared.chat.messages import read_messages
from corestage_shared.engines.chat_reply import chat_reply
from corestage_shared.engines.chat_request import chat_request
from corestage_shared.engines.client import EngineClient, read_key
from corestage_shared.engines.remote import RemoteStage
from corestage_stages import Context, Description, InvalidRequest, Request, StageSpec, not_found

_BASE_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.IGNORECASE)
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_LARGEST_CONTEXT = 10**7  # tokens


class OpenAIStage(RemoteStage):
    def __init__(self, spec: StageSpec) -> None:
        given = spec.settings
        if not _BASE_URL.fullmatch(url := given.get("base_url", "")):
            raise InvalidRequest(  # it may hold a secret, so it is not quoted
                "settings.base_url must be like http://127.0.0.1:8080/v1, with no password or query"
            )
        self._model, self._limit_field = spec.model, given.get("max_tokens_field", "max_tokens")
        if self._limit_field not in _LIMIT_FIELDS:
            raise not_found("max_tokens_field", self._limit_field, _LIMIT_FIELDS)
        self._context = Request(options=given).integer("context_tokens", 0, 1, _LARGEST_CONTEXT)
        self.client = EngineClient(
            "the chat server",
            url,
            _key(given),
            silence=spec.step_timeout,
            proxied=url.lower().startswith("https:"),
        )

    def describe(self) -> Description:
        return Description(context_tokens=self._context)

    def run(self, request: Request, context: Context) -> Script[None]:
        most = self._context or _LARGEST_CONTEXT
        messages = yield from read_messages(request, context.inputs, most)
        path, body = chat_request(self._model, request, messages)
        if "max_tokens" in body and "messages" in body:
            body[self._limit_field] = body.pop("max_tokens")
        yield from chat_reply(self.client, path, body)


def _key(settings: Mapping[str, str]) -> str:
    """None is taken unasked: `OPENAI_API_KEY` is not for whichever server a config names."""
    file, variable = settings.get("api_key_file"), settings.get("api_key_variable")
    if file and variable:
        raise InvalidRequest("give only one of the settings api_key_file and api_key_variable")
    if not variable:
        return read_key(file) if file else ""
    if not (key := os.environ.get(variable, "").strip()):
        raise InvalidRequest("api_key_variable leads to no key")  # it may be the key itself
    return key
