"""The paper's own locator (section 2.2.1)."""

from typing import Any

import numpy as np
from numba import njit
from scipy import sparse
from sklearn.svm import LinearSVC

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.features.rows import Rows, in_parts
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.geolocation.coding.hierarchy import Codes
from streetnet_platform.geolocation.coding.ksvd import as_sparse
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator

SVM_VECTORS = 60_000


class LabelVectors(Locator):
    """Each of a photo's m codes gets its SVM class. The nearest label vector by Hamming wins."""

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        cell = LocationCells(self.n_cells, self.cells).fit(positions).labels_
        vectors, photo = sample_codes(photos.codes["image"], SVM_VECTORS, self.random_state)
        self.weights_, self.offsets_ = fit_svm(vectors, cell[photo])

    def embed(self, photos: Entries) -> Array:
        return label_vectors(photos.codes["image"], self.weights_, self.offsets_)

    def similarity(self, photos: Entries) -> Floats:
        return agreement(self.embed(photos), self.gallery_)


def sample_pairs(photos: int, subspaces: int, count: int, seed: int) -> tuple[Ints, Ints]:
    """Distinct pairs of a photo and a subspace."""
    total = photos * subspaces
    drawn = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
    photo, subspace = np.divmod(np.sort(drawn), subspaces)
    return photo, subspace


def sample_codes(codes: Codes, count: int, seed: int) -> tuple[sparse.csr_array, Ints]:
    """Some codes, and the photo that each belongs to."""
    photo, subspace = sample_pairs(len(codes), codes.columns.shape[1], count, seed)

    def drawn(rows: Rows, pairs: slice) -> Array:
        read, at = np.unique(photo[pairs], return_inverse=True)
        return np.asarray(rows[read][at, subspace[pairs]])

    columns, values = (
        np.vstack([drawn(rows, pairs) for pairs in in_parts(len(photo))])
        for rows in (codes.columns, codes.values)
    )
    vectors = as_sparse(columns, values, codes.width)
    vectors.sum_duplicates()
    return vectors, photo


def fit_svm(vectors: Any, classes: Ints) -> tuple[Floats, Floats]:
    """Weights (width, classes) and offsets, one class against the rest."""
    if len(np.unique(classes)) < 2:
        return np.zeros((vectors.shape[1], 1), np.float32), np.zeros(1, np.float32)
    svm = LinearSVC(dual=False, tol=1e-3).fit(vectors, classes)
    sides = (-1, 1) if len(svm.classes_) == 2 else (1,)  # with two classes it keeps one side only
    weights = np.hstack([side * svm.coef_.T for side in sides], dtype=np.float32)
    return weights, np.hstack([side * svm.intercept_ for side in sides], dtype=np.float32)


def label_vectors(codes: Codes, weights: Floats, offsets: Floats) -> Array:
    """(photos, m) classes."""
    labels = [(batch.matrix() @ weights + offsets).argmax(axis=1) for batch in codes.batches()]
    return np.concatenate(labels, dtype=np.uint8, casting="unsafe").reshape(len(codes), -1)


@njit(cache=True)
def agreement(queries: Array, gallery: Array) -> Floats:
    """The share of equal entries in each pair of label vectors."""
    shares = np.empty((len(queries), len(gallery)), np.float32)
    for query, photo in np.ndindex(len(queries), len(gallery)):
        equal = 0
        for entry in range(queries.shape[1]):
            equal += queries[query, entry] == gallery[photo, entry]
        shares[query, photo] = equal / queries.shape[1]
    return shares
