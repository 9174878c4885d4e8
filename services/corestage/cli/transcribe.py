"""`corestage transcribe`."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from enum import StrEnum
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from corestage.cli import flags
from corestage.cli.recordings import Format, Recording, is_folder, plan
from corestage.cli.terminal import complain, live_caption, progress_bar
from corestage.media.whole_file import draft_of, is_stream, writing_to
from corestage_stages import InvalidRequest, Overloaded, Progress, Segment

if TYPE_CHECKING:
    from corestage.client import Client
    from corestage.client.calls import Choices


class Channels(StrEnum):
    MIX = "mix"
    SPLIT = "split"


def transcribe(
    files: Annotated[
        list[str] | None,
        typer.Argument(help="Audio or video files, or folders of them; - is standard input."),
    ] = None,
    output_formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="[text|json|srt|vtt]",
            help="One, or with --output-dir several.  [default: by -o's suffix, else text]",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")
    ] = None,
    output_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a file here for each recording.")
    ] = None,
    skip_existing: Annotated[
        bool, typer.Option("--skip-existing", help="Leave transcripts that exist as they are.")
    ] = False,
    channels: Annotated[
        Channels | None, typer.Option(help="split makes each channel a speaker.  [default: mix]")
    ] = None,
    track: Annotated[
        int | None,
        typer.Option(min=1, help="The sound track, from 1.  [default: the file's own choice]"),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Listen to the microphone, or to raw audio on a pipe.")
    ] = False,
    sample_rate: Annotated[
        int, typer.Option(min=4_000, max=384_000, help="Of that raw audio, which is mono s16le.")
    ] = 16_000,
    speakers: flags.Speakers = None,
    speaker_model: flags.SpeakerModel = "",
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
    if output_formats and not output_dir:  # with one output, a later flag overrides an alias's
        output_formats = output_formats[-1:]
    kinds = _formats(output_formats, output)
    if live and (names not in ([], ["-"]) or output_dir):
        raise InvalidRequest("--live reads a microphone or standard input, and writes one output")
    if live and (skip_existing or track or channels is Channels.SPLIT):
        raise InvalidRequest("--skip-existing, --track and --channels split are not for --live")
    if speaker_model and not speakers:
        speakers = "auto"
    if not (live or names):
        raise typer.BadParameter("name the recordings, or pass --live")
    if skip_existing and not (output or output_dir):
        raise InvalidRequest("--skip-existing needs -o or --output-dir")
    failures: list[Exception] = []

    def fail(error: Exception, name: str = "") -> None:
        complain(error, name)
        failures.append(error)

    recordings = plan(names or ["-"], kinds, output, output_dir, fail)
    several = len(names) > 1 or any(map(is_folder, names))
    options = flags.parse_options(
        option,
        task=task,
        prompt=prompt,
        beam_size=beam_size,
        channels=channels,
        track=track,
        speakers=speakers,
    )
    choices: Choices = {
        "model": model if server else "",
        "language": language,
        "seed": seed,
        "options": options | ({"live": "true"} if live else {}),
        "priority": "live" if live else "normal",
    }
    if names and not any(name == "-" or os.path.exists(name) for name in names):
        os.stat(names[0])  # says why, before a model is loaded for nothing
    if skip_existing and not (recordings := _unfinished(recordings)):
        raise typer.Exit(bool(failures))
    if output_dir:
        output_dir.mkdir(parents=True, exist_ok=True)
    with connect(
        server, "transcribe", model, precision, options=options, speaker_model=speaker_model
    ) as client:
        if live:
            target = recordings[0].targets[kinds[0]]
            return _listen(client, choices, kinds[0], target, sample_rate, bool(names))
        if len(recordings) > 1:
            list(client.transcribe([], **choices))  # a wrong option fails here, and only once
        for recording in recordings:
            try:
                with _warnings_about(recording.name) if several else nullcontext():
                    _transcribe(client, recording, choices, several, make_folders=bool(output_dir))
            except BrokenPipeError:
                raise
            except (InvalidRequest, Overloaded, OSError) as error:
                fail(error, recording.name)
    raise typer.Exit(bool(failures))


def _formats(given: list[str] | None, output: Path | None) -> list[Format]:
    if not given:
        suffixes = {kind.suffix: kind for kind in Format}
        return [suffixes.get(output.suffix.lower() if output else "", Format.TEXT)]
    names = dict.fromkeys(name.strip() for name in ",".join(given).split(","))
    for name in names.keys() - set(Format):
        raise typer.BadParameter(
            f"{name!r} is not one of {', '.join(Format)}", param_hint="--format"
        )
    return list(map(Format, names))


def _unfinished(recordings: list[Recording]) -> list[Recording]:
    left = [each for each in map(Recording.without_existing, recordings) if each.targets]
    if skipped := len(recordings) - len(left):
        print(f"skipped {skipped} recording(s) whose transcripts exist", file=sys.stderr)
    return left


@contextmanager
def _warnings_about(name: str) -> Iterator[None]:
    show = warnings.showwarning

    def show_named(message: Warning | str, *details: Any, **more: Any) -> None:
        show(f"{name}: {message}", *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_named
        yield


def _transcribe(
    client: "Client", recording: Recording, choices: "Choices", several: bool, make_folders: bool
) -> None:
    name = recording.name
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

        outputs = {}
        for kind, target in recording.targets.items():
            if target and make_folders:
                target.parent.mkdir(parents=True, exist_ok=True)
            outputs[kind] = cleanup.enter_context(_opened(target))
        segments = shown(client.transcribe(file, **(choices | {"on_progress": show_length})))
        for (kind, out), copy in zip(outputs.items(), tee(segments, len(outputs)), strict=True):
            target = recording.targets[kind]
            with writing_to(target or "standard output"):
                for piece in _written(copy, kind, name, headed=several and not target):
                    print(piece, end="", file=out, flush=True)


def _listen(
    client: "Client", choices: "Choices", kind: Format, target: Path | None, rate: int, piped: bool
) -> None:
    from corestage.cli import live_audio

    with writing_to(target or "standard output"), ExitStack() as cleanup:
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
        if target and is_stream(target):
            cleanup.enter_context(writing_to(target))
        elif target:
            target = cleanup.enter_context(draft_of(target))
        yield cleanup.enter_context(target.open("w", encoding="utf-8")) if target else sys.stdout
