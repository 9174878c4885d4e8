"""`corestage bench`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corestage.cli import flags
from corestage.cli.terminal import complain, print_table, tracked
from corestage_stages import CorestageError, InvalidRequest

if TYPE_CHECKING:
    from corestage.client.calls import Choices
    from corestage.config import Config

app = typer.Typer(
    no_args_is_help=True, help="Measure models on this machine.", rich_markup_mode=None
)

OutputDir = Annotated[Path, typer.Option(help="Where result files go.")]
Prompts = Annotated[
    Path | None, typer.Option(metavar="FILE", help="One prompt a line.  [default: twelve of ours]")
]
_RESULTS = Path("bench-results")
_SWEEP_PROMPTS = 3


@app.command()
def tts(
    model: flags.Model = "",
    config: flags.ConfigFile = None,
    output_dir: OutputDir = _RESULTS,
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
    summary, deploy_name = speech.summarise(requests), config.stem if config else "default"
    speaking = chosen.pipelines.get("speak") or next(iter(chosen.pipelines.values()))
    model = chosen.stages[speaking.stages[0]].model
    folder = (
        output_dir / "stream_latency" / results.slug(Path(model).name) / results.slug(deploy_name)
    )
    path = results.fresh_path(folder, tag, ".json")
    meta = {
        "model": model,
        "deploy_config": deploy_name,
        "config": chosen.model_dump(),
        "request": choices,
    }
    results.write_result(
        path, meta, init=running.init, resources=resources, requests=requests, summary=summary
    )
    rows = ([figure, *map(_number, ranks.values())] for figure, ranks in summary.items())
    print_table(("Figure", "p50", "p90", "max"), rows)
    print(f"\n{path}")


@app.command()
def asr(
    manifest: Annotated[
        Path, typer.Argument(help="JSON Lines, each with audio, text and perhaps language.")
    ],
    model: flags.Model = "",
    output_dir: OutputDir = _RESULTS,
    precision: flags.Precision = None,
    language: flags.Language = "",
    task: flags.Task = None,
    prompt: flags.Prompt = None,
    beam_size: flags.BeamSize = None,
    option: flags.Options = None,
) -> None:
    """Word errors and speed of a recogniser, on your own recordings."""
    from corestage.bench import recognition, results
    from corestage.bench.deployment import deploy
    from corestage.cli.connection import default_model
    from corestage.models import config_for

    recordings, model = recognition.read_manifest(manifest), model or default_model("transcribe")
    options = flags.parse_options(option, task=task, prompt=prompt, beam_size=beam_size)
    choices: Choices = {"language": language, "options": options}
    config = config_for(model, "transcribe", precision)
    output_dir.mkdir(parents=True, exist_ok=True)
    with deploy(config) as running:
        list(running.client.transcribe([], **choices))  # a wrong option fails here, and only once
        rows = recognition.time_recordings(
            running.client, tracked(recordings, "Listening"), choices
        )
    summary = recognition.summarise(rows)
    path = results.fresh_path(output_dir / "asr" / results.slug(Path(model).name), suffix=".json")
    meta = {"model": model, "config": config.model_dump(), "request": choices}
    results.write_result(path, meta, recordings=rows, summary=summary)
    print_table(("Figure", "Value"), ((name, _number(value)) for name, value in summary.items()))
    print(f"\n{path}")
    failures = [row for row in rows if "error" in row]
    for row in failures:
        complain(InvalidRequest(row["error"]), row["audio"])
    raise typer.Exit(bool(failures))


@app.command()
def diffusion(
    model: Annotated[str, typer.Option(help="A hub id or a folder.")],
    output_dir: OutputDir = _RESULTS,
    precision: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    tp_size: Annotated[list[int] | None, typer.Option(help="May be repeated.")] = None,
    option: flags.Options = None,
) -> None:
    """Seconds for each denoising step. By default, three steps at 512x512: 1,024 image tokens."""
    from statistics import median

    from corestage.bench import rendering, results
    from corestage.bench.deployment import deploy
    from corestage.models import config_for

    options = flags.parse_options(option, width=512, height=512, num_inference_steps=3)
    output_dir.mkdir(parents=True, exist_ok=True)
    ways, runs = [(p, n) for p in precision or ["auto"] for n in tp_size or [1]], []
    for kind, ranks in tracked(ways, "Rendering"):
        with deploy(config_for(model, "generate", kind, {"tp_size": str(ranks)})) as running:
            figures = rendering.time_render(running.client, {"seed": 0, "options": options})
            runs.append(
                {"precision": kind, "tp_size": ranks, "init_s": running.init["init_s"]} | figures
            )
    path = results.fresh_path(
        output_dir / "diffusion" / results.slug(Path(model).name), suffix=".json"
    )
    results.write_result(path, {"model": model, "options": options}, runs=runs)
    rows = (
        [
            run["precision"],
            str(run["tp_size"]),
            _number(median(run["step_s"]) if run["step_s"] else None),
        ]
        + [_number(run[figure]) for figure in ("decode_s", "total_s")]
        for run in runs
    )
    print_table(("Precision", "Ranks", "Step (s)", "Decoding (s)", "Total (s)"), rows)
    print(f"\n{path}")


@app.command()
def init(
    model: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    config: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="May be repeated.")
    ] = None,
    output_dir: OutputDir = _RESULTS,
    runs: Annotated[
        int, typer.Option(min=1, help="Starts of each. The first may build caches.")
    ] = 2,
) -> None:
    """Where start-up time goes, for each model or config given, else the default preset."""
    from corestage.bench import results
    from corestage.bench.deployment import deploy
    from corestage.config import DEFAULT_PRESET, load_config, load_preset
    from corestage.models import config_for

    configs = {name: config_for(name, "run") for name in model or ()}
    configs |= {str(path): load_config(path) for path in config or ()}
    configs = configs or {DEFAULT_PRESET: load_preset(DEFAULT_PRESET)}
    output_dir.mkdir(parents=True, exist_ok=True)
    profiles: dict[str, list[dict[str, Any]]] = {name: [] for name in configs}
    for name in tracked([name for name in configs for _ in range(runs)], "Starting"):
        with deploy(configs[name]) as running:
            profiles[name].append(running.init | {"peak_rss_bytes": running.peak_rss_bytes()})
    path = results.fresh_path(output_dir / "init_profile") / "summary.json"
    listed = [{"deploy_config": name, "runs": starts} for name, starts in profiles.items()]
    results.write_result(path, {}, configurations=listed)
    rows = (
        (name, phase["stage"], phase["phase"], _number(phase["end_s"]))
        for name, starts in profiles.items()
        for phase in starts[-1]["init_timeline"]
    )
    print_table(("Configuration", "Stage", "Phase", "Ends at (s)"), rows)
    print(f"\n{path}")


@app.command()
def sweep(
    model: flags.Model = "",
    output_dir: OutputDir = _RESULTS,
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
    from corestage.config import parse_config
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
    path = results.fresh_path(output_dir / "sweep", suffix=".json")
    listed = [asdict(variant) | {"summary": summaries[variant]} for variant in ranked]
    results.write_result(path, {"model": model, "request": choices}, variants=listed)
    shown = ("ttfa_ms", "playback_start_ms", "rtf_total")
    rows = (
        [" | ".join(v.split) or "planned", v.kernels or "-", v.chunks or "default"]
        + [_number(summaries[v][figure]["p50"]) for figure in shown]
        for v in ranked
    )
    print_table(("CPUs", "Kernels", "Chunks", *shown), rows)
    print(f"\n{path}")
    if write_config:
        write_config.write_text(tomli_w.dumps(ways.tables(ranked[0])), encoding="utf-8")


@app.command()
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
    from corestage.models import config_for

    texts, choices = _prompts(prompts), _choices(voice, language, option)
    speaker, listener = _speech_config(model, None, precision), config_for(asr_model, "transcribe")
    heard = []
    with deploy(speaker) as mouth, deploy(listener) as ears:
        for text in tracked(texts, "Checking"):
            audio = mouth.client.speak(text, reference=reference, **choices)
            segments = ears.client.transcribe(audio, language=language)
            heard.append(" ".join(segment.text for segment in segments))
    print_table(("Said", "Heard"), zip(texts, heard, strict=True))
    print(f"\nword errors: {(errors := word_errors(texts, heard)):.1f}%")
    if errors > max_errors:
        raise CorestageError(f"word errors are above {max_errors:g}%")


def _speech_config(model: str, file: Path | None, precision: str | None) -> "Config":
    from corestage.cli.connection import default_model
    from corestage.config import load_config
    from corestage.models import config_for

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

    if not file:
        return PROMPTS
    try:
        lines = [line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeError:
        raise InvalidRequest(f"{file} is not UTF-8 text") from None
    if not any(lines):
        raise InvalidRequest(f"{file} has no prompts")
    return [line for line in lines if line]


def _number(value: float | None) -> str:
    return (
        "-" if value is None else f"{value:.{0 if value >= 100 or isinstance(value, int) else 2}f}"
    )
