"""`[server] turn_model`, without which conversations still work."""

import logging
import threading
from functools import cache

from corestage_runtime import model_files
from corestage_runtime.audio import smart_turn
from corestage_runtime.audio.smart_turn import SmartTurn
from corestage_stages import InvalidRequest, Unavailable

log = logging.getLogger(__name__)

_load = cache(SmartTurn)


def load(model: str) -> SmartTurn | None:
    """None if none is named, or if a hub's is not downloaded. Never connects."""
    path = smart_turn.find(model) if model else None
    if model and not (path or smart_turn.is_on_hub(model)):
        raise InvalidRequest(
            f"turn_model: {model} is neither a file nor a folder with {smart_turn.FILE}"
        )
    return _load(path) if path else None


def pull(model: str) -> None:
    if not load(model):
        model_files.pull(model, [smart_turn.FILE])
        load(model)


def try_to_pull(model: str) -> bool:
    try:
        pull(model)
    except Unavailable as error:
        log.warning("conversations will do without Smart Turn: %s", error)
        return False
    return True


def start(model: str) -> None:
    """Load it, or else download it meanwhile: with no network, the hub's client tries for 25 s."""
    if model and not load(model):
        threading.Thread(target=try_to_pull, args=[model], name="turn-model", daemon=True).start()
