"""Share a request's choices out among a pipeline's stages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corestage_stages import Request, Segment, Sentence, StageType, not_found

_CHOICES = ("voice", "speaker", "language", "speed")
_OF_SPEECH = ("read_numbers", "first_clause")
_OF_CONVERSATIONS = ("turn_silence", "history_tokens")


def requests_for(
    stages: Sequence[tuple[str, StageType]], request: Request, defaults: Mapping[str, str]
) -> list[Request]:
    """An option goes to every stage that reads it, and one called STAGE.KEY to that stage alone.

    The caller's options override the pipeline's `defaults`, and either's STAGE.KEY overrides both.
    """
    given = {**defaults, **request.options}
    known = {name: _read_by(stage) for name, stage in stages}
    plain = set().union(*known.values())
    scoped = {f"{name}.{key}" for name, keys in known.items() for key in (*keys, *_CHOICES)}
    for key in given:
        if key not in plain and key not in scoped:
            raise not_found("option", key, scoped if "." in key else plain)
    return [_request_for(name, known[name], request, given) for name, _ in stages]


def _request_for(
    stage: str, reads: set[str], request: Request, given: Mapping[str, str]
) -> Request:
    aimed = {}
    for key in (*reads, *_CHOICES):
        if f"{stage}.{key}" in given:
            aimed[key] = given[f"{stage}.{key}"]
    options = {**given, **aimed}
    return replace(
        request,
        voice=aimed.get("voice", request.voice),
        speaker=aimed.get("speaker", request.speaker),
        language=aimed.get("language", request.language),
        speed=Request(options=aimed).number("speed", request.speed, 0.25, 4),
        options={key: value for key, value in options.items() if key in reads},
    )


def _read_by(stage: StageType) -> set[str]:
    """Its own options, and those that the orchestrator reads for it."""
    keys = set(stage.options)
    if Sentence in stage.takes:
        keys.update(_OF_SPEECH)
    if Segment in stage.gives:
        keys.update(_OF_CONVERSATIONS)
    return keys
