"""Reads the checkpoints of PyTorch before 1.6, in which PlacesNet was published.

PyTorch itself opens that format only by letting the file run code. It is five pickles in a row,
followed by the length and the bytes of each storage that the last one lists.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

HEADER_PICKLES = 3
STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _TensorsOnly(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storages: dict[str, Tensor]) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch" | "torch.cuda", _ if name in STORAGES:
                return STORAGES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda flat, start, shape, steps, *_: flat.as_strided(shape, steps, start)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(f"{module}.{name}")

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, length, view = pid
        if key not in self.storages:
            self.storages[key] = torch.zeros(length, dtype=dtype)
        if view:
            raise ValueError("it has storage views, which are not read")
        return self.storages[key]


def is_old_checkpoint(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == pickle.PROTO


def read_old_checkpoint(path: Path) -> Any:
    storages: dict[str, Tensor] = {}
    with path.open("rb") as file:
        *_, saved, keys = (_TensorsOnly(file, storages).load() for _ in range(HEADER_PICKLES + 2))
        for storage in map(storages.pop, keys):
            length = int.from_bytes(file.read(8), "little")
            filled = file.readinto(storage.view(torch.uint8).numpy().data)
            if (length, filled) != (len(storage), storage.nbytes):
                raise ValueError("it is cut off, or damaged")
    return saved
