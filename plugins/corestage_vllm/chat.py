"""The `ar` stage. vLLM ends a reply when its connection closes."""

import math
from dataclasses import replace

from corestage_runtime import Script
from corestage_shared.chat.messages import MAX_TOKENS, read_messages
from corestage_shared.engines.chat_reply import chat_reply
from corestage_shared.engines.chat_request import chat_request
from corestage_stages import Context, Description, Request, Text, run_stage
from corestage_vllm.server import VllmStage

_TOKENIZES_WITHIN = 30  # seconds


class ChatStage(VllmStage):
    def describe(self) -> Description:
        return Description(context_tokens=self.context_tokens)

    def warm_up(self) -> None:
        list(run_stage(self, [Text("Hello.")], Request(options={"max_tokens": "2"})))

    def tokenize(self, text: str, request: Request) -> list[int]:
        asked = {"model": self.model, "prompt": text, "add_special_tokens": False}
        reply = self.client.send("POST", "/tokenize", json=asked, timeout=_TOKENIZES_WITHIN)
        return list(reply.result().json()["tokens"])

    def run(self, request: Request, context: Context) -> Script[None]:
        messages = yield from read_messages(request, context.inputs, self.context_tokens)
        request = replace(request, options={"thinking": "false", **request.options})
        path, body = chat_request(self.model, request, messages)
        body["stream_options"]["continuous_usage_stats"] = True
        # It refuses a limit that does not fit beside the prompt, so our default is not sent.
        own_limit = math.inf if "max_tokens" in body else MAX_TOKENS
        body.setdefault("max_tokens", None)  # or /v1/completions would stop at 16
        yield from chat_reply(self.client, f"/v1{path}", body, own_limit)
