"""A rank's process. Rank 0 runs the pipeline; the others only share its transformer."""

import json
import logging
import pickle
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from corestage_diffusers import heap
from corestage_diffusers.channel import Channel
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader, blocks_of
from corestage_diffusers.protocol import DONE, READY, Failure, RankConfig
from corestage_diffusers.renderer import Renderer
from corestage_diffusers.request import RenderRequest
from corestage_shared.pictures.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import CorestageError, InvalidRequest, Notice

log = logging.getLogger(__name__)

_BETWEEN_STEPS = 2.0  # seconds, past which the render has ended


class Cancelled(Exception):
    pass


def serve(config: RankConfig) -> None:
    channel = Channel(config.channel, blocking=True)
    try:
        torch.set_num_threads(config.threads)
        torch.set_grad_enabled(False)
        group = Group(config.rank, config.shared_memory, config.semaphores)
        peers: list[Connection] = [Connection(peer) for peer in config.peers]
        checkpoint = Checkpoint(config.model, config.settings)
        loader = Loader(checkpoint, config.precision, group, config.compiled, config.settings)
        if config.rank:
            _follow(loader, group, channel, peers[0])
        else:
            _lead(loader, group, channel, peers)
    except EOFError:  # the stage or rank 0 has gone, and the stage will say which
        channel.receive()
    except CorestageError as error:
        channel.send(Failure(error))
    except Exception as error:
        log.exception("rank %d failed", config.rank)
        cause = f"rank {config.rank}: {type(error).__name__}: {error}"
        channel.send(Failure(CorestageError(cause)))


def _lead(loader: Loader, group: Group, channel: Channel, peers: list[Connection]) -> None:
    def stop_if_cancelled(*_: object) -> None:
        if channel.poll():
            raise Cancelled

    def relay(call: object) -> None:
        for peer in peers:
            peer.send_bytes(pickle.dumps(call))  # `send` would move tensors to named shared memory

    components = {name: loader.load(name) for name in loader.checkpoint.components}
    for name, component in components.items():
        if name in DENOISERS:
            _stop_together(component, group, channel)
        elif isinstance(component, torch.nn.Module):
            for layers in component.modules():
                for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                    layer.register_forward_pre_hook(stop_if_cancelled)
    renderer = Renderer(loader.checkpoint, components, relay)
    if loader.automatic:
        for name, choice in loader.choices.items():
            channel.send(Notice(f"the {name} runs in {choice}"))
    channel.send(READY)
    while True:
        if not isinstance(request := channel.receive(), RenderRequest):
            continue  # CANCEL, for a render that has ended
        try:
            with suppress(Cancelled):
                renderer.render(request, channel.send)
        except InvalidRequest as error:
            channel.send(error)
        channel.send(DONE)
        heap.give_back()


def _follow(loader: Loader, group: Group, channel: Channel, leader: Connection) -> None:
    denoisers = {n: loader.load(n) for n in loader.checkpoint.components if n in DENOISERS}
    for denoiser in denoisers.values():
        _stop_together(denoiser, group, channel)
    channel.send(READY)
    while True:
        if not leader.poll(_BETWEEN_STEPS):
            heap.give_back()
        name, arguments, keywords = pickle.loads(leader.recv_bytes())
        with suppress(Cancelled):
            denoisers[name](*arguments, **keywords)


def _stop_together(denoiser: torch.nn.Module, group: Group, channel: Channel) -> None:
    """Ranks must leave at the same block, or one would wait for another for ever."""

    def vote(*_: object) -> None:
        if group.all_gather(torch.tensor([float(channel.poll())])).any():
            raise Cancelled

    for block in blocks_of(denoiser):
        block.register_forward_pre_hook(vote)


if __name__ == "__main__":
    serve(RankConfig(**json.loads(sys.argv[1])))
