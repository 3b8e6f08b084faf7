"""Finding a query's most similar unit vectors: exactly in an array, or through a FAISS index."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.features.rows import in_parts, sampled

MATCHES = 50
# The score of a photo that a limit on the search leaves out.
HIDDEN = -100.0
TRAINING_ROWS, ROWS_PER_LIST = 40_000, 2000
# Learned vectors form only loose clusters, so many lists are scanned. A row costs 4 bits for each
# 4 of its numbers, and takes nanoseconds.
SCANNED_ROWS = 500_000
NUMBERS_PER_CODE = 4
# The scan keeps this many times the rows that are wanted, and bytes then score those closely.
REFINED = 4


def best_first(scores: Floats, count: int = MATCHES) -> tuple[Ints, Floats]:
    """The columns of each row's highest scores, in order, and those scores."""
    count = min(count, scores.shape[1])
    top = np.array([np.sort(np.argpartition(-row, count - 1)[:count]) for row in scores])
    order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
    rows = np.take_along_axis(top, order, 1)
    return rows, np.take_along_axis(scores, rows, 1)


class VectorIndex:
    """Inverted lists of short codes, and a byte per number. It is saved as an array of bytes."""

    dtype = np.dtype(np.uint8)

    def __init__(self, index: Any) -> None:
        self.index = index

    @classmethod
    def trained(cls, sample: Floats, count: int) -> VectorIndex:
        """An empty one for about `count` vectors such as these."""
        import faiss

        lists = min(max(count // ROWS_PER_LIST, 16), len(sample) // 8 + 1)
        sample = _padded(np.tile(sample, (16 // len(sample) + 1, 1)))  # a code has 16 values
        codes = sample.shape[1] // NUMBERS_PER_CODE
        layout = f"IVF{lists},PQ{codes}x4fs,Refine(SQ8)"
        index: Any = faiss.index_factory(sample.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        scan: Any = faiss.downcast_index(index.base_index)
        scan.cp.min_points_per_centroid = scan.pq.cp.min_points_per_centroid = 1  # or it warns
        index.train(sample)
        return cls(index)

    @classmethod
    def restored(cls, saved: Array) -> VectorIndex:
        import faiss

        return cls(faiss.deserialize_index(saved))

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        import faiss

        return np.asarray(faiss.serialize_index(self.index))

    def __len__(self) -> int:
        return int(self.index.ntotal)

    def __getitem__(self, rows: Ints) -> Floats:
        """Nearly the vectors that were added, with any padding."""
        return np.asarray(self.index.reconstruct_batch(rows.ravel()).reshape(*rows.shape, -1))

    def nearest(self, queries: Floats, count: int) -> tuple[Ints, Floats]:
        import faiss

        scan, count = faiss.extract_index_ivf(self.index), min(count, len(self))
        share = max(SCANNED_ROWS, REFINED * count) / len(self)
        scan.nprobe, self.index.k_factor = math.ceil(min(share, 1) * scan.nlist), REFINED
        scores, rows = self.index.search(_padded(queries), count)
        return rows.clip(0), np.where(rows < 0, np.float32(HIDDEN), scores)


# A gallery's vectors.
Held = Floats | VectorIndex


def _padded(vectors: Floats) -> Floats:
    spare = -vectors.shape[-1] % (2 * NUMBERS_PER_CODE)
    return np.pad(vectors.astype(np.float32, copy=False), [(0, 0), (0, spare)])


def hold(vectors_of: Callable[[Ints | slice], Floats], count: int, indexed: bool) -> Held:
    """`vectors_of` makes some rows' vectors. An index never has all of them in memory."""
    if not indexed:
        return vectors_of(slice(None))
    index = VectorIndex.trained(vectors_of(sampled(count, TRAINING_ROWS, 0)), count)
    for rows in in_parts(count):
        extended(index, vectors_of(rows))
    return index


def extended(held: Held, vectors: Floats) -> Held:
    if not isinstance(held, VectorIndex):
        return np.concatenate([held, vectors])
    held.index.add(_padded(vectors))
    return held


def nearest(held: Held, queries: Floats, count: int) -> tuple[Ints, Floats]:
    """Each query's best rows, in order, and their inner products with it."""
    if isinstance(held, VectorIndex):
        return held.nearest(queries, count)
    return best_first(queries @ held.T, count)


def products(held: Held, queries: Floats, rows: Ints) -> Floats:
    """Of each query with its own rows."""
    return np.array([held[own][:, : len(q)] @ q for q, own in zip(queries, rows, strict=True)])
