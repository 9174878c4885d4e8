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
    for key in given.keys() - plain - scoped:
        raise not_found("option", key, scoped if "." in key else plain)

    def own(name: str) -> Request:
        aimed = {
            k: given[f"{name}.{k}"] for k in (*known[name], *_CHOICES) if f"{name}.{k}" in given
        }
        speed = Request(options=aimed).number("speed", request.speed, 0.25, 4)
        return replace(
            request,
            voice=aimed.get("voice", request.voice),
            speaker=aimed.get("speaker", request.speaker),
            language=aimed.get("language", request.language),
            speed=speed,
            options={key: value for key, value in (given | aimed).items() if key in known[name]},
        )

    return [own(name) for name, _ in stages]


def _read_by(stage: StageType) -> set[str]:
    """Its own options, and those that the orchestrator reads for it."""
    return {
        *stage.options,
        *_OF_SPEECH * (Sentence in stage.takes),
        *_OF_CONVERSATIONS * (Segment in stage.gives),
    }
