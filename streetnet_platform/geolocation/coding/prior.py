"""The geometric prior (the paper's section 2.1): subspaces between appearance and location."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import SpectralClustering
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.errors import InputError, TooFewPhotosError
from streetnet_platform.features.rows import Rows, sampled
from streetnet_platform.geolocation.coding import grassmann
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.settings.geolocation import PRIOR_OPTIONS, GeolocationSettings

PAPER_CLUSTERS, PAPER_DIMENSIONS = 64, 100
MAX_CUT_PHOTOS, MAX_PHOTOS = 5000, 50_000
GRAPH_NEIGHBOURS = 15
# Subspaces this far apart converge slowly, and further steps change no locator's answer much.
MEAN_STEPS = 15
# Shrinkage towards the gallery's covariance, which gives a tiny cluster's PCA its full rank.
SHRINKAGE = 1e-4


def _scale(n_photos: int) -> float:
    """Unset, k and d are the paper's, shrunk alike until a cluster has 2d photos."""
    return min(1.0, float(np.sqrt(n_photos / (2 * PAPER_CLUSTERS * PAPER_DIMENSIONS))))


def cluster_count(n_photos: int, clusters: int | None) -> int:
    return clusters or max(2, round(PAPER_CLUSTERS * _scale(n_photos)))


def prior_size(
    n_photos: int, n_features: int, clusters: int | None, dimensions: int | None
) -> tuple[int, int]:
    """k and d."""
    k = cluster_count(n_photos, clusters)
    d = dimensions or max(2, min(round(PAPER_DIMENSIONS * _scale(n_photos)), n_features // 2))
    if n_photos < max(2 * k, d + 1):
        raise TooFewPhotosError(
            f"{n_photos} training photos are too few for {k} clusters of {d} dimensions. "
            "Add photos, or lower geolocation.clusters and geolocation.dimensions."
        )
    if d >= n_features:
        raise InputError(f"geolocation.dimensions must be below the {n_features} features.")
    return k, d


class GeometricPrior(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns `axes_` (paths, samples, d, n). The first path joins the two Karcher means."""

    def __init__(
        self,
        clusters: int | None = None,
        dimensions: int | None = None,
        samples_per_path: int = 5,
        cells: str = "median",
        random_state: int = 0,
    ) -> None:
        self.clusters, self.dimensions, self.cells = clusters, dimensions, cells
        self.samples_per_path, self.random_state = samples_per_path, random_state

    def fit(self, features: Floats, positions: Floats) -> Self:
        k, d = prior_size(len(features), features.shape[1], self.clusters, self.dimensions)
        self.centre_ = features.mean(axis=0)
        centred = features - self.centre_
        appearance = normalised_cuts(normalize(centred), k, self.random_state)
        location = LocationCells(k, self.cells).fit(positions).labels_
        ends = path_ends(centred, appearance, location, d)
        self.axes_ = sample_paths(*ends, self.samples_per_path)
        return self

    @classmethod
    def of(cls, centre: Floats, axes: Floats) -> Self:
        prior = cls()
        prior.centre_, prior.axes_ = centre, axes
        return prior

    def transform(self, features: Floats) -> Floats:
        """Unit-length projections, as (photos, paths, samples, d)."""
        paths, samples, d, n = self.axes_.shape
        centred = (features - self.centre_).astype(np.float32)
        projected = (centred @ self.axes_.reshape(-1, n).T).reshape(-1, paths, samples, d)
        lengths = np.sqrt(np.einsum("...d,...d", projected, projected))
        projected /= np.maximum(lengths, 1e-20)[..., None]
        return np.asarray(projected)


def limit_dimensions(options: GeolocationSettings, feature_count: int) -> GeolocationSettings:
    """Cap `options.dimensions` at half of `feature_count`, for a modality with few features."""
    if not options.dimensions:
        return options
    return options.model_copy(update={"dimensions": min(options.dimensions, feature_count // 2)})


def fit_prior(features: Rows, positions: Floats, options: GeolocationSettings) -> GeometricPrior:
    prior = GeometricPrior(**options.model_dump(include=PRIOR_OPTIONS), random_state=options.seed)
    rows = sampled(len(features), MAX_PHOTOS, options.seed)
    return prior.fit(features[rows], positions[rows])


def normalised_cuts(vectors: Any, k: int, seed: int) -> Ints:
    """Cut a neighbour graph on a sample; other rows join their nearest in it."""
    drawn = np.random.default_rng(seed).permutation(vectors.shape[0])[:MAX_CUT_PHOTOS]
    cuts = SpectralClustering(
        k,
        affinity="nearest_neighbors",
        n_neighbors=min(GRAPH_NEIGHBOURS, len(drawn) - 1),
        assign_labels="cluster_qr",
        eigen_solver="lobpcg",
        eigen_tol=1e-3,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):  # a graph in pieces is already cut
        labels = cuts.fit_predict(vectors[drawn])
    return np.asarray(KNeighborsClassifier(1).fit(vectors[drawn], labels).predict(vectors))


def path_ends(
    centred: Floats, appearance: Ints, location: Ints, d: int
) -> tuple[Floats, Floats, Floats]:
    """The Karcher means of the two groupings' subspaces, and the appearance subspaces."""
    shrinkage = SHRINKAGE * (centred.T @ centred) / len(centred)
    looks, places = (
        np.stack(
            [_principal(centred[labels == label], shrinkage, d) for label in np.unique(labels)]
        )
        for labels in (appearance, location)
    )
    start, end = (grassmann.karcher_mean(each, max_steps=MEAN_STEPS) for each in (looks, places))
    return start, end, looks


def _principal(group: Floats, shrinkage: Floats, d: int) -> Floats:
    centred = group - group.mean(axis=0)
    covariance = centred.T @ centred / len(group) + shrinkage
    return np.asarray(eigh(covariance, subset_by_index=[len(shrinkage) - d, len(shrinkage) - 1])[1])


def sample_paths(start: Floats, end: Floats, appearance: Floats, samples: int) -> Floats:
    """Algorithm 1: carry each appearance subspace along the geodesic from `start` to `end`."""
    direction = grassmann.log(start, end)
    offsets = np.concatenate([np.zeros_like(start)[None], grassmann.log(start, appearance)])
    # Stored with the feature axis last, so that one matrix product projects onto all of them.
    axes = np.empty((len(offsets), samples, *start.shape[::-1]), np.float32)
    for sample, time in enumerate(np.linspace(0, 1, samples).tolist()):
        carried = grassmann.transport(start, direction, offsets, time)
        on_geodesic = grassmann.exp(start, direction, time)
        axes[:, sample] = grassmann.exp(on_geodesic, carried).swapaxes(1, 2)
    return axes
