import os


def main() -> None:
    # Before numpy loads: its pool would spin on the stages' cores. Stages set their own count.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from corestage import cli

    cli.main()


if __name__ == "__main__":
    main()
