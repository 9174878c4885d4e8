"""How each family of models is shown its tools, and how it spells a call of one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar, TypeAlias

import regex

from corestage_chat.constraint import Constraint, Grammars
from corestage_chat.schemas import json_rule
from corestage_shared.chat.options import Tool, ToolUse
from corestage_stages import InvalidRequest

Turn: TypeAlias = dict[str, Any]
"""A message as chat templates take it."""

_SPACE = r"\s{0,8}"
# Models that have no marker for a call also put one in a list, in a code block, or on many lines.
_BARE_CALL = _SPACE.join(
    ["", r"(?:```\w{0,9})?", r"\[?", r"\{", r'(?:"type": ?"function",)?', '"name":', '"']
)
_PLAIN_INSTRUCTIONS = """You can call these functions:
{tools}

To call one, write only a line of JSON, and wait for the result:
{{"name": "the function's name", "arguments": {{...}}}}
When no function is needed, answer in plain words."""
_PLAIN_RESULT = "You have called {what}. The result is: {result}"


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class CallFormat:
    """Calls are `opening`, then `head` NAME `middle` ARGUMENTS `tail` for each, then `closing`."""

    marker: str = ""
    """What tells calls from text. Without one, it takes a `head` with a tool's name."""
    opening: str = ""
    head: str = '{"name": "'
    middle: str = '", "arguments": '
    tail: str = "}"
    separator: str = ", "
    closing: str = ""
    template_takes_tools: ClassVar[bool] = True
    """In its variable `tools`."""

    def instructions(self, tools: Sequence[Turn]) -> str:
        """What the system prompt must say of the tools, where the template does not."""
        return ""

    def arrange(self, turns: list[Turn], tools: Sequence[Turn]) -> list[Turn]:
        """The turns, with calls and results in a form that the template can show."""
        return turns

    def constraint(self, use: ToolUse, grammars: Grammars) -> Constraint:
        try:
            return grammars.constraint(self._grammar(use, grammars.literal), "tools")
        except InvalidRequest:
            for tool in use.callable:  # to name the one at fault
                rule = json_rule(_arguments(tool))
                grammars.constraint(f"start: {rule}", f"the schema of tool {tool.name!r}")
            raise

    def _grammar(self, use: ToolUse, literal: Callable[[str], str]) -> str:
        more = f"({literal(self.separator)} call)*" if use.parallel else ""
        choices = " | ".join(f"call{i}" for i in range(len(use.callable)))
        rules = [
            f"start: {literal(self.marker)} {literal(self.opening)} call {more} "
            + literal(self.closing),
            f"call: {literal(self.head)} ({choices}) {literal(self.tail)}",
        ]
        for i, tool in enumerate(use.callable):
            rules.append(f"call{i}: {literal(tool.name + self.middle)} arguments{i}")
            rules.append(f"arguments{i}: {json_rule(_arguments(tool))}")
        return "\n".join(rules)

    def trigger(self, tools: Sequence[Tool]) -> regex.Pattern[str]:
        """Finds where free text turns into calls."""
        if self.marker:
            return regex.compile(_SPACE + regex.escape(self.marker))
        return regex.compile(f'{_BARE_CALL}({_any_name(tools)}")')

    def respelled(self, trigger: regex.Match[str]) -> str:
        """What the trigger found, as the grammar has it."""
        return self.marker or self.head + trigger[1]

    def name_pattern(self, tools: Sequence[Tool]) -> regex.Pattern[str]:
        """Finds a call's name, and ends where its arguments begin."""
        return regex.compile(f"({_any_name(tools)}){regex.escape(self.middle)}")


def _any_name(tools: Sequence[Tool]) -> str:
    return f"(?:{'|'.join(regex.escape(tool.name) for tool in tools)})"


def _arguments(tool: Tool) -> dict[str, Any]:
    if tool.parameters.get("properties") == {}:
        return {"type": "object", "additionalProperties": False} | tool.parameters
    return {"type": "object"} | tool.parameters


class _Llama(CallFormat):
    def arrange(self, turns: list[Turn], tools: Sequence[Turn]) -> list[Turn]:
        """Its template takes one call in a turn, so each gets its own, before its result."""
        arranged: list[Turn] = []
        unshown: dict[str, Turn] = {}
        for turn in turns:
            if turn["role"] != "tool":
                arranged += [unshown.pop(call) for call in list(unshown)]
            elif turn["tool_call_id"] in unshown:
                arranged.append(unshown.pop(turn["tool_call_id"]))
            if "tool_calls" in turn:
                unshown = {call["id"]: turn | {"tool_calls": [call]} for call in turn["tool_calls"]}
            else:
                arranged.append(turn)
        return [*arranged, *unshown.values()]


class _Phi(CallFormat):
    template_takes_tools = False

    def arrange(self, turns: list[Turn], tools: Sequence[Turn]) -> list[Turn]:
        """Its template reads tools from the system message, and knows nothing of calls."""
        turns = [
            turn | {"role": "tool_response"} if turn["role"] == "tool" else self._inlined(turn)
            for turn in turns
        ]
        if not tools:
            return turns
        if turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": "You are an assistant with some tools."})
        return [turns[0] | {"tools": _text([tool["function"] for tool in tools])}, *turns[1:]]

    def _inlined(self, turn: Turn) -> Turn:
        """With its calls written into its content, as the model would have made them."""
        if "tool_calls" not in turn:
            return turn
        calls = self.separator.join(
            self.head + function["name"] + self.middle + _text(function["arguments"]) + self.tail
            for function in (call["function"] for call in turn["tool_calls"])
        )
        parts = (turn["content"], self.marker + self.opening + calls + self.closing)
        return {"role": turn["role"], "content": "\n".join(filter(None, parts))}


class _Plain(CallFormat):
    template_takes_tools = False

    def instructions(self, tools: Sequence[Turn]) -> str:
        listed = "\n".join(_text(tool["function"]) for tool in tools)
        return _PLAIN_INSTRUCTIONS.format(tools=listed) if tools else ""

    def arrange(self, turns: list[Turn], tools: Sequence[Turn]) -> list[Turn]:
        """The user tells of each call with its result. Small models repeat one shown as theirs."""
        if not any("tool_calls" in turn or turn["role"] == "tool" for turn in turns):
            return turns
        calls = {c["id"]: c["function"] for turn in turns for c in turn.get("tool_calls", ())}

        def said(turn: Turn) -> str:
            if turn["role"] == "user":
                return str(turn["content"])
            call = calls.get(turn["tool_call_id"])
            what = f"{call['name']} with {_text(call['arguments'])}" if call else "a function"
            return _PLAIN_RESULT.format(what=what, result=turn["content"])

        arranged: list[Turn] = []
        spoken = (turn for turn in turns if turn["content"] or "tool_calls" not in turn)
        for from_user, run in groupby(spoken, lambda turn: turn["role"] in ("tool", "user")):
            together = list(run)
            if from_user:  # in one turn, as many templates insist on taking turns
                arranged.append({"role": "user", "content": "\n\n".join(map(said, together))})
            else:
                arranged += ({"role": t["role"], "content": t["content"]} for t in together)
        return arranged


_MISTRAL = CallFormat(marker="[TOOL_CALLS]", opening="[", closing="]")
NATIVE = (
    CallFormat(  # Qwen and Hermes
        marker="<tool_call>",
        head='\n{"name": "',
        tail="}\n</tool_call>",
        separator="\n<tool_call>",
    ),
    _MISTRAL,
    replace(_MISTRAL, opening=" ["),  # with a SentencePiece tokenizer
    CallFormat(marker="[TOOL_CALLS]", head="", middle="[ARGS]", tail="", separator="[TOOL_CALLS]"),
    _Llama(middle='", "parameters": ', separator="; "),
    _Phi(marker="<|tool_call|>", opening="[", closing="]<|/tool_call|>"),
)
PLAIN = _Plain(separator="\n")
"""For a model whose template has none of the others."""
