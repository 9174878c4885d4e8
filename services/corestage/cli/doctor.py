"""`corestage doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from corestage.cli import flags


def doctor(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read both caches, and compare their checksums.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Check this machine against a config, and say what to do. Exits with 1 on a problem."""
    from corestage.doctor.checks import examine

    findings = []
    for finding in examine(lambda: flags.chosen_config(config, preset), verify):
        findings.append(finding)
        if not as_json:
            print(f"{finding.level:8} {finding.topic:13} {finding.text}", flush=True)
            if finding.advice:
                print(f"{'':22} {finding.advice}")
    if as_json:
        print(json.dumps({"findings": list(map(asdict, findings))}, indent=2))
    raise typer.Exit(1 if any(finding.level == "problem" for finding in findings) else 0)
