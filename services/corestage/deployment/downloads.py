"""Download what a server needs, before it starts or reloads."""

import logging

from corestage.deployment import turn_model
from corestage.deployment.blueprint import Blueprint
from corestage_stages import Unavailable

log = logging.getLogger(__name__)


def pull_for_serving(blueprint: Blueprint) -> Blueprint:
    """Gives what can be served: a server does without a lazy diarization stage it cannot get."""
    turn_model.start(blueprint.server.turn_model)
    lacking = []
    for stage in blueprint.local_stages:
        try:
            stage.pull()
        except Unavailable as error:
            if not (stage.diarizes and stage.config.lazy):
                raise
            log.warning("speakers will not be told apart: %s", error)
            lacking.append(stage.name)
    return blueprint.without(lacking)
