"""A diffusion stage whose ranks are threads, as a process takes seconds to import diffusers."""

import os
import threading
from contextlib import suppress
from dataclasses import replace
from unittest import mock

from corestage_diffusers import worker
from corestage_diffusers.loading import Loader
from corestage_diffusers.ranks import Ranks
from corestage_diffusers.stage import DiffusionStage
from corestage_stages import StageSpec


def stage_in_threads(folder, precision="float32", ranks=1, **settings):
    lock, load = threading.Lock(), Loader.load

    def load_in_turn(*arguments):
        with lock:  # the libraries patch torch as they load
            return load(*arguments)

    settings["tp_size"] = str(ranks)
    with (
        mock.patch.object(Ranks, "_launch", _RankThread),
        mock.patch.object(Loader, "load", load_in_turn),
    ):
        return DiffusionStage(StageSpec(model=str(folder), precision=precision, settings=settings))


class _RankThread:
    """In place of a rank's `Popen`. It ends when the stage closes its channel."""

    def __init__(self, config, pinning):
        self.pid = os.getpid()
        inherited = replace(
            config,
            channel=os.dup(config.channel),
            peers=list(map(os.dup, config.peers)),
            shared_memory=os.dup(config.shared_memory),
            semaphores=list(map(os.dup, config.semaphores)),
        )
        self._thread = threading.Thread(target=self._serve, args=[inherited], daemon=True)
        self._thread.start()

    def _serve(self, config):
        with suppress(EOFError, OSError):
            worker.serve(config)

    def poll(self):
        return None if self._thread.is_alive() else 1

    def kill(self):
        pass

    def wait(self):
        return 1
