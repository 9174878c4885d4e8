"""`corestage run`."""

import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags, media_out
from corestage.cli.terminal import standard_input
from corestage_stages import (
    Audio,
    InvalidRequest,
    Media,
    Reasoning,
    Segment,
    Text,
    ToolCall,
    whole_calls,
)

if TYPE_CHECKING:
    from corestage.client import Output


def run(
    pipeline: Annotated[str, typer.Argument(help="One of the config's.")],
    text: Annotated[
        str | None, typer.Argument(help="For a pipeline that reads; - is standard input.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--input", "-i", metavar="FILE", help="A recording or a picture; may be repeated."
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="For speech, a picture or a video."),
    ] = None,
    intermediate: Annotated[
        bool, typer.Option("--intermediate", help="Print the text between stages too.")
    ] = False,
    server: flags.Server = None,
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    voice: flags.Voice = "",
    language: flags.Language = "",
    seed: flags.Seed = None,
    option: flags.Options = None,
) -> None:
    """Run any pipeline. Text goes to standard output, and anything else to -o."""
    from corestage.cli.connection import connect_to_pipeline
    from corestage.client.calls import recording

    if text is None and not inputs:
        raise typer.BadParameter("give a text, or --input FILE")
    if intermediate and output == "-":
        raise InvalidRequest("--intermediate prints to standard output, so -o needs a file")
    path = Path(output or "")
    picture = media_out.format_for(path) if media_out.names_a_format(path) else None
    options = flags.parse_options(option, format=picture)
    texts = standard_input() if text == "-" else [] if text is None else [text]
    with ExitStack() as cleanup:
        files = [recording(cleanup.enter_context(path.open("rb"))) for path in inputs or ()]
        if output:
            media_out.check_writable(path)
        connection = connect_to_pipeline(server, config, preset, pipeline, options)
        client = cleanup.enter_context(connection)
        outputs = client.run(
            chain(*files, texts),
            pipeline=pipeline,
            intermediate=intermediate,
            voice=voice,
            language=language,
            seed=seed,
            options=options,
            on_progress=cleanup.enter_context(media_out.showing_progress()) if picture else None,
        )
        _deliver(outputs, client.describe().pipelines.get(pipeline, ("",))[-1], output)


def _deliver(outputs: Iterable["Output"], last_stage: str, target: str | None) -> None:
    from corestage.cli.audio_out import audio_output
    from corestage.transcripts.cues import label

    write, pieces, line_open = None, [], False
    call: list[ToolCall] = []
    with ExitStack() as cleanup:
        for output in outputs:
            match output.item:
                case Text(text) if text:
                    print(text, end="", flush=True)
                    line_open = not text.endswith("\n")
                case ToolCall() as piece:
                    call.append(piece)
                    if not piece.more:
                        print("\n" * line_open + _as_json(*whole_calls(call)), flush=True)
                        call, line_open = [], False
                case Reasoning(text):
                    print(text, end="", file=sys.stderr, flush=True)
                case Segment(text, partial=False, speaker=speaker):
                    print(label(speaker) + text, flush=True)
                case Audio() | Media(preview=False) if output.stage == last_stage:
                    if not target:
                        raise InvalidRequest("this pipeline does not give text: pass -o FILE")
                    if isinstance(output.item, Media):
                        pieces.append(output.item)
                    else:
                        write = write or cleanup.enter_context(audio_output(target))
                        write(output.item)
    print(end="\n" * line_open)
    if target and pieces:
        media_out.save_render(
            Media(b"".join(p.data for p in pieces), pieces[0].mime_type), Path(target)
        )
    elif target and not write:
        raise InvalidRequest(f"this pipeline gave only text, so nothing was written to {target}")


def _as_json(call: ToolCall) -> str:
    return json.dumps({"id": call.id, "name": call.name, "arguments": call.arguments})
