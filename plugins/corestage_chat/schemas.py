"""JSON schemas as rules of llguidance's grammars."""

import json
from typing import Any

from corestage_shared.chat.options import Schema

# One line, spaced as chat templates write it. A model that may choose its white space can loop in
# it, and with none to choose, whole keys are forced and need no pass of their own.
_LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
_COMBINING = ('"allOf"', '"oneOf"')
_WIDENING = {"additionalProperties", "patternProperties", "minProperties", "anyOf", "$ref"}


def json_rule(schema: Schema) -> str:
    """The body of a rule that matches only what fits the schema."""
    text = json.dumps(schema)
    narrowed = schema if any(keyword in text for keyword in _COMBINING) else _closed(schema)
    return f"%json {json.dumps(narrowed | {'x-guidance': _LAYOUT})}"


def _closed(schema: Any) -> Any:
    """An object that lists its properties gets no others, unless its schema asks for them."""
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict) or {"properties", "anyOf"} <= schema.keys():
        return schema
    closed = dict(schema)
    for keyword in schema.keys() & {"items", "prefixItems", "anyOf", "additionalProperties"}:
        closed[keyword] = _closed(schema[keyword])
    for keyword in schema.keys() & {"properties", "$defs", "definitions"}:
        if isinstance(named := schema[keyword], dict):
            closed[keyword] = {name: _closed(part) for name, part in named.items()}
    match schema.get("properties"), schema.get("required", []):
        case dict(listed), list(required) if listed and not schema.keys() & _WIDENING:
            closed["additionalProperties"] = not all(str(name) in listed for name in required)
    return closed
