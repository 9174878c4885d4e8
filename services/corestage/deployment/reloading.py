"""What a running server can take from a changed config."""

from dataclasses import asdict

from corestage.deployment.blueprint import Blueprint
from corestage_stages import InvalidRequest

# The ports' listeners and the job store are made once, with the rest of `[server]` and with these.
_FIXED_LIMITS = ("streams", "connections", "idle_seconds")
_CHANGEABLE_SERVER_KEYS = {"load_on_demand", "memory_bytes", "turn_model", "drain_seconds"}


def check_reloadable(running: Blueprint, changed: Blueprint) -> None:
    before, after = _fixed(running), _fixed(changed)
    if keys := [key for key in before if before[key] != after[key]]:
        raise InvalidRequest(f"only a restart can change {' and '.join(keys)}")


def _fixed(blueprint: Blueprint) -> dict[str, object]:
    server = blueprint.server.model_dump(exclude=_CHANGEABLE_SERVER_KEYS)
    limits = asdict(blueprint.limits)
    return {
        **{f"server.{key}": value for key, value in server.items()},
        **{f"limits.{key}": limits[key] for key in _FIXED_LIMITS},
        "the API keys": blueprint.server.security.keys,
    }
