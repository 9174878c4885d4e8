"""Messages to tokens, through the model's own chat template."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import normalizers

from corestage_chat.call_formats import NATIVE, PLAIN, CallFormat, Turn
from corestage_chat.checkpoint import Vocabulary
from corestage_shared.chat.options import Schema, Tool, parse_json
from corestage_stages import InvalidRequest, Message, ToolCall, not_found

_ROLES = ("system", "user", "assistant", "tool")
_RESERVED = ("messages", "tools", "add_generation_prompt")
_PROBE, _QUESTION = "a probe of the template", Message("user", "Hello.")
# With these, transformers marks what a model is trained on. A `with` block has no effect either.
_TRAINING_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation\b")
# A noncharacter. Put inside a control token's name, it keeps the tokenizer from matching the
# token, and is then dropped. So a message that spells one out stays text.
_BREAK = "\ufdd0"


class Prompter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        source = _TRAINING_TAG.sub(r"\1\2with", vocabulary.template)
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **how: json.dumps(
            value, **{"ensure_ascii": False} | how
        )
        helpers = {
            "raise_exception": _refuse,
            "strftime_now": lambda form: f"{datetime.now():{form}}",
        }
        try:
            known = {**vocabulary.named_tokens, **helpers}
            self._template = jinja.from_string(source, known)
        except TemplateError as error:
            raise InvalidRequest(f"the model's chat template is damaged: {error}") from error

        self.tokenizer = vocabulary.tokenizer
        self.tokenizer.no_truncation()
        own = [self.tokenizer.normalizer] if self.tokenizer.normalizer else []
        self.tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(_BREAK, ""), *own])
        controls = [
            t.content for t in self.tokenizer.get_added_tokens_decoder().values() if t.special
        ]
        self._controls = re.compile("|".join(map(re.escape, controls)) or "(?!)")

        self._start = vocabulary.named_tokens.get("bos_token", "") if "bos_token" in source else ""
        self.think_tags = (
            ("[THINK]", "[/THINK]") if "[THINK]" in source else ("<think>", "</think>")
        )
        self.can_think = self.think_tags[1] in source
        self.call_format = next(filter(self._speaks, NATIVE), PLAIN)
        self._shows_system = _PROBE in self._probe(PLAIN, [Message("system", _PROBE), _QUESTION])

    def encode(self, text: str) -> list[int]:
        return self.ids(self._plain(text))

    def ids(self, prompt: str) -> list[int]:
        """Of a text in which the names of control tokens stand for those tokens."""
        return list(self.tokenizer.encode(prompt, add_special_tokens=False).ids)

    def raw(self, text: str) -> str:
        """The prompt that has the model continue a text."""
        return self._start + text.removeprefix(self._start)

    def prompt(
        self,
        messages: Sequence[Message],
        variables: Mapping[str, Any],
        tools: Sequence[Tool] = (),
        schema: Schema | None = None,
    ) -> str:
        """`variables` are the template's, and `schema` is that of the reply."""
        for message in messages:
            if message.role not in _ROLES:
                raise not_found("role", message.role, _ROLES)
        if taken := variables.keys() & {*_RESERVED, *self._template.globals}:
            raise InvalidRequest(f"chat_template_kwargs cannot set {min(taken)}")
        instructions = [self.call_format.instructions([tool.as_json() for tool in tools])]
        if schema is not None:
            instructions.append(schema_instructions(schema))
        if added := "\n\n".join(filter(None, instructions)):
            messages = self._instructed(messages, added)
        return self._render(self.call_format, messages, tools, variables)

    def _instructed(self, messages: Sequence[Message], instructions: str) -> list[Message]:
        first, *rest = messages
        if first.role != "system" and self._shows_system:
            return [Message("system", instructions), *messages]
        return [replace(first, content=f"{first.content}\n\n{instructions}"), *rest]

    def _render(
        self,
        call_format: CallFormat,
        messages: Sequence[Message],
        tools: Sequence[Tool],
        variables: Mapping[str, Any],
    ) -> str:
        given = [_turns(messages), [tool.as_json() for tool in tools], variables]
        turns, shown, known = json.loads(self._plain(json.dumps(given, ensure_ascii=False)))
        if shown and call_format.template_takes_tools:
            known["tools"] = shown
        try:
            return self._template.render(
                known, messages=call_format.arrange(turns, shown), add_generation_prompt=True
            )
        except (TemplateError, TypeError, ValueError) as error:
            _refuse(str(error))

    def _speaks(self, form: CallFormat) -> bool:
        """Whether the template shows a tool, and spells a call of it in this format."""
        call = Message("assistant", "", (ToolCall("1", "f", "{}"),))
        chat = [_QUESTION, call, Message("tool", "Done.", tool_call_id="1")]
        shown = self._probe(form, chat, [Tool.of({"name": "f", "description": _PROBE})])
        parts = (_PROBE, f"{form.marker}{form.opening}{form.head}f", form.middle + "{}")
        return all(part in shown for part in parts)

    def _probe(self, form: CallFormat, chat: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        try:
            return self._render(form, chat, tools, {})
        except InvalidRequest:
            return ""

    def _plain(self, text: str) -> str:
        return self._controls.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)


def schema_instructions(schema: Schema) -> str:
    """The grammar shapes the reply, but only this tells the model what its fields mean."""
    return f"Answer in JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"


def _turns(messages: Sequence[Message]) -> list[Turn]:
    ids: dict[str, str] = {}

    def short(call_id: str) -> str:
        """Mistral's templates insist on nine letters and digits."""
        return ids.setdefault(call_id, f"call{len(ids):05}")

    turns = []
    for message in messages:
        turns.append(turn := Turn(role=message.role, content=message.content))
        if message.role == "tool":
            turn["tool_call_id"] = short(message.tool_call_id)
        elif message.tool_calls:
            turn["tool_calls"] = [
                {"id": short(call.id), "type": "function", "function": _function(call)}
                for call in message.tool_calls
            ]
    return turns


def _function(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = parse_json(call.arguments or "{}", "arguments")
    except InvalidRequest:  # a call that was cut short must not make the whole chat unusable
        arguments = call.arguments
    return {"name": call.name, "arguments": arguments}


def _refuse(reason: str) -> NoReturn:
    raise InvalidRequest(f"the model's chat template refuses these messages: {reason}")
