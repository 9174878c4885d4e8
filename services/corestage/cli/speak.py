"""`corestage speak`."""

import os
import shlex
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags, speech_text
from corestage.cli.terminal import progress_bar, standard_input
from corestage_stages import InvalidRequest

if TYPE_CHECKING:
    from corestage.client.calls import Choices
    from corestage.narration.script import Script


def speak(
    text: Annotated[
        str | None, typer.Argument(help="What to say; - reads standard input as it comes.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--input", "-i", metavar="FILE", help="Narrate a text, Markdown or EPUB file."
        ),
    ] = None,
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
    title: Annotated[str, typer.Option(help="With -i: the title tag.", show_default=False)] = "",
    author: Annotated[str, typer.Option(help="With -i: the author tag.", show_default=False)] = "",
    batch: Annotated[
        int, typer.Option(min=1, max=32, help="With -i: passages that are spoken at once.")
    ] = 8,
) -> None:
    """Turn text into speech, or narrate a file."""
    from corestage.cli.connection import connect

    if (text is None) == (file is None):
        raise typer.BadParameter("give a TEXT or -i FILE, and not both")
    if not file and (title or author):
        raise typer.BadParameter("--title and --author go with -i FILE")
    if reference_text is not None and not (reference or voice):
        raise InvalidRequest("--reference-text needs --reference FILE, or a stored --voice")
    if text and text != "-" and os.path.isfile(text):
        hint = f"speaking the name of a file; to read what is in it, use -i {shlex.quote(text)}"
        warnings.warn(hint, stacklevel=1)
    options = flags.parse_options(option, reference_text=reference_text)
    options |= speech_text.lexicon_option(lexicon)
    script = _script(file, title, author) if file else None
    pieces = standard_input() if text == "-" else [script.text if script else text or ""]
    if show_text:
        speech_text.show_text(pieces, language, voice or model, options)
        return
    if output is None:
        raise typer.BadParameter("give a file to write, or --show-text", param_hint="'-o'")
    if not server and voice:
        model, voice = _voice_as_model(model, voice)
    connection = partial(connect, server, "speak", model, precision)
    choices: Choices = {
        "model": model if server else "",
        "voice": voice,
        "speaker": speaker,
        "speed": speed,
        "language": language,
        "seed": seed,
        "options": options,
    }
    if script:
        from corestage.cli.narrate import Narration

        recording = reference.read_bytes() if reference else None
        Narration(script, connection, choices, recording, batch, timings).write(output)
        return

    from corestage.cli.audio_out import audio_output

    with (
        speech_text.timings_output(timings) as on_timings,
        audio_output(output) as write,
        connection() as client,
        progress_bar() as bar,
    ):
        task = bar.add_task("Speaking", total=None if text == "-" else len(text or ""))
        choices["on_timings"] = on_timings
        for audio in client.speak(pieces, reference=reference, **choices):
            write(audio)
            bar.update(task, completed=audio.span.start)


def _script(file: Path, title: str, author: str) -> "Script":
    from corestage.narration.files import read_book
    from corestage.narration.script import Script

    book = read_book(Path("/dev/stdin") if str(file) == "-" else file)
    return Script(replace(book, title=title or book.title, author=author or book.author))


def _voice_as_model(model: str, voice: str) -> tuple[str, str]:
    """Where each voice is a model of its own, the voice is what to download and start."""
    from corestage.deployment.config import locate_model
    from corestage.deployment.models import claimant

    if os.path.exists(model) or not claimant(locate_model(voice), {}):
        return model, voice
    return voice, ""
