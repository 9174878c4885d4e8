"""The life of a rank. The first runs the pipeline; the others only share its transformer."""

import logging
import pickle
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from corestage_diffusers import heap
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader, blocks_of
from corestage_diffusers.renderer import Renderer
from corestage_diffusers.seat import CANCEL, DONE, READY, Seat
from corestage_runtime.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import CorestageError, InvalidRequest

log = logging.getLogger(__name__)

_BETWEEN_STEPS = 2.0  # seconds, past which the render has ended


class Cancelled(Exception):
    pass


def serve(seat: Seat) -> None:
    line = Connection(seat.line)
    try:
        torch.set_num_threads(seat.threads)
        torch.set_grad_enabled(False)
        group = Group(seat.number, seat.memory, seat.bells)
        peers: list[Connection] = [Connection(peer) for peer in seat.peers]
        loader = Loader(Checkpoint(seat.model), seat.precision, group, seat.compiled)
        if seat.number:
            _follow(loader, group, line, peers[0])
        else:
            _lead(loader, group, line, peers)
    except EOFError:  # the stage or the first rank has gone, and the stage will say which
        line.recv()
    except CorestageError as error:
        line.send([error])
    except Exception as error:
        log.exception("rank %d failed", seat.number)
        line.send([CorestageError(f"rank {seat.number}: {type(error).__name__}: {error}")])


def _lead(loader: Loader, group: Group, line: Connection, peers: list[Connection]) -> None:
    def stop_if_cancelled(*_: object) -> None:
        if line.poll():
            raise Cancelled

    def relay(call: object) -> None:
        for peer in peers:
            peer.send_bytes(pickle.dumps(call))  # `send` would move tensors to named shared memory

    components = {name: loader.load(name) for name in loader.checkpoint.components}
    for name, component in components.items():
        if name in DENOISERS:
            _stop_together(component, group, line)
        elif isinstance(component, torch.nn.Module):
            for layers in component.modules():
                for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                    layer.register_forward_pre_hook(stop_if_cancelled)
    renderer = Renderer(loader.checkpoint, components, relay)
    line.send(READY)
    while True:
        if (order := line.recv()) == CANCEL:
            continue
        try:
            with suppress(Cancelled):
                renderer.render(order, line.send)
        except InvalidRequest as error:
            line.send(error)
        line.send(DONE)
        heap.give_back()


def _follow(loader: Loader, group: Group, line: Connection, leader: Connection) -> None:
    denoisers = {n: loader.load(n) for n in loader.checkpoint.components if n in DENOISERS}
    for denoiser in denoisers.values():
        _stop_together(denoiser, group, line)
    line.send(READY)
    while True:
        if not leader.poll(_BETWEEN_STEPS):
            heap.give_back()
        name, arguments, keywords = pickle.loads(leader.recv_bytes())
        with suppress(Cancelled):
            denoisers[name](*arguments, **keywords)


def _stop_together(denoiser: torch.nn.Module, group: Group, line: Connection) -> None:
    """Ranks must leave at the same block, or one would wait for another for ever."""

    def vote(*_: object) -> None:
        if group.all_gather(torch.tensor([float(line.poll())])).any():
            raise Cancelled

    for block in blocks_of(denoiser):
        block.register_forward_pre_hook(vote)
