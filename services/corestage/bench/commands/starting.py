"""`corestage bench init`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from corestage.bench.commands.figures import RESULTS, OutputDir, number
from corestage.cli.file_names import fresh_path
from corestage.cli.terminal import print_table, tracked


def init(
    model: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    config: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="May be repeated.")
    ] = None,
    output_dir: OutputDir = RESULTS,
    runs: Annotated[
        int, typer.Option(min=1, help="Starts of each. The first may build caches.")
    ] = 2,
) -> None:
    """Where start-up time goes, for each model or config given, else the default preset."""
    from corestage.bench import results
    from corestage.bench.deployment import deploy
    from corestage.deployment.config import DEFAULT_PRESET, load_config, load_preset
    from corestage.deployment.models import config_for

    configs = {name: config_for(name, "run") for name in model or ()}
    configs |= {str(path): load_config(path) for path in config or ()}
    configs = configs or {DEFAULT_PRESET: load_preset(DEFAULT_PRESET)}
    output_dir.mkdir(parents=True, exist_ok=True)
    profiles: dict[str, list[dict[str, Any]]] = {name: [] for name in configs}
    for name in tracked([name for name in configs for _ in range(runs)], "Starting"):
        with deploy(configs[name]) as running:
            profiles[name].append(running.init | {"peak_rss_bytes": running.peak_rss_bytes()})
    path = fresh_path(output_dir / "init_profile") / "summary.json"
    listed = [{"deploy_config": name, "runs": starts} for name, starts in profiles.items()]
    results.write_result(path, {}, configurations=listed)
    rows = (
        (name, phase["stage"], phase["phase"], number(phase["end_s"]))
        for name, starts in profiles.items()
        for phase in starts[-1]["init_timeline"]
    )
    print_table(("Configuration", "Stage", "Phase", "Ends at (s)"), rows)
    print(f"\n{path}")
