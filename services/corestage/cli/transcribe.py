"""`corestage transcribe`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from corestage.cli import flags
from corestage.cli.terminal import complain, live_caption, progress_bar
from corestage.media.whole_file import draft_of, is_stream
from corestage_stages import InvalidRequest, Overloaded, Progress, Segment

if TYPE_CHECKING:
    from corestage.client import Client
    from corestage.client.calls import Choices


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"

    @property
    def suffix(self) -> str:
        return ".txt" if self is Format.TEXT else f".{self}"


def transcribe(
    files: Annotated[
        list[str] | None, typer.Argument(help="Audio or video files; - is standard input.")
    ] = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="[default: by -o's suffix, else text]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")
    ] = None,
    output_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a file here for each recording.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Listen to the microphone, or to raw audio on a pipe.")
    ] = False,
    sample_rate: Annotated[
        int, typer.Option(min=4_000, max=384_000, help="Of that raw audio, which is mono s16le.")
    ] = 16_000,
    task: flags.Task = None,
    prompt: flags.Prompt = None,
    beam_size: flags.BeamSize = None,
    server: flags.Server = None,
    model: flags.Model = "",
    language: flags.Language = "",
    seed: flags.Seed = None,
    precision: flags.Precision = None,
    option: flags.Options = None,
) -> None:
    """Turn speech into text. One bad file does not stop the others."""
    from corestage.cli.connection import connect

    names = files or []
    suffixes = {kind.suffix: kind for kind in Format}
    kind = output_format or suffixes.get(output.suffix.lower() if output else "", Format.TEXT)
    if live and (names not in ([], ["-"]) or output_dir):
        raise InvalidRequest("--live reads a microphone or standard input, and writes one output")
    if not (live or names):
        raise typer.BadParameter("name the recordings, or pass --live")
    targets = _targets(names or ["-"], kind, output, output_dir)
    options = flags.parse_options(option, task=task, prompt=prompt, beam_size=beam_size)
    choices: Choices = {
        "model": model if server else "",
        "language": language,
        "seed": seed,
        "options": options | ({"live": "true"} if live else {}),
        "priority": "live" if live else "normal",
    }
    if names and not any(name == "-" or os.path.exists(name) for name in names):
        os.stat(names[0])  # says why, before a model is loaded for nothing
    failed = False
    with connect(server, "transcribe", model, precision) as client:
        if live:
            return _listen(client, choices, kind, targets[0][1], sample_rate, bool(names))
        if len(targets) > 1:
            list(client.transcribe([], **choices))  # a wrong option fails here, and only once
        for name, target in targets:
            try:
                _transcribe(client, name, choices, kind, target, len(names) > 1 and not target)
            except BrokenPipeError:
                raise
            except (InvalidRequest, Overloaded, OSError) as error:
                complain(error, name)
                failed = True
    raise typer.Exit(failed)


def _targets(
    names: list[str], kind: Format, file: Path | None, folder: Path | None
) -> list[tuple[str, Path | None]]:
    """Each recording with the file that its transcript goes to, or None for standard output."""
    file = None if file == Path("-") else file
    if file and folder:
        raise InvalidRequest("give -o or --output-dir, not both")
    if len(names) > 1 and not folder and (file or kind in (Format.SRT, Format.VTT)):
        raise InvalidRequest("several recordings need a file each: give --output-dir FOLDER")
    if not folder:
        if file and any(file.resolve() == Path(name).resolve() for name in names):
            raise InvalidRequest(f"{file} is the recording itself")
        return [(name, file) for name in names]
    taken: dict[Path | None, str] = {}
    for name in names:
        target = folder / f"{'stdin' if name == '-' else Path(name).stem}{kind.suffix}"
        if taken.setdefault(target, name) != name:
            raise InvalidRequest(f"{taken[target]} and {name} would both be written to {target}")
    folder.mkdir(parents=True, exist_ok=True)
    return [(name, target) for target, name in taken.items()]


def _transcribe(
    client: "Client", name: str, choices: "Choices", kind: Format, target: Path | None, headed: bool
) -> None:
    with ExitStack() as cleanup:
        # Standard input is read unbuffered, so that no lock on it is held at exit.
        source = sys.stdin.fileno() if name == "-" else name
        file = cleanup.enter_context(open(source, "rb", 0, closefd=name != "-"))
        bar = cleanup.enter_context(progress_bar())
        task = bar.add_task(name, total=None)

        def show_length(progress: Progress) -> None:
            bar.update(task, total=progress.total or None)

        def shown(segments: Iterable[Segment]) -> Iterator[Segment]:
            for segment in segments:
                bar.update(task, completed=segment.end)
                yield segment

        segments = client.transcribe(file, **(choices | {"on_progress": show_length}))
        with _opened(target) as out:
            for piece in _written(shown(segments), kind, name, headed):
                print(piece, end="", file=out, flush=True)


def _listen(
    client: "Client", choices: "Choices", kind: Format, target: Path | None, rate: int, piped: bool
) -> None:
    from corestage.cli import live_audio

    with ExitStack() as cleanup:
        stop = cleanup.enter_context(live_audio.until_interrupted())
        if piped or live_audio.input_is_piped():
            audio = live_audio.piped(rate, stop)
        else:
            audio = cleanup.enter_context(live_audio.microphone(stop))
        segments = cleanup.enter_context(live_caption(client.transcribe(audio, **choices)))
        out = None
        for piece in _written(segments, kind, live=True):
            # A live session cannot be run again, so its file is written in place as it goes.
            if target and not out:
                out = cleanup.enter_context(target.open("w", encoding="utf-8"))
            print(piece, end="", file=out, flush=True)


def _written(
    segments: Iterable[Segment],
    kind: Format,
    name: str = "",
    headed: bool = False,
    live: bool = False,
) -> Iterator[str]:
    from corestage.transcripts import formats
    from corestage.transcripts.cues import cues, live_cues

    name = os.fsencode(name).decode(errors="replace")
    match kind:
        case Format.TEXT:
            return formats.text(segments, f"{name}: " if headed else "")
        case Format.JSON:
            return formats.json_events(segments) if live else formats.json_record(segments, name)
        case Format.SRT | Format.VTT:
            write = formats.srt if kind is Format.SRT else formats.vtt
            return write(live_cues(segments) if live else cues(segments))


@contextmanager
def _opened(target: Path | None) -> Iterator[TextIO]:
    with ExitStack() as cleanup:
        if target and not is_stream(target):
            target = cleanup.enter_context(draft_of(target))
        yield cleanup.enter_context(target.open("w", encoding="utf-8")) if target else sys.stdout
