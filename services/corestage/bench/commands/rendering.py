"""`corestage bench diffusion`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from corestage.bench.commands.figures import RESULTS, OutputDir, Rounds, number
from corestage.cli import flags
from corestage.cli.file_names import fresh_path, slug
from corestage.cli.terminal import print_table, progress_bar


def diffusion(
    model: Annotated[str, typer.Option(help="A hub id or a folder.")],
    output_dir: OutputDir = RESULTS,
    precision: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    tp_size: Annotated[
        list[int] | None,
        typer.Option(help="Also try so many ranks, and one of them alone; may be repeated."),
    ] = None,
    peer: Annotated[
        list[str] | None,
        typer.Option(
            help="diffusers, diffusers-bfloat16, or the URL of an SGLang server with this model; "
            "may be repeated."
        ),
    ] = None,
    rounds: Rounds = 1,
    option: flags.Options = None,
    kernels: Annotated[
        str | None, typer.Option(help="Ours, such as avx2.  [default: this CPU's fastest]")
    ] = None,
) -> None:
    """Seconds for a denoising step. By default, three steps at 512x512: 1,024 image tokens."""
    from corestage.bench import rendering, rendering_peers, results
    from corestage.bench.deployment import deploy
    from corestage.bench.turns import in_turn, spread
    from corestage.deployment.config import locate_model

    options = flags.parse_options(option, width=512, height=512, num_inference_steps=3)
    ways = rendering.ways(precision or ["auto"], tp_size or [])
    if kernels:
        ways = {name: way | {"kernels": kernels} for name, way in ways.items()}
    output_dir.mkdir(parents=True, exist_ok=True)
    with progress_bar() as bar, deploy(rendering.config_of(model, ways)) as running:
        bar.add_task("Rendering", total=None)
        peers = {name: rendering_peers.peer(name, locate_model(model)) for name in peer or ()}
        ours = {name: partial(rendering.time_render, running.client, name) for name in ways}
        renders = in_turn(peers | ours, [options], rounds)
    runs = rendering.compare(renders)
    folder = output_dir / "diffusion" / slug(Path(model).name)
    path = fresh_path(folder, suffix=".json")
    results.write_result(
        path, {"model": model, "options": options}, runs=[r | ways.get(r["name"], {}) for r in runs]
    )
    rows = (
        (run["name"], spread(run["step_s"], 2), number(run["speed"]), number(run["pixel_error"]))
        for run in runs
    )
    print_table(("Way", "Step (s)", "Speed", "Pixel error (of 255)"), rows)
    print(f"\n{path}")
