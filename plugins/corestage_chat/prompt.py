"""Messages to tokens, through the model's own chat template."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import normalizers

from corestage_chat.checkpoint import Vocabulary
from corestage_stages import InvalidRequest, Message, not_found

_ROLES = ("system", "user", "assistant", "tool")
# A noncharacter. Put inside a control token's name, it keeps the tokenizer from matching the
# token, and is then dropped. So a message that spells one out stays text.
_BREAK = "\ufdd0"


class Prompter:
    def __init__(self, vocabulary: Vocabulary) -> None:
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
            self._template = jinja.from_string(vocabulary.template, known)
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

    def encode(self, text: str) -> list[int]:
        return self._ids(self._plain(text))

    def prompt(self, messages: Sequence[Message], thinking: bool) -> list[int]:
        for message in messages:
            if message.role not in _ROLES:
                raise not_found("role", message.role, _ROLES)
        turns = [{"role": m.role, "content": self._plain(m.content)} for m in messages]
        return self._ids(
            self._template.render(
                messages=turns, add_generation_prompt=True, enable_thinking=thinking
            )
        )

    def _plain(self, text: str) -> str:
        return self._controls.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def _refuse(reason: str) -> NoReturn:
    raise InvalidRequest(f"the model's chat template refuses these messages: {reason}")
