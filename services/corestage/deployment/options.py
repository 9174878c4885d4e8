"""Share a request's choices out among a pipeline's stages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corestage.deployment.blocks import ImpliedVocoder
from corestage.text.pauses import PAUSE_OPTIONS
from corestage_stages import InvalidRequest, Media, Request, Segment, Sentence, StageType, not_found

_CHOICES = ("voice", "speaker", "language", "speed")
_OF_SPEECH = ("read_numbers", "first_clause", "lexicon", "timings", *PAUSE_OPTIONS)
_OF_FILES = ("channels", "track")
_OF_TURNS = ("detection", "silence", "eagerness", "threshold", "lead_in", "interrupts", "replies")
_OF_CONVERSATIONS = (*(f"turn_{name}" for name in _OF_TURNS), "history_tokens", "reply_audio")
_NEEDED_TO = {  # options that a flag or a route sends to a recogniser, unknown to the caller
    "live": "transcribe live audio",
    "task": "translate",
    "prompt": "follow a prompt",
    "beam_size": "search with beams",
}


def requests_for(
    stages: Sequence[tuple[str, StageType]], request: Request, defaults: Mapping[str, str]
) -> list[Request]:
    """An option goes to every stage that reads it, and one called STAGE.KEY to that stage alone.

    The caller's options override the pipeline's `defaults`, and either's STAGE.KEY overrides both.
    """
    given = {**defaults, **request.options}
    plain = {key for _, stage in stages for key in _read_by(stage)}
    scoped = {key for name, stage in stages for key in _scoped_keys(name, stage)}
    for key in given:
        if key not in plain and key not in scoped:
            name, first = stages[0]
            if key in _NEEDED_TO and first.kind == "asr":
                raise InvalidRequest(
                    f"{name!r} cannot {_NEEDED_TO[key]}: its plugin declares no option {key!r}"
                )
            raise not_found("option", key, scoped if "." in key else plain)
    return [_request_for(name, stage, request, given) for name, stage in stages]


def _scoped_keys(name: str, stage: StageType) -> dict[str, str]:
    """Each STAGE.KEY that reaches the stage, with its KEY. A later one overrides an earlier."""
    scopes = (stage.block, name) if isinstance(stage, ImpliedVocoder) else (name,)
    return {f"{scope}.{key}": key for scope in scopes for key in (*_read_by(stage), *_CHOICES)}


def _request_for(
    name: str, stage: StageType, request: Request, given: Mapping[str, str]
) -> Request:
    keys, reads = _scoped_keys(name, stage), _read_by(stage)
    aimed = {key: given[scoped] for scoped, key in keys.items() if scoped in given}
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
    if stage.kind == "asr" and Media not in stage.takes:
        keys.update(_OF_FILES)
    return keys
