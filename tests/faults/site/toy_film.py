"""The toy painter, with the option that `/v1/videos` sets."""

from toy_plugin import OPTIONS, Painter

from corestage_stages import Media, StageType, Text, hookimpl


@hookimpl
def corestage_stages():
    options = OPTIONS | {"format": "which it ignores"}
    return [
        StageType(
            kind="diffusion", takes=(Text, Media), gives=(Media,), load=Painter, options=options
        )
    ]
