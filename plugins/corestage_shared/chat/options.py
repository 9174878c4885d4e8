"""The options of a chat stage that hold JSON: tools, and the shape of the reply."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self, TypeAlias, TypeVar

from corestage_stages import InvalidRequest, Request, not_found

Schema: TypeAlias = dict[str, Any]
T = TypeVar("T")

_DEEPEST = 100
_MOST_TOOLS = 128
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")


def parse_json(text: str, what: str) -> Any:
    """Only JSON that can be written out again: no NaN, and no half of a surrogate pair."""
    try:
        level = [value := json.loads(text)]
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from None
    for _ in range(_DEEPEST):
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        if not (level := list(chain.from_iterable(nested))):
            return value
    raise InvalidRequest(f"{what} is nested more than {_DEEPEST} deep")


def json_option(request: Request, option: str, kind: type[T]) -> T:
    """A `list` or a `dict`, which is empty when the option is not set."""
    value = parse_json(text, option) if (text := request.options.get(option)) else kind()
    if not isinstance(value, kind):
        raise InvalidRequest(f"{option} must be a JSON {'list' if kind is list else 'object'}")
    return value


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Schema

    @classmethod
    def of(cls, given: object) -> Self:
        """From either of OpenAI's forms: with its fields under `function`, or beside `type`."""
        if not isinstance(given, dict) or given.get("type", "function") != "function":
            raise InvalidRequest('each of tools must be an object of the type "function"')
        function = given.get("function", given)
        name = function.get("name") if isinstance(function, dict) else None
        if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
            raise InvalidRequest(
                "each of tools needs a name of up to 128 letters, digits and marks of _.:/-"
            )
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
            raise InvalidRequest(f"the parameters of tool {name!r} must be an object's schema")
        return cls(name, str(function.get("description") or ""), parameters)

    def as_json(self) -> dict[str, Any]:
        return {"type": "function", "function": vars(self)}


@dataclass(frozen=True)
class ToolUse:
    offered: tuple[Tool, ...] = ()
    """What the model is shown."""
    callable: tuple[Tool, ...] = ()
    required: bool = False
    parallel: bool = True

    @classmethod
    def of(cls, request: Request) -> Self:
        listed = json_option(request, "tools", list)
        if len(listed) > _MOST_TOOLS:
            raise InvalidRequest(f"tools may list {_MOST_TOOLS} functions, not {len(listed)}")
        tools = tuple(map(Tool.of, listed))
        by_name = {tool.name: tool for tool in tools}
        if twins := [tool.name for tool in tools if by_name[tool.name] is not tool]:
            raise InvalidRequest(f"two of tools have the name {twins[0]!r}")
        parallel = request.flag("parallel_tool_calls", default=True)
        match choice := request.options.get("tool_choice", "auto"):
            case "none":
                return cls()
            case "required" if not tools:
                raise InvalidRequest("tool_choice is required, but there are no tools")
            case "auto" | "required":
                return cls(tools, tools, choice == "required", parallel)
        if choice not in by_name:
            raise not_found("tool_choice", choice, ["auto", "none", "required", *by_name])
        return cls(tools, (by_name[choice],), required=True, parallel=False)


def reply_schema(request: Request) -> Schema | None:
    """What `response_format` asks for. None stands for plain text."""
    match json_option(request, "response_format", dict) or {"type": "text"}:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    raise InvalidRequest(
        "the type of response_format must be text, json_object, or json_schema with a schema "
        "under json_schema.schema"
    )
