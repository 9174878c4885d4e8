"""Read a request's parameters. One that we cannot honour is refused, unless it is only a hint."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from starlette.requests import Request as HttpRequest

from corestage.deployment.verbs import Verb
from corestage.gateways.http.bodies import is_form, read_form
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.ignored import ignore
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.voices.speech_stages import REFERENCE_TEXT
from corestage.wire.limits import parse_json
from corestage_stages import InvalidRequest, Request

_OPENAI_MODEL = re.compile(r"tts-1|whisper-1|(chat)?gpt-|dall-e-|sora-")
_WITHOUT_EFFECT = re.compile(r"user|safety_identifier|metadata|store|service_tier|prompt_cache_\w+")


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    neutral: ClassVar[Mapping[str, Sequence[object]]] = {}
    """Parameters that we cannot honour, with the values at which they change nothing."""
    hints: ClassVar[Collection[str]] = ()
    """Those without which the result is still right. They are ignored, and the reply says so."""

    model: str = ""
    seed: int | None = Field(default=None, ge=0, lt=2**64)
    options: dict[str, str | bool | int | float] = {}
    """Like `seed`, an addition of ours: those that the model's stages declare."""

    @field_validator("seed", mode="before")
    @classmethod
    def _random_if_minus_one(cls, seed: object) -> object:
        return None if seed in (-1, "-1") else seed

    @classmethod
    async def of(cls, http: HttpRequest) -> Self:
        lists = [n for n, field in cls.model_fields.items() if get_origin(field.annotation) is list]
        kept = {}
        for name, value in (await _body(http, lists)).items():
            if value is None or _WITHOUT_EFFECT.fullmatch(name):
                continue
            if name in cls.model_fields:
                kept[name] = value
            elif str(value) not in map(str, cls.neutral.get(name, ())):
                if name not in cls.hints:
                    raise BadParameter(name[:100], _refusal(cls.neutral.get(name)))
                ignore(http, name)
        try:
            return cls.model_validate(kept)
        except ValidationError as failure:
            error = failure.errors()[-1]
            raise BadParameter(str(error["loc"][0]), error["msg"]) from None

    def find(self, catalogue: Catalogue, verb: Verb, media_type: str = "") -> Model:
        """OpenAI's names stand for the default, or else the first that makes `media_type`."""
        if catalogue.has(verb, self.model) or (self.model and not _OPENAI_MODEL.match(self.model)):
            return catalogue.find(verb, self.model)
        fitting = (model for model in catalogue.models([verb]) if media_type in model.media_types)
        return next(fitting, None) or catalogue.find(verb, "")

    def as_followed_by(self, model: Model, http: HttpRequest, **options: str) -> Self:
        """Without the hints that the model cannot follow. `options` has the one each needs."""
        unset = {}
        for name, option in options.items():
            default = type(self).model_fields[name].get_default(call_default_factory=True)
            if getattr(self, name) != default and not model.reads(option):
                ignore(http, name)
                unset[name] = default
        return self.model_copy(update=unset)

    def request(self, **options: object) -> Request:
        """With those of `options` that are set."""
        given = {**self.options, **{k: v for k, v in options.items() if v not in (None, "")}}
        kept = {key: str(value) for key, value in given.items() if value not in (None, "")}
        if given.get(REFERENCE_TEXT) == "":  # which asks for cloning without a transcript
            kept[REFERENCE_TEXT] = ""
        return Request(seed=self.seed, options=kept)


def _refusal(neutral: Sequence[object] | None) -> str:
    if neutral:
        return f"this server can honour only {' or '.join(map(json.dumps, neutral))}"
    return "this server cannot honour that parameter"


async def _body(http: HttpRequest, lists: Collection[str]) -> dict[str, Any]:
    """A form may repeat each of `lists` with or without brackets."""
    if http.method == "GET":
        return dict(http.query_params)
    if not is_form(http.headers):
        try:
            body = parse_json(await http.body())
            json.dumps(body, ensure_ascii=False).encode()  # which half a surrogate pair fails
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"the body is not valid JSON: {error}") from None
        if not isinstance(body, dict):
            raise InvalidRequest("the body must be a JSON object")
        return body
    fields: dict[str, Any] = {}
    for label, value in (await read_form(http)).multi_items():
        name, nested, key = label.removesuffix("]").partition("[")  # as in a[] and a[key]
        if not nested and (name not in lists or value == ""):
            fields[name] = None if value == "" else value
        elif key:
            fields[name] = {**_held(fields, name, dict), key: value}
        else:
            fields[name] = [*_held(fields, name, list), value]
    return fields


def _held(fields: Mapping[str, Any], name: str, kind: type) -> Any:
    if not isinstance(held := fields.get(name, kind()), kind):
        raise BadParameter(name[:100], "it is given in two forms")
    return held
