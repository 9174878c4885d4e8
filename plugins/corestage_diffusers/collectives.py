"""All-reduce, all-gather and all-to-all between processes, through shared memory.

Each rank writes a piece to its own slot, waits for the others, and reads every slot. There are two
sets of slots, used in turn, so one wait for each piece is enough.
"""

import mmap
import os
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_PIECE = 1 << 18  # floats: few enough to stay in the processor's cache


class Group:
    def __init__(self, rank: int, shared_memory: int, semaphores: Sequence[int]) -> None:
        """Both are descriptors: of a file, and of an eventfd for each rank."""
        self.rank, self.size = rank, len(semaphores)
        self._semaphores, self._turn = semaphores, 0
        os.ftruncate(shared_memory, size := 2 * self.size * _PIECE * 4)
        shared = torch.frombuffer(mmap.mmap(shared_memory, size), dtype=torch.float32)
        self._slots = shared.view(2, self.size, _PIECE)

    def all_reduce(self, x: Tensor) -> Tensor:
        """Sum a contiguous tensor in place. Every rank adds in one order, so all get the same."""
        for piece, slots in self._exchange(x) if self.size > 1 else ():
            if self.rank < 2:  # it holds one of the first two already, which saves a read
                piece += slots[1 - self.rank]
            else:
                torch.add(slots[0], slots[1], out=piece)
            for slot in slots[2:]:
                piece += slot
        return x

    def all_gather(self, x: Tensor) -> Tensor:
        """[ranks, *x.shape]."""
        pieces = [slots.clone() for _, slots in self._exchange(x.contiguous())]
        return torch.cat(pieces, dim=1).view(self.size, *x.shape)

    def all_to_all(self, x: Tensor) -> Tensor:
        """Of a contiguous [ranks, ...], in place: part i goes to rank i, and comes from it."""
        for piece in x.view(self.size, -1).split(_PIECE // self.size, dim=1):
            piece.copy_(self._share(piece)[:, self.rank])
        return x

    def _exchange(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for piece in x.view(-1).split(_PIECE):
            yield piece, self._share(piece)

    def _share(self, piece: Tensor) -> Tensor:
        """Every rank's piece."""
        self._turn ^= 1
        slots = self._slots[self._turn, :, : piece.numel()].view(self.size, *piece.shape)
        slots[self.rank] = piece
        self._barrier()
        return slots

    def _barrier(self) -> None:
        for rank, semaphore in enumerate(self._semaphores):
            if rank != self.rank:
                os.eventfd_write(semaphore, 1)
        for _ in range(self.size - 1):
            os.eventfd_read(self._semaphores[self.rank])
