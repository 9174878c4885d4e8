"""Tensors mapped from files: read only when touched, and shared between processes."""

import json
import mmap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open

from corestage_runtime.arrays import Array
from corestage_runtime.native import HEADER, LIBRARY
from corestage_runtime.weights.cache import derived, in_huge_pages
from corestage_stages import InvalidRequest

# ml_dtypes would add 0.6 s to every start.
BFLOAT16 = np.dtype("V2")
"""The dtype of stored bfloat16. numpy cannot compute with it, so use `widened`."""
_DTYPES = {"BF16": BFLOAT16, "F16": np.dtype("<f2"), "F32": np.dtype("<f4")}
_ALIGNMENT = 64  # bytes: a cache line


def widened(array: Array) -> Array:
    """In float32, from any stored type."""
    if array.dtype == BFLOAT16:
        return np.left_shift(array.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return array.astype(np.float32, copy=False)


class Tensors(dict[str, Array]):
    """Arrays by name. One that is missing is an `InvalidRequest`."""

    def __missing__(self, name: str) -> Array:
        raise InvalidRequest(f"the checkpoint has no float tensor {name}")

    def check(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse a tensor of another shape."""
        if (found := self[name].shape) != shape:
            raise InvalidRequest(f"{name} has shape {found}, but the config says {shape}")

    def floats(self, name: str, shape: tuple[int, ...] | None = None) -> Array:
        """In float32, and checked against `shape`."""
        if shape:
            self.check(name, shape)
        return np.require(widened(self[name]), np.float32, ["C", "A"])

    def optional(self, name: str) -> Array | None:
        """`floats`, or None if it is missing."""
        return self.floats(name) if name in self else None

    @classmethod
    def stored(cls, paths: Iterable[Path]) -> Self:
        """The float tensors of safetensors files. That library's own reader would copy them."""
        tensors = cls()
        for path in paths:
            try:
                safe_open(path, "numpy")  # checks every offset
            except SafetensorError as error:
                raise InvalidRequest(f"{path} is damaged: {error}") from error
            with path.open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            start = 8 + int.from_bytes(data[:8], "little")
            for name, entry in json.loads(data[8:start]).items():
                if name != "__metadata__" and (dtype := _DTYPES.get(entry["dtype"])):
                    offset = start + entry["data_offsets"][0]
                    tensors[name] = np.ndarray(entry["shape"], dtype, data, offset)
        return tensors

    @classmethod
    def derived(
        cls,
        name: str,
        sources: Sequence[Path],
        code: Sequence[str | Path],
        make: Callable[[], Iterable[tuple[str, Array]]],
    ) -> Self:
        """The named arrays that `make` gives, kept in the cache as by the function `derived`.

        `code` need name only the plugin's own modules, as a change in the engine always counts.
        """

        def build(folder: Path) -> None:
            index = {}
            with (folder / "tensors.bin").open("wb") as file:
                for key, array in make():
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    index[key] = (array.shape, array.dtype.str, file.tell())
                    file.write(np.ascontiguousarray(array).data)
                file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
            (folder / "index.json").write_text(json.dumps(index))

        folder = derived(name, sources, [*_engine_code(), *code], build)
        data = in_huge_pages(folder / "tensors.bin")
        index = json.loads((folder / "index.json").read_text())
        return cls(
            {k: np.ndarray(shape, dtype, data, at) for k, (shape, dtype, at) in index.items()}
        )


def _engine_code() -> list[Path]:
    """All of ours that may have packed or computed a derived array."""
    root = Path(__file__).parents[1]
    patterns = ("native.py", "audio/mel.py", "ops/*.py", "weights/*.py")
    return [LIBRARY, HEADER, *sorted(path for each in patterns for path in root.glob(each))]
