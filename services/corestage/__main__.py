import os

from corestage.doctor.baseline import warn_if_too_old


def main() -> None:
    # Before numpy loads: its pool would spin on the stages' cores. Stages set their own count.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    warn_if_too_old()
    from corestage import cli
    from corestage.bench import commands

    cli.app.add_typer(commands.app, name="bench")
    cli.main()


if __name__ == "__main__":
    main()
