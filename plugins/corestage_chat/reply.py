"""Tokens to a reply's thoughts, text and calls as they come, and what each part allows next.

A reply may begin with thoughts. Then it is JSON, calls, or free text that may turn into calls.
Nothing is given out that may be half a character, or the start of a stop string or of a marker.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from tokenizers.decoders import DecodeStream

from corestage_chat.calls import CallReader
from corestage_chat.constraint import Constraint
from corestage_chat.model import Model
from corestage_chat.schemas import json_rule
from corestage_shared.chat.options import Schema, ToolUse
from corestage_stages import Item, Reasoning, Text


def cut_at(text: str, marks: Sequence[str]) -> tuple[str, str, bool]:
    """The text up to the first mark or to what may begin one, the rest, and whether it is one."""
    if found := [at for mark in marks if (at := text.find(mark)) >= 0]:
        return text[: min(found)], text[min(found) :], True
    starts = (i for i in range(len(text)) if any(mark.startswith(text[i:]) for mark in marks))
    cut = next(starts, len(text))
    return text[:cut], text[cut:], False


class Reply:
    def __init__(
        self, model: Model, stops: Sequence[str], use: ToolUse, schema: Schema | None
    ) -> None:
        self._model, self._stops, self._use = model, stops, use
        self._tokenizer, self._format = model.prompter.tokenizer, model.prompter.call_format
        self._open, self._close = model.prompter.think_tags
        self._json = self._calls = None
        if schema is not None and not use.required:
            self._json = model.grammars.constraint(f"start: {json_rule(schema)}", "response_format")
        if use.callable:
            self._calls = self._format.constraint(use, model.grammars)
            self._trigger = self._format.trigger(use.callable)
        self.is_bound = use.required or self._json is not None
        """It must fit a grammar, and so cannot be free text."""
        self.constraints: list[Constraint] = []
        """The next token must fit one of these, if there are any."""
        self.called = self._stopped = self._after_tag = False
        self._stream = DecodeStream(skip_special_tokens=True)
        self._held = ""
        self._read: Callable[[], Iterator[Item]] = self._beginning
        if self.is_bound:
            self._answer()

    def follow_text(self) -> None:
        """It continues a text: its first space counts, and no tag has a meaning."""
        for token in self._model.prompter.encode("a"):
            self._stream.step(self._tokenizer, token)
        self._answer()

    def think(self) -> None:
        """Its thoughts begin here."""
        self._read, self.constraints, self._after_tag = self._thoughts, [], True

    @property
    def ended(self) -> bool:
        return self._stopped or (len(self.constraints) == 1 and self.constraints[0].complete)

    def add(self, token: int) -> list[Item]:
        """What this token makes certain."""
        if len(self.constraints) > 1:
            self.constraints = [c for c in self.constraints if c.accepts([token])]
        for constraint in self.constraints:
            constraint.consume([token])
        self._held += self._markers.get(token) or self._stream.step(self._tokenizer, token) or ""
        return list(self._read())

    def rest(self) -> list[Item]:
        """At its end: what was held back in vain."""
        if self._stopped or self.called or self.constraints == [self._calls]:
            return []
        if self._read == self._thoughts:
            return [Reasoning(self._held)] if self._held.strip() else []
        text, _, stopped = cut_at(self._held, self._stops)
        return [Text(rest)] if (rest := text if stopped else self._held) else []

    @cached_property
    def _markers(self) -> dict[int, str]:
        """Control tokens that we must see, though the others are left out of the text."""
        form = self._format
        names = [self._open, self._close, *([form.marker, form.middle] if self._calls else [])]
        ids = {self._tokenizer.token_to_id(name): name for name in names}
        return {token: name for token, name in ids.items() if token is not None}

    def _beginning(self) -> Iterator[Item]:
        start = self._held.lstrip()
        if start.startswith(self._open):
            self._held = start.removeprefix(self._open)
            self.think()
        elif self._open.startswith(start):
            return
        else:
            self._answer()
        yield from self._read()

    def _thoughts(self) -> Iterator[Item]:
        self._skip_space_after_tag()
        thought, self._held, closed = cut_at(self._held, ["\n" + self._close, self._close])
        if thought:
            yield Reasoning(thought)
        if closed:
            # A grammar starts afresh with the next token.
            self._held = "" if self.is_bound else self._held.partition(self._close)[2]
            self._after_tag = True
            self._answer()
            yield from self._read()

    def _skip_space_after_tag(self) -> None:
        if self._after_tag:
            self._held = self._held.lstrip()
            self._after_tag = not self._held

    def _answer(self) -> None:
        self._read = self._bound if self.is_bound else self._text
        self.constraints = [c for c in (self._json, self._calls) if c and self.is_bound]

    def _text(self) -> Iterator[Item]:
        self._skip_space_after_tag()
        found = self._trigger.search(self._held, partial=True) if self._calls else None
        text, unsure, self._stopped = cut_at(self._held, self._stops)
        if found and found.start() < len(text):
            text, unsure, self._stopped = text[: found.start()], self._held[found.start() :], False
        if self._calls and found and not found.partial and not self._stopped:
            text, after = self._held[: found.start()], self._held[found.end() :]
            unsure = self._begin_calls(self._calls, self._format.respelled(found), after)
        self._held = unsure
        if text:
            yield Text(text)
        if self.constraints:
            yield from self._read()

    def _begin_calls(self, calls: Constraint, trigger: str, after: str) -> str:
        """The token that completed the trigger may go on with text, which is kept if it fits."""
        encode = self._model.grammars.encode
        text = trigger + after if calls.accepts(encode(trigger + after)) else trigger
        calls.consume(encode(text))
        self._read, self.constraints = self._bound, [calls]
        return text

    def _bound(self) -> Iterator[Item]:
        if len(self.constraints) > 1:  # both JSON and a call may begin so
            return
        text, self._held = self._held, ""
        if self.constraints == [self._calls]:
            for piece in self._call_reader.read(text):
                self.called = True
                yield piece
        elif text:
            yield Text(text)

    @cached_property
    def _call_reader(self) -> CallReader:
        return CallReader(self._format, self._use.callable)
