"""Questions, each with the schema of its answer. Most leave strings and lists without a bound."""

from typing import Any

Schema = dict[str, Any]

_TEXT, _WHOLE, _NUMBER, _FLAG = ({"type": t} for t in ("string", "integer", "number", "boolean"))


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Schema, **bounds: int) -> Schema:
    return {"type": "array", "items": items, **bounds}


def _one_of(*values: object) -> Schema:
    return {"enum": list(values)}


_PERSON = _object(name=_TEXT, age=_WHOLE)
_NODE = {"$ref": "#/$defs/node"}
PROSE = "Tell me a long story about a kettle.", _object(story=_TEXT | {"minLength": 300})
CASES: list[tuple[str, Schema]] = [
    ("Who wrote Hamlet, and how old did he get?", _PERSON),
    ("Is this review good or bad? 'I loved it.'", _object(mood=_one_of("good", "bad", "mixed"))),
    ("Is the sun a star?", _object(answer=_FLAG, reason=_TEXT)),
    ("Name some fruits.", _object(fruits=_list(_TEXT))),
    ("List some prime numbers.", _object(primes=_list(_WHOLE))),
    ("Ann is 31 and Bob is 45. List the people.", _object(people=_list(_PERSON, minItems=1))),
    ("Where is Paris?", _object(city=_TEXT, place=_object(latitude=_NUMBER, longitude=_NUMBER))),
    ("Rate the film Jaws.", _object(stars=_WHOLE | {"minimum": 1, "maximum": 5})),
    ("What does a coffee cost?", _object(price=_NUMBER | {"exclusiveMinimum": 0, "maximum": 20})),
    ("Set the heating.", _object(degrees=_WHOLE | {"multipleOf": 5, "minimum": 0, "maximum": 30})),
    ("When did people first land on the moon?", _object(day=_TEXT | {"format": "date"})),
    ("Book a meeting for noon.", _object(title=_TEXT, start=_TEXT | {"format": "date-time"})),
    ("Make up a contact.", _object(name=_TEXT, email=_TEXT | {"format": "email"})),
    ("Make up an order.", _object(id=_TEXT | {"format": "uuid"}, paid=_FLAG)),
    ("Make up a flight.", _object(code=_TEXT | {"pattern": "^[A-Z]{2}[0-9]{3,4}$"})),
    ("Give this chat a title.", _object(title=_TEXT | {"minLength": 5, "maxLength": 30})),
    ("What is Ann's middle name, if any?", _object(middle={"type": ["string", "null"]})),
    ("Pick a colour.", _object(rgb={"type": "array", "prefixItems": [_WHOLE] * 3, "items": False})),
    ("Give three tags for a cat video.", _list(_TEXT, minItems=3, maxItems=3)),
    ("What is 12 + 30?", _object(steps=_list(_object(why=_TEXT, result=_TEXT)), answer=_TEXT)),
    ("Count the apples and pears: 3 and 4.", {"type": "object", "additionalProperties": _WHOLE}),
    ("Describe a dog.", {"type": "object"}),
    ("Who is Marie Curie?", _object(name=_TEXT, born=_WHOLE, field=_TEXT) | {"required": ["name"]}),
    (
        "Draw a shape.",
        _object(
            shape={
                "anyOf": [
                    _object(kind={"const": "circle"}, radius=_NUMBER),
                    _object(kind={"const": "box"}, width=_NUMBER, height=_NUMBER),
                ]
            }
        ),
    ),
    (
        "Outline a book about birds.",
        _object(root=_NODE) | {"$defs": {"node": _object(title=_TEXT, parts=_list(_NODE))}},
    ),
]
