"""Arrays that are too large to hold: read, and written, a few rows at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from streetnet_platform.common.arrays import Array, Ints
from streetnet_platform.common.files import require_space

ROWS_PER_READ = 8192


class Readable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: Ints, /) -> Array: ...


@dataclass(frozen=True)
class StoredArray:
    """A `.npy` file. Unlike a memory map, it holds no memory and travels to a worker as a path."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int

    @classmethod
    def at(cls, path: Path) -> StoredArray:
        mapped = np.load(path, mmap_mode="r")
        return cls(path, mapped.shape, mapped.dtype, mapped.offset)

    def __getitem__(self, slots: Ints) -> Array:
        rows = np.empty((len(slots), *self.shape[1:]), self.dtype)
        runs = np.flatnonzero(np.diff(slots, prepend=-2) != 1).tolist()
        with self.path.open("rb") as stream:
            for first, past in zip(runs, [*runs[1:], len(slots)], strict=False):
                stream.seek(self.offset + int(slots[first]) * rows[0].nbytes)
                stream.readinto(rows[first:past].data)
        return rows


@dataclass(frozen=True)
class Subset:
    """Some rows of an array, copied only when they are read."""

    array: Readable
    rows: Ints

    @classmethod
    def of(cls, source: Readable, rows: Ints | slice = slice(None)) -> Subset:
        if isinstance(source, Subset):
            return cls(source.array, source.rows[rows])
        return cls(source, np.arange(source.shape[0])[rows])

    @classmethod
    def at(cls, path: Path) -> Subset:
        return cls.of(StoredArray.at(path))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.array.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | slice) -> Array:
        return np.asarray(self.array[self.rows[rows]])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self[:]


Rows = Array | Subset


def in_parts(count: int, size: int = ROWS_PER_READ) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def sampled(count: int, most: int, seed: int) -> Ints:
    """All of `count` rows, or `most` of them drawn by lot. They are in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


@contextmanager
def row_writer(path: Path, count: int) -> Iterator[Callable[[Array], None]]:
    """Gives a function that appends to a `.npy` file of `count` rows."""
    with path.open("wb") as stream:

        def append(rows: Array) -> None:
            rows = np.ascontiguousarray(rows)
            if not stream.tell():
                require_space(path.parent, count * rows[0].nbytes)
                shape = {"shape": (count, *rows.shape[1:])}
                write_array_header_1_0(stream, header_data_from_array_1_0(rows) | shape)
            stream.write(rows.data)

        yield append
