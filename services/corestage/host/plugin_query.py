"""Ask about a plugin in another environment: `PLUGIN`, or `PLUGIN MODEL SETTINGS` to pull.

It prints one JSON object: the plugin's declarations, or an `error`.
"""

import json
import os
import sys
from typing import Any

_HOST_NEEDS = "grpcio grpcio-health-checking grpcio-reflection numpy pluggy protobuf"


def _run(name: str, *pulling: str) -> dict[str, Any]:
    try:
        import corestage.host.process  # noqa: F401
    except ImportError as error:
        return {"error": f"{error}; install these there: {_HOST_NEEDS}"}
    from corestage.wire.status import explain_in_full
    from corestage_stages.discovery import plugin_named

    try:
        plugin = plugin_named(name)
        if pulling:
            plugin.pull(pulling[0], json.loads(pulling[1]))
    except Exception as error:
        return {"error": explain_in_full(error)}
    stages = [
        {key: value for key, value in vars(stage).items() if not callable(value)}
        for stage in plugin.stages
    ]
    return {"distribution": plugin.distribution, "stages": stages}


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as report:
        os.dup2(2, 1)  # for what the plugin prints
        json.dump(_run(*sys.argv[1:]), report, default=lambda item_type: item_type.__name__)
