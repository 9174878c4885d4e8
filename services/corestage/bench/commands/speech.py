"""`corestage bench tts`, `sweep` and `roundtrip`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.bench.commands.figures import RESULTS, OutputDir, number
from corestage.cli import flags
from corestage.cli.file_names import fresh_path, slug
from corestage.cli.terminal import print_table, tracked
from corestage.media.whole_file import write_whole
from corestage_stages import CorestageError, InvalidRequest

if TYPE_CHECKING:
    from corestage.client.calls import Choices
    from corestage.deployment.config import Config

Prompts = Annotated[
    Path | None, typer.Option(metavar="FILE", help="One prompt a line.  [default: twelve of ours]")
]
_SWEEP_PROMPTS = 3


def tts(
    model: flags.Model = "",
    config: flags.ConfigFile = None,
    output_dir: OutputDir = RESULTS,
    tag: Annotated[str, typer.Option(help="Added to the result's name.", show_default=False)] = "",
    prompts: Prompts = None,
    precision: flags.Precision = None,
    voice: flags.Voice = "",
    language: flags.Language = "",
    reference: flags.Reference = None,
    option: flags.Options = None,
) -> None:
    """Time to first audio, stalls and real-time factor of a speech model."""
    from corestage.bench import results, speech
    from corestage.bench.deployment import deploy

    chosen, texts = _speech_config(model, config, precision), _prompts(prompts)
    choices = _choices(voice, language, option)
    output_dir.mkdir(parents=True, exist_ok=True)
    with deploy(chosen) as running:
        requests = speech.time_prompts(
            running.client, tracked(texts, "Speaking"), choices, reference
        )
        resources = {"peak_rss_bytes": running.peak_rss_bytes()}
        _, speaking = running.stack.router.choose("speak")
    summary, deploy_name = speech.summarise(requests), config.stem if config else "default"
    model = speaking[0].plan.config.model
    folder = output_dir / "stream_latency" / slug(Path(model).name) / slug(deploy_name)
    path = fresh_path(folder, tag, ".json")
    meta = {
        "model": model,
        "deploy_config": deploy_name,
        "config": chosen.model_dump(),
        "request": choices,
    }
    results.write_result(
        path, meta, init=running.init, resources=resources, requests=requests, summary=summary
    )
    rows = ([figure, *map(number, ranks.values())] for figure, ranks in summary.items())
    print_table(("Figure", "p50", "p90", "max"), rows)
    print(f"\n{path}")


def sweep(
    model: flags.Model = "",
    output_dir: OutputDir = RESULTS,
    write_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the best as a config.")
    ] = None,
    kernels: Annotated[
        list[str] | None, typer.Option(help="Try only these; may be repeated.")
    ] = None,
    chunks: Annotated[
        list[str] | None, typer.Option(help="Try only these; may be repeated.")
    ] = None,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One prompt a line.  [default: three of ours]"),
    ] = None,
    precision: flags.Precision = None,
    voice: flags.Voice = "",
    language: flags.Language = "",
    reference: flags.Reference = None,
    option: flags.Options = None,
) -> None:
    """Try core splits, instruction sets and chunk schedules. The best plays smoothly soonest."""
    import tomli_w

    from corestage.bench import results, speech
    from corestage.bench.deployment import deploy
    from corestage.bench.sweep import Sweep
    from corestage.deployment.config import parse_config
    from corestage_runtime.machine.topology import read_topology

    ways, choices = Sweep(_speech_config(model, None, precision)), _choices(voice, language, option)
    texts = _prompts(prompts) if prompts else speech.PROMPTS[3:][:_SWEEP_PROMPTS]
    output_dir.mkdir(parents=True, exist_ok=True)
    summaries = {}
    for variant in tracked(ways.variants(read_topology(), kernels or (), chunks or ()), "Sweeping"):
        with deploy(parse_config(ways.tables(variant))) as running:
            requests = speech.time_prompts(running.client, texts, choices, reference)
            summaries[variant] = speech.summarise(requests)
    ranked = sorted(
        summaries, key=lambda variant: summaries[variant]["playback_start_ms"]["p50"] or 0
    )
    path = fresh_path(output_dir / "sweep", suffix=".json")
    listed = [asdict(variant) | {"summary": summaries[variant]} for variant in ranked]
    results.write_result(path, {"model": model, "request": choices}, variants=listed)
    shown = ("ttfa_ms", "playback_start_ms", "rtf_total")
    rows = (
        [" | ".join(v.split) or "planned", v.kernels or "-", v.chunks or "default"]
        + [number(summaries[v][figure]["p50"]) for figure in shown]
        for v in ranked
    )
    print_table(("CPUs", "Kernels", "Chunks", *shown), rows)
    print(f"\n{path}")
    if write_config:
        write_whole(write_config, tomli_w.dumps(ways.tables(ranked[0])).encode())


def roundtrip(
    model: flags.Model = "",
    asr_model: Annotated[str, typer.Option(help="The listener.")] = "openai/whisper-base",
    max_errors: Annotated[float, typer.Option(help="Fail above this percentage.")] = 10,
    prompts: Prompts = None,
    precision: flags.Precision = None,
    voice: flags.Voice = "",
    language: flags.Language = "",
    reference: flags.Reference = None,
    option: flags.Options = None,
) -> None:
    """Check a speech model end to end: speak, transcribe, and count the word errors."""
    from corestage.bench.deployment import deploy
    from corestage.bench.words import word_errors
    from corestage.deployment.models import config_for

    texts, choices = _prompts(prompts), _choices(voice, language, option)
    speaker, listener = _speech_config(model, None, precision), config_for(asr_model, "transcribe")
    heard = []
    with deploy(speaker) as speaking, deploy(listener) as listening:
        for text in tracked(texts, "Checking"):
            audio = speaking.client.speak(text, reference=reference, **choices)
            segments = listening.client.transcribe(audio, language=language)
            heard.append(" ".join(segment.text for segment in segments))
    print_table(("Said", "Heard"), zip(texts, heard, strict=True))
    print(f"\nword errors: {(errors := word_errors(texts, heard)):.1f}%")
    if errors > max_errors:
        raise CorestageError(f"word errors are above {max_errors:g}%")


def _speech_config(model: str, file: Path | None, precision: str | None) -> "Config":
    from corestage.cli.connection import default_model
    from corestage.deployment.config import load_config
    from corestage.deployment.models import config_for

    if file and (model or precision):
        raise InvalidRequest("--config names its own model and precision")
    return (
        load_config(file)
        if file
        else config_for(model or default_model("speak"), "speak", precision)
    )


def _choices(voice: str, language: str, options: list[str] | None) -> "Choices":
    return {
        "voice": voice,
        "language": language,
        "seed": 0,
        "options": flags.parse_options(options),
    }


def _prompts(file: Path | None) -> Sequence[str]:
    from corestage.bench.speech import PROMPTS
    from corestage.bench.text_files import numbered_lines

    if not file:
        return PROMPTS
    if not (lines := numbered_lines(file)):
        raise InvalidRequest(f"{file} has no prompts")
    return list(lines.values())
