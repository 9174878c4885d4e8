"""`corestage bench talk` and `mixed`: several stages at once on one machine."""

import sys
from contextlib import nullcontext
from functools import partial
from typing import Annotated

import typer

from corestage.bench.commands.figures import RESULTS, OutputDir, Rounds, number
from corestage.cli import flags
from corestage.cli.file_names import fresh_path
from corestage.cli.terminal import print_table, tracked


def talk(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    peer: Annotated[bool, typer.Option("--peer", hidden=True)] = False,
    rounds: Rounds = 3,
    output_dir: OutputDir = RESULTS,
) -> None:
    """From the end of a spoken question to the reply, and from speaking over it to silence."""
    import warnings

    from corestage.bench import conversation, results
    from corestage.bench.deployment import deploy
    from corestage.bench.turns import in_turn, spread
    from corestage.client import TruncatedWarning

    if peer:
        print("warning: --peer adds nothing; `make bench` times Pipecat beside us", file=sys.stderr)
    chosen = flags.chosen_config(config, preset)
    output_dir.mkdir(parents=True, exist_ok=True)
    with (
        deploy(chosen) as running,
        warnings.catch_warnings(action="ignore", category=TruncatedWarning),
    ):
        questions = [conversation.recorded(running.client, q) for q in conversation.QUESTIONS]
        ask = partial(conversation.time_turn, running.client)
        turns = in_turn({"corestage": ask}, questions, rounds)
    path = fresh_path(output_dir / "talk", suffix=".json")
    meta = {"config": chosen.model_dump(), "question_s": [q.seconds for q in questions]}
    results.write_result(path, meta, turns=turns)
    rows = (
        (name, figure, spread(values))
        for name, own in turns.items()
        for figure in own[0]
        if (values := [turn[figure] for turn in own if turn.get(figure) is not None])
    )
    print_table(("Who", "Figure", "Median (p10-p90)"), rows)
    print(f"\n{path}")


def mixed(
    model: Annotated[str, typer.Option(help="The diffusion model: a hub id or a folder.")],
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    rounds: Rounds = 3,
    overload_seconds: Annotated[
        float, typer.Option(min=0, help="For how long to ask for ten times too much speech.")
    ] = 20,
    output_dir: OutputDir = RESULTS,
) -> None:
    """Speech on an idle machine, beside a render, and at ten times the machine's capacity."""
    from corestage.bench import conversation, mixed, rendering, results
    from corestage.bench.deployment import deploy
    from corestage.bench.speech import PROMPTS
    from corestage.bench.turns import in_turn, spread
    from corestage.deployment.config import locate_model

    chosen = mixed.with_renders(flags.chosen_config(config, preset), locate_model(model))
    speech = {load: mixed.Speech() for load in ("idle", "planned", "unplanned")}
    output_dir.mkdir(parents=True, exist_ok=True)
    with deploy(chosen) as running:
        client = running.client
        recordings = [conversation.recorded(client, text) for text in PROMPTS]
        for load in tracked([*speech] * rounds, "Speaking"):
            with nullcontext() if load == "idle" else mixed.rendering(client, load):
                speech[load].measure(client, recordings)
        renderers = {n: partial(rendering.time_render, client, n) for n in ("unplanned", "planned")}
        size = {"width": "512", "height": "512", "num_inference_steps": "3"}
        renders = rendering.compare(in_turn(renderers, [size], rounds))
        crowd = mixed.overload(client, overload_seconds, times=10)
    summaries = {load: figures.summary() for load, figures in speech.items()}
    path = fresh_path(output_dir / "mixed", suffix=".json")
    raw = {load: vars(figures) for load, figures in speech.items()}
    meta = {"config": chosen.model_dump()}
    results.write_result(path, meta, speech=raw, summary=summaries, renders=renders, overload=crowd)
    print_table(
        ("Render", *summaries["idle"]),
        ([load, *map(number, figures.values())] for load, figures in summaries.items()),
    )
    print()
    print_table(
        ("Render, with no speech", "Step (s)", "Speed"),
        ((run["name"], spread(run["step_s"], 2), number(run["speed"])) for run in renders),
    )
    print()
    print_table(("At ten times capacity", ""), ((k, number(v)) for k, v in crowd.items()))
    print(f"\n{path}")
