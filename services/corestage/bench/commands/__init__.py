"""`corestage bench`."""

import typer

from corestage.bench.commands import recognition, rendering, sharing, speech, starting

app = typer.Typer(
    no_args_is_help=True, help="Measure models on this machine.", rich_markup_mode=None
)
for command in (
    speech.tts,
    recognition.asr,
    rendering.diffusion,
    sharing.talk,
    sharing.mixed,
    starting.init,
    speech.sweep,
    speech.roundtrip,
):
    app.command()(command)
