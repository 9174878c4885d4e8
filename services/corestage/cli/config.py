"""`corestage config`."""

from corestage.cli import flags

_HEADER = """\
# Corestage's {preset} preset. Save and edit it, and run `corestage serve --config FILE`.
# `corestage doctor --config FILE` checks it, and `corestage plugins` lists each model's options.
# To add a model, add a block such as this:
#
#     [stages.john]
#     model = "en_US-john-medium"
#
"""


def config(preset: flags.Preset = None) -> None:
    """Print a config to start from."""
    from corestage.deployment.config import DEFAULT_PRESET, preset_text

    preset = preset or DEFAULT_PRESET
    print(_HEADER.format(preset=preset) + preset_text(preset), end="")
