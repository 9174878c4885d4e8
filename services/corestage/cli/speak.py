"""`corestage speak`."""

import codecs
import os
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from corestage.cli import flags, speech_text
from corestage.cli.terminal import progress_bar
from corestage_stages import InvalidRequest


def speak(
    text: Annotated[str, typer.Argument(help="What to say; - reads standard input as it comes.")],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .wav, .flac, .ogg, .mp3, .opus, .m4a or .m4b file; - streams WAV.",
        ),
    ] = None,
    show_text: speech_text.ShowText = False,
    lexicon: speech_text.Lexicon = None,
    timings: speech_text.TimingsFile = None,
    server: flags.Server = None,
    model: flags.Model = "",
    voice: flags.Voice = "",
    reference: flags.Reference = None,
    reference_text: flags.ReferenceText = None,
    speaker: Annotated[
        str, typer.Option(help="For a voice with several.", show_default=False)
    ] = "",
    speed: Annotated[float, typer.Option(help="From 0.25 to 4.")] = 1.0,
    language: flags.Language = "",
    seed: flags.Seed = None,
    precision: flags.Precision = None,
    option: flags.Options = None,
) -> None:
    """Turn text into speech."""
    from corestage.cli.audio_out import audio_output
    from corestage.cli.connection import connect

    if reference_text is not None and not (reference or voice):
        raise InvalidRequest("--reference-text needs --reference FILE, or a stored --voice")
    options = flags.parse_options(option) | speech_text.lexicon_option(lexicon)
    pieces = _standard_input() if text == "-" else [text]
    if show_text:
        speech_text.show_text(pieces, language, voice or model, options)
        return
    if output is None:
        raise typer.BadParameter("give a file to write, or --show-text", param_hint="'-o'")
    if not server and voice:
        model, voice = _voice_as_model(model, voice)
    with (
        speech_text.timings_output(timings) as on_timings,
        audio_output(output) as write,
        connect(server, "speak", model, precision) as client,
        progress_bar() as bar,
    ):
        task = bar.add_task("Speaking", total=None if text == "-" else len(text))
        for audio in client.speak(
            pieces,
            model=model if server else "",
            voice=voice,
            reference=reference,
            reference_text=reference_text,
            speaker=speaker,
            speed=speed,
            language=language,
            seed=seed,
            options=options,
            on_timings=on_timings,
        ):
            write(audio)
            bar.update(task, completed=audio.span.start)


def _voice_as_model(model: str, voice: str) -> tuple[str, str]:
    """Where each voice is a model of its own, the voice is what to download and start."""
    from corestage.deployment.config import locate_model
    from corestage.deployment.models import claimant

    if os.path.exists(model) or not claimant(locate_model(voice), {}):
        return model, voice
    return voice, ""


def _standard_input() -> Iterator[str]:
    # Unbuffered, so that each piece is spoken as it comes and no lock is held at exit.
    reads = iter(lambda: os.read(sys.stdin.fileno(), 1 << 16), b"")
    try:
        yield from codecs.iterdecode(reads, "utf-8-sig")
    except UnicodeError as error:
        raise InvalidRequest(f"standard input is not UTF-8 text: {error}") from None
