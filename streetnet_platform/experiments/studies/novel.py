"""Grouping photos of places that a model never saw (the paper's section 3.4.3)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.geolocation.coding.hierarchy import Encoder
from streetnet_platform.geolocation.coding.ksvd import as_sparse
from streetnet_platform.geolocation.coding.prior import cluster_count, normalised_cuts
from streetnet_platform.geolocation.locators.paper import (
    SVM_VECTORS,
    fit_svm,
    label_vectors,
    sample_codes,
)
from streetnet_platform.geolocation.search import best_first
from streetnet_platform.settings.geolocation import GeolocationSettings

NEIGHBOURS = 4
METHODS = ("similarity vectors", "raw features", "chance")


@dataclass(frozen=True)
class Places:
    features: Floats
    positions: Floats
    group: Ints
    cell: Ints

    @classmethod
    def of(
        cls, features: Floats, positions: Floats, groups: Array, options: GeolocationSettings
    ) -> Places:
        cells = LocationCells(max(4, cluster_count(len(features), options.clusters)), options.cells)
        return cls(features, positions, pd.factorize(groups)[0], cells.fit(positions).labels_)

    def take(self, rows: Array) -> Places:
        return Places(self.features[rows], self.positions[rows], self.group[rows], self.cell[rows])


def halved(
    places: Places, options: GeolocationSettings, trial: int
) -> dict[str, tuple[float, Floats]]:
    """Learn from a random half of the cells, and group the photos of the rest."""
    order = np.random.default_rng([options.seed, trial]).permutation(places.cell.max() + 1)
    known = order[places.cell] % 2 == 0
    return group_novel(places.take(known), places.take(~known), options, trial)


def group_novel(
    known: Places, novel: Places, options: GeolocationSettings, trial: int = 0
) -> dict[str, tuple[float, Floats]]:
    """Per method: the clustering accuracy, and each photo's mean km to its four neighbours."""
    own = options.model_copy(update={"clusters": max(2, len(np.unique(known.cell)))})
    encoder = Encoder.learned(known.features, known.positions, own)
    vectors, photo = sample_codes(encoder.encode(known.features), SVM_VECTORS, options.seed)
    weights, offsets = fit_svm(vectors, known.cell[photo])
    labels = label_vectors(encoder.encode(novel.features), weights, offsets)
    # With a column per subspace and class, Euclidean distance ranks as Hamming distance does.
    columns = labels + len(offsets) * np.arange(labels.shape[1])
    one_hot = as_sparse(columns, np.ones(labels.shape), labels.shape[1] * len(offsets)).toarray()
    raw = normalize(novel.features - known.features.mean(axis=0))
    noise = np.random.default_rng([options.seed, trial]).normal(size=(len(raw), 16))
    spaces = zip(METHODS, (one_hot, raw, normalize(noise)), strict=True)
    return {method: _scores(space, novel, options.seed) for method, space in spaces}


def _scores(vectors: Floats, novel: Places, seed: int) -> tuple[float, Floats]:
    """A photo's neighbours are from other groups, or its own panorama would do."""
    clusters = normalised_cuts(vectors, len(np.unique(novel.cell)), seed)
    similarity = np.where(novel.group[:, None] == novel.group, -np.inf, vectors @ vectors.T)
    nearest = best_first(similarity, NEIGHBOURS)[0]
    errors_km = distance_km(novel.positions[nearest], novel.positions[:, None]).mean(axis=1)
    return clustering_accuracy(novel.cell, clusters), errors_km


def clustering_accuracy(truth: Ints, clusters: Ints) -> float:
    """The share that is right under the best one-to-one matching of clusters to cells."""
    counts = contingency_matrix(truth, clusters)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))
