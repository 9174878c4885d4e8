"""`corestage talk`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import complain
from corestage_stages import CorestageError, InvalidRequest

if TYPE_CHECKING:
    from corestage.records.events import TurnReport

_FILE_RATE = 24_000


def talk(
    recording: Annotated[
        Path | None,
        typer.Option("--input", metavar="FILE", help="Heard at its own pace, as a microphone is."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Gets what a speaker would play."),
    ] = None,
    headphones: Annotated[
        bool, typer.Option("--headphones", help="Keep listening while it speaks, to interrupt it.")
    ] = False,
    system: Annotated[str | None, typer.Option(help="The system prompt.")] = None,
    pipeline: Annotated[str, typer.Option(help="One that listens, answers and speaks.")] = "talk",
    server: flags.Server = None,
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    voice: flags.Voice = "",
    language: flags.Language = "",
    seed: flags.Seed = None,
    option: flags.Options = None,
) -> None:
    """Hold a spoken conversation."""
    from corestage.cli import live_audio
    from corestage.cli.audio_out import audio_output
    from corestage.cli.connection import connect_to_pipeline
    from corestage.client.inputs import sound_of
    from corestage.client.speaker import BLOCK, Speaker, played_by_the_clock, spoken_by_the_clock
    from corestage.records.events import TurnReport

    options, reports = flags.parse_options(option, system=system), []
    hold = not (headphones or recording or output)
    with ExitStack() as cleanup:
        file = cleanup.enter_context(recording.open("rb")) if recording else None
        if output:
            write = cleanup.enter_context(audio_output(output))
            cleanup.enter_context(played_by_the_clock(speaker := Speaker(_FILE_RATE), write))
        else:
            speaker = cleanup.enter_context(live_audio.loudspeaker())
        client = cleanup.enter_context(connect_to_pipeline(server, config, preset, pipeline))
        if file:
            heard = spoken_by_the_clock(sound_of(file))
        else:
            stop = cleanup.enter_context(live_audio.until_interrupted())
            heard = cleanup.enter_context(live_audio.microphone(stop, BLOCK))
            advice = " It does not listen while it speaks: with --headphones you can interrupt."
            print(f"Listening; Ctrl-C ends.{advice * hold}", file=sys.stderr)
        for said in client.talk(
            speaker.beside(heard, hold),
            pipeline=pipeline,
            voice=voice,
            language=language,
            seed=seed,
            options=options,
        ):
            speaker.give(said)
            if isinstance(said.item, TurnReport):
                reports.append(said.item)
                _show(said.item, to_stdout=output != "-")
        if file and not any(report.question or report.error for report in reports):
            raise InvalidRequest(f"{recording} has no speech")
        if output and not any(report.reply for report in reports):
            raise CorestageError(f"there was no reply to write to {output}")
    raise typer.Exit(any(report.error for report in reports))


def _show(report: "TurnReport", to_stdout: bool) -> None:
    out = sys.stdout if to_stdout else sys.stderr
    if report.question:
        print(f"You: {report.question}", file=out, flush=True)
    if report.reply:
        cut = " [interrupted]" * report.interrupted
        print(f"Corestage: {report.reply}{cut}", file=out, flush=True)
        times = (f"{time.stage} {1000 * time.seconds:.0f} ms" for time in report.stages)
        silence = f"silence {1000 * report.silence_seconds:.0f} ms"
        print(f"  ({', '.join([silence, *times])})", file=sys.stderr)
    if report.error:
        complain(CorestageError(report.error))
