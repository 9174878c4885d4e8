"""The `ar` stage. vLLM ends a reply when its connection closes."""

import json
import math
from contextlib import closing
from typing import Any

from corestage_runtime.chat_input import MAX_TOKENS, parse_stops, read_messages
from corestage_runtime.decoding.lockstep import Script
from corestage_stages import (
    Context,
    Description,
    Finish,
    Request,
    State,
    Text,
    Unavailable,
    run_stage,
)
from corestage_vllm.server import VllmStage, signed

_TOKENIZES_WITHIN = 30  # seconds
_SAMPLING = {"temperature": (0, 2), "top_p": (0, 1), "repetition_penalty": (0.01, 10)}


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
        asked = self._choices(request)
        messages = yield from read_messages(request, context.inputs, self.context_tokens)
        asked["messages"] = list(map(vars, messages))
        reason, usage = None, None
        # It refuses a limit that does not fit beside the prompt, so our default is not sent.
        own_limit = math.inf if "max_tokens" in asked else MAX_TOKENS
        with closing(self.client.lines("/v1/chat/completions", json=asked)) as lines:
            for line in lines:
                if line is None:
                    yield State.RUNNING
                elif line.startswith("data: {"):
                    if error := (event := json.loads(line.removeprefix("data:"))).get("error"):
                        raise self.client.error(error.get("code"), error)
                    usage = event.get("usage") or usage
                    for choice in event["choices"]:
                        reason = choice.get("finish_reason") or reason
                        if text := choice["delta"].get("content"):
                            yield Text(text)
                    if usage and usage["completion_tokens"] >= own_limit:
                        reason = reason or "length"
                        break
        if reason not in ("stop", "length") or not usage:
            raise Unavailable(f"vLLM broke off its reply ({reason})")
        yield Finish(reason, usage["prompt_tokens"], usage["completion_tokens"])

    def _choices(self, request: Request) -> dict[str, Any]:
        given = request.options
        choices = {k: request.number(k, 0, *_SAMPLING[k]) for k in _SAMPLING.keys() & given.keys()}
        if "top_k" in given:
            choices["top_k"] = request.integer("top_k", 0, 0, 10**6)
        if "max_tokens" in given:
            choices["max_tokens"] = request.integer("max_tokens", MAX_TOKENS, 1, 10**6)
        return choices | {
            "model": self.model,
            "seed": signed(request.seed),
            "stop": parse_stops(given.get("stop", "")),
            "chat_template_kwargs": {"enable_thinking": request.flag("thinking", default=False)},
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }
