"""Two layers of sparse coding with max pooling between them (the paper's section 2.2)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numba import njit
from scipy import sparse

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.state import (
    State,
    estimator_state,
    load_state,
    restore_estimator,
    save_state,
)
from streetnet_platform.features.rows import Rows, Subset, in_parts, row_writer
from streetnet_platform.geolocation.coding.ksvd import KSvd, as_sparse
from streetnet_platform.geolocation.coding.prior import GeometricPrior, fit_prior
from streetnet_platform.settings.geolocation import GeolocationSettings

SAMPLE_VECTORS = 30_000
BATCH_VECTORS = 60_000
PHOTOS_PER_TASK = 2000
WINDOW = 3
# Each takes the number of the fold whose training rows it learned from.
PRIOR_FILE, ENCODER_FILE = "prior-{}.npz", "encoder-{}.npz"
CODE_FILES = ("columns-{}.npy", "values-{}.npy")


@dataclass(frozen=True)
class Codes:
    """Per photo and subspace, the non-zeros of both layers. Each sign has its own column."""

    columns: Rows  # (photos, m, entries)
    values: Rows
    width: int

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, rows: Ints | slice) -> Codes:
        return Codes(Subset.of(self.columns, rows), Subset.of(self.values, rows), self.width)

    def matrix(self, per_photo: bool = False) -> sparse.csr_array:
        """A row per photo and subspace, or one per photo that sums its subspaces."""
        rows = len(self) * (1 if per_photo else self.columns.shape[1])
        columns, values = (part[:].reshape(rows, -1) for part in (self.columns, self.values))
        return as_sparse(columns, values, self.width)

    def batches(self) -> Iterator[Codes]:
        return map(self.take, in_parts(len(self), max(1, BATCH_VECTORS // self.columns.shape[1])))

    def pooled(self) -> Floats:
        """One unit vector per photo: the root of each column's sum over the subspaces."""
        sums = np.vstack([batch.matrix(per_photo=True).toarray() for batch in self.batches()])
        sums /= np.maximum(sums.sum(axis=1, keepdims=True), 1e-20)
        return np.asarray(np.sqrt(sums, out=sums))


@dataclass(frozen=True)
class Encoder:
    """Features to codes. The N·m projections never all exist at once."""

    prior: GeometricPrior
    first: KSvd
    second: KSvd

    @classmethod
    def on(cls, prior: GeometricPrior, options: GeolocationSettings) -> Encoder:
        first, second = (
            KSvd(atoms, options.non_zeros, random_state=options.seed) for atoms in options.atoms
        )
        return cls(prior, first, second)

    @classmethod
    def learned(cls, features: Floats, positions: Floats, options: GeolocationSettings) -> Encoder:
        return cls.on(fit_prior(features, positions, options), options).fit(features)

    @property
    def subspaces(self) -> int:
        return int(np.prod(self.prior.axes_.shape[:2]))

    @property
    def width(self) -> int:
        return 2 * (self.first.atoms + self.second.atoms)

    def fit(self, features: Rows) -> Encoder:
        """Learn both dictionaries from a sample: many photos, with a few paths of each."""
        rng = np.random.default_rng(self.first.random_state)
        paths, samples = self.prior.axes_.shape[:2]
        photos = rng.permutation(len(features))[: SAMPLE_VECTORS // samples]
        per_photo = min(paths, SAMPLE_VECTORS // samples // len(photos))
        parts = []
        for rows in np.array_split(photos, -(-len(photos) * self.subspaces // BATCH_VECTORS)):
            some = rng.random((len(rows), paths)).argsort(axis=1)[:, :per_photo]
            parts.append(self.prior.transform(features[rows])[np.arange(len(rows))[:, None], some])
        projections = np.concatenate(parts)
        self.first.fit(projections.reshape(-1, projections.shape[-1]))
        self.second.fit(self._first_layer(projections)[2])
        return self

    def encode(self, features: Floats) -> Codes:
        shape = (len(features), self.subspaces, self.first.non_zeros + self.second.non_zeros)
        all_columns, all_values = np.empty(shape, np.int16), np.empty(shape, np.float16)
        for rows in in_parts(len(features), max(1, BATCH_VECTORS // self.subspaces)):
            columns, values, pooled = self._first_layer(self.prior.transform(features[rows]))
            upper_columns, upper_values = _by_sign(*self.second.encode(pooled))
            both = np.hstack([columns, upper_columns + 2 * self.first.atoms])
            all_columns[rows] = both.reshape(-1, *shape[1:])
            all_values[rows] = np.hstack([values, upper_values]).reshape(-1, *shape[1:])
        return Codes(all_columns, all_values, self.width)

    def _first_layer(self, projections: Floats) -> tuple[Array, Floats, sparse.csr_array]:
        samples, d = projections.shape[-2:]
        columns, values = _by_sign(*self.first.encode(projections.reshape(-1, d)))
        pooled = pool_paths(columns, values, samples)
        return columns, values, as_sparse(*pooled, 2 * self.first.atoms)

    def state(self) -> State:
        return {name: estimator_state(estimator) for name, estimator in vars(self).items()}

    @classmethod
    def restored(cls, state: State) -> Encoder:
        first, second = (restore_estimator(KSvd, state[name]) for name in ("first", "second"))
        return cls(restore_estimator(GeometricPrior, state["prior"]), first, second)


def store_codes(
    folder: Path, fold: int, encoder: Encoder, features: Rows, compute: Compute
) -> None:
    """Save the encoder in `folder`, and the codes, which are never all in memory."""
    save_state(encoder.state(), path := folder / ENCODER_FILE.format(fold))
    tasks = (features[rows] for rows in in_parts(len(features), PHOTOS_PER_TASK))
    columns, values = (row_writer(folder / name.format(fold), len(features)) for name in CODE_FILES)
    with columns as add_columns, values as add_values:
        for codes in compute.map(partial(_encode, path), tasks):
            add_columns(codes.columns[:])
            add_values(codes.values[:])


def stored_codes(folder: Path, fold: int) -> tuple[Encoder, Codes]:
    encoder = Encoder.restored(load_state(folder / ENCODER_FILE.format(fold)))
    columns, values = (Subset.at(folder / name.format(fold)) for name in CODE_FILES)
    return encoder, Codes(columns, values, encoder.width)


def _encode(encoder: Path, features: Floats) -> Codes:
    return Encoder.restored(load_state(encoder)).encode(features)


def _by_sign(chosen: Array, coefficients: Floats) -> tuple[Array, Floats]:
    return 2 * chosen + (coefficients < 0), np.abs(coefficients)


@njit(cache=True)
def pool_paths(columns: Array, values: Floats, samples: int) -> tuple[Array, Floats]:
    """Each code's maximum with its neighbours on the path, scaled to unit length.

    Rows come `samples` to a path. As many rows remain.
    """
    count, entries = columns.shape
    pooled_columns = np.zeros((count, WINDOW * entries), np.int16)
    pooled = np.zeros((count, WINDOW * entries), np.float32)
    slot_of = np.full(columns.max() + 1, -1)
    for row in range(count):
        first, used = row - row % samples, 0
        for other in range(max(first, row - 1), min(first + samples, row + 2)):
            for entry in range(entries):
                column = columns[other, entry]
                if slot_of[column] < 0:
                    slot_of[column], pooled_columns[row, used] = used, column
                    used += 1
                pooled[row, slot_of[column]] = max(
                    pooled[row, slot_of[column]], values[other, entry]
                )
        energy = 1e-30
        for slot in range(used):
            energy += pooled[row, slot] ** 2
            slot_of[pooled_columns[row, slot]] = -1
        for slot in range(used):
            pooled[row, slot] /= np.sqrt(energy)
    return pooled_columns, pooled
