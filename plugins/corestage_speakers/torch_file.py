"""Read the tensors that `torch.save` wrote, without torch and without running the file's code."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from corestage_runtime import Array
from corestage_stages import InvalidRequest


def read_state_dict(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            return dict(_Unpickler(archive).load())
    except Exception as error:  # a damaged pickle can raise almost anything
        raise InvalidRequest(f"{path} is not a PyTorch file of plain tensors: {error}") from error


def _tensor(storage: Array, offset: int, shape: list[int], strides: list[int], *_: object) -> Array:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [n * size for n in strides])


_ALLOWED = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.FloatStorage": "<f4",
    "torch.LongStorage": "<i8",
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._root = archive, archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self._root}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> Array:
        _, dtype, key, *_ = storage
        return np.frombuffer(self._archive.read(f"{self._root}/data/{key}"), dtype)
