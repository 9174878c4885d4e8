"""The Hugging Face hub: its library, why a download failed, and receipts for our own downloads.

The hub's cache is shared with other programs, and does not say who filled it. So we leave an empty
file for each download, in the folder that the library sets aside for such things.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

import xxhash

from corestage_runtime.machine.disk import causes, is_full, is_read_only
from corestage_stages import Unavailable

log = logging.getLogger(__name__)


def library() -> ModuleType:
    """huggingface_hub, which is slow to import and reads its switches as it loads."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants
    import huggingface_hub.errors

    return huggingface_hub


def hub_cache() -> Path:
    return Path(library().constants.HF_HUB_CACHE)


@contextmanager
def offline() -> Iterator[None]:
    """For the whole process, so it is for commands and not for a server."""
    constants = library().constants
    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


@contextmanager
def downloading(what: str, model: str, pull_as: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors share no base class with its HTTP library's
        raise Unavailable(
            f"could not download {what} from {model}{_explain(error, model)}, "
            f"then run `corestage pull {pull_as or model}`"
        ) from error


def _explain(error: Exception, model: str) -> str:
    hub = library()
    if is_full(error):
        return (
            f": the disk that holds {hub_cache()} is full (No space left); "
            "make room with `corestage rm`, or move the cache with HF_HOME"
        )
    if any(isinstance(cause, hub.errors.GatedRepoError) for cause in causes(error)):
        page = f"https://huggingface.co/{model}"
        if hub.get_token():
            return (
                ": the model is gated, and the token in use has no access to it; accept its terms "
                f"at {page}, and see that HF_TOKEN is that account's and may read gated models"
            )
        return (
            f": the model is gated; accept its terms at {page}, "
            "and set HF_TOKEN to an access token of that account"
        )
    if isinstance(error, hub.errors.RepositoryNotFoundError):
        return (
            ": the hub has no such model, or it is private; "
            "check the name, or set HF_TOKEN to a token that may read it"
        )
    if isinstance(error, OSError) and error.filename and is_read_only(error):
        return (
            f": {error.filename} cannot be written ({error.strerror}); "
            "set HF_HOME to a folder that can"
        )
    cause = " ".join(str(error.__cause__ or error).split())[:200]
    if hub.constants.HF_HUB_OFFLINE:
        return f" ({cause}); check the name, and unset HF_HUB_OFFLINE"
    if getattr(getattr(error, "response", None), "status_code", None) == 401:
        return f" ({cause}); the hub wants a valid HF_TOKEN: set one"
    return f" ({cause}); check the name and the network"


def record_download(file: Path) -> None:
    _leave(download_receipt(file))
    mark_changed()


def mark_changed() -> None:
    """A running server watches the time of the cache's folder."""
    with suppress(OSError):
        os.utime(hub_cache())


def download_receipt(file: Path) -> Path:
    """It exists if we downloaded this file of a snapshot, and nobody has replaced it since."""
    return _receipt(file, str(int(file.lstat().st_mtime)))


def record_absence(file: Path) -> None:
    """The hub has no such file at that snapshot's revision, so we need not ask again."""
    _leave(_receipt(file, "absent"))


def is_absent(file: Path) -> bool:
    return os.path.exists(_receipt(file, "absent"))


def _receipt(file: Path, fact: str) -> Path:
    within = os.path.relpath(file.parent.resolve() / file.name, hub_cache().resolve())
    name = xxhash.xxh3_128_hexdigest(os.fsencode(f"{within}:{fact}"))
    return Path(library().constants.HF_ASSETS_CACHE, "corestage", "receipts", "default", name)


def _leave(receipt: Path) -> None:
    try:
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    except OSError as error:
        log.debug("cannot keep a receipt of the download: %s", error)
