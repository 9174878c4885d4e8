"""Flags that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage_stages import InvalidRequest

if TYPE_CHECKING:
    from corestage.deployment.config import Config

ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML config.")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="A built-in config.  [default: starter]")
]
Server = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Use a running server. Without this, the command starts the stages that it needs.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
RunningServer = Annotated[str, typer.Option(metavar="HOST:PORT")]
Model = Annotated[str, typer.Option(help="A hub id, a Piper voice, or a path.", show_default=False)]
Precision = Annotated[str | None, typer.Option(help="Such as int8, int4 or float32.")]
Language = Annotated[str, typer.Option(help="Such as de or de-DE.", show_default=False)]
Voice = Annotated[str, typer.Option(help="Such as en_US-john-medium or ryan.", show_default=False)]
Reference = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A recording of the voice, for models that clone."),
]
ReferenceText = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help='What the recording says; "" clones from its sound alone.  '
        "[default: transcribed, if the server can]",
    ),
]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same result.")]
Speakers = Annotated[
    str | None, typer.Option(metavar="auto|NUMBER", help="Say who speaks, and how many there are.")
]
SpeakerModel = Annotated[
    str, typer.Option(metavar="MODEL", help="A hub id or folder of the weights for --speakers.")
]
Task = Annotated[str | None, typer.Option(help="transcribe, or translate into English.")]
Prompt = Annotated[
    str | None, typer.Option(help="Names, terms or a style for the model to follow.")
]
BeamSize = Annotated[int | None, typer.Option(help="Readings to follow at once.  [default: 1]")]
Options = Annotated[
    list[str] | None,
    typer.Option(
        "--option", "-O", metavar="KEY=VALUE", help="An option that `corestage plugins` lists."
    ),
]


def chosen_config(file: Path | None, preset: str | None) -> "Config":
    from corestage.deployment.config import DEFAULT_PRESET, load_config, load_preset

    if file and preset:
        raise InvalidRequest("give --config or --preset, not both")
    return load_config(file) if file else load_preset(preset or DEFAULT_PRESET)


def parse_options(given: list[str] | None, **flags: object) -> dict[str, str]:
    """Those given with -O, and those that have `flags` of their own."""
    options = {key: str(value) for key, value in flags.items() if value is not None}
    return options | parse_pairs("-O", given)


def parse_pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InvalidRequest(f"{flag} takes KEY=VALUE, not {pair!r}")
        pairs[key.strip()] = value.strip()
    return pairs
