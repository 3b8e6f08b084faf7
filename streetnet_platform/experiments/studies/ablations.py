"""The paper's locator with one part changed at a time (its section 3.4)."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.geolocation.coding.hierarchy import Codes, Encoder
from streetnet_platform.geolocation.coding.ksvd import as_sparse
from streetnet_platform.geolocation.coding.prior import (
    GeometricPrior,
    normalised_cuts,
    path_ends,
    prior_size,
    sample_paths,
)
from streetnet_platform.geolocation.locators.paper import (
    SVM_VECTORS,
    agreement,
    fit_svm,
    label_vectors,
    sample_codes,
    sample_pairs,
)
from streetnet_platform.geolocation.search import best_first
from streetnet_platform.settings.geolocation import GeolocationSettings

FULL = "full method"
CLUSTERS, ENERGIES, SAMPLES = (4, 16, 64), (0.95, 0.99, 0.995), (3, 5, 7)
# Of the per-location classifiers, as a share of a photo's mean squared length.
PENALTY = 0.1
PHOTOS_AT_ONCE = 256
# Variant -> for each test photo, the training photo that it is placed at.
Placed = dict[str, Ints]
Ends = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Ablation:
    """The features of training and test photos, and the clusters of the first."""

    train: Floats
    test: Floats
    positions: Floats
    options: GeolocationSettings
    appearance: Ints
    cell: Ints

    @classmethod
    def of(
        cls, train: Floats, test: Floats, positions: Floats, options: GeolocationSettings, k: int
    ) -> Ablation:
        appearance = normalised_cuts(normalize(train - train.mean(axis=0)), k, options.seed)
        cell = LocationCells(k, options.cells).fit(positions).labels_
        return cls(train, test, positions, options, appearance, cell)

    def ends(self, d: int) -> Ends:
        return path_ends(self.train - self.train.mean(axis=0), self.appearance, self.cell, d)

    def prior(self, axes: Floats) -> GeometricPrior:
        return GeometricPrior.of(self.train.mean(axis=0), axes)

    def dimensions_for(self, energy: float) -> int:
        """The mean number of principal directions that hold this share of a cell's variance."""
        counts = []
        for cell in np.unique(self.cell):
            members = self.train[self.cell == cell]
            held = np.linalg.svd(members - members.mean(axis=0), compute_uv=False) ** 2
            counts.append(np.searchsorted(held.cumsum(), energy * held.sum()) + 1)
        return int(np.clip(round(np.mean(counts)), 2, self.train.shape[1] // 2))

    def codes(self, axes: Floats) -> tuple[Codes, Codes]:
        encoder = Encoder.on(self.prior(axes), self.options).fit(self.train)
        return encoder.encode(self.train), encoder.encode(self.test)

    def by_labels(self, gallery: Codes, queries: Codes) -> Ints:
        vectors, photo = sample_codes(gallery, SVM_VECTORS, self.options.seed)
        svm = fit_svm(vectors, self.cell[photo])
        return _best(agreement(label_vectors(queries, *svm), label_vectors(gallery, *svm)))

    def with_axes(self, name: str, axes: Floats) -> Placed:
        return {name: self.by_labels(*self.codes(axes))}

    def with_size(self, name: str, k: int | None, d: int) -> Placed:
        own = self.of(self.train, self.test, self.positions, self.options, k) if k else self
        return own.with_axes(name, sample_paths(*own.ends(d), self.options.samples_per_path))

    def on_full_codes(self, axes: Floats) -> Placed:
        both, first = self.codes(axes), self.options.non_zeros
        lower = [
            replace(c, columns=c.columns[:][..., :first], values=c.values[:][..., :first])
            for c in both
        ]
        gallery, queries = (normalize(_side_by_side(codes)) for codes in both)
        return {
            FULL: self.by_labels(*both),
            "one layer": self.by_labels(*lower),
            "no SVM": _best((queries @ gallery.T).toarray()),
        }

    def without_codes(self, axes: Floats) -> Placed:
        prior, seed, d = self.prior(axes), self.options.seed, axes.shape[2]

        def projected(features: Floats) -> Iterator[tuple[int, Floats]]:
            for start in range(0, len(features), PHOTOS_AT_ONCE):
                some = prior.transform(features[start : start + PHOTOS_AT_ONCE])
                yield start, some.reshape(len(some), -1, d)

        photo, subspace = sample_pairs(
            len(self.train), axes.shape[0] * axes.shape[1], SVM_VECTORS, seed
        )
        sample = []
        for start, some in projected(self.train):
            own = (photo >= start) & (photo < start + len(some))
            sample.append(some[photo[own] - start, subspace[own]])
        weights, offsets = fit_svm(np.vstack(sample), self.cell[photo])
        gallery, queries = (
            np.vstack([(some @ weights + offsets).argmax(axis=2) for _, some in projected(part)])
            for part in (self.train, self.test)
        )
        return {"no sparse coding": _best(agreement(queries.astype("u1"), gallery.astype("u1")))}

    def per_location(self, name: str, axes: Floats) -> Placed:
        """A least-squares SVM per training photo against the rest, all from one factorisation.

        Each is calibrated by the mean and spread of the scores that it gives to other cells.
        """
        count, both = len(self.train), np.vstack([self.train, self.test])
        products = np.zeros((len(both), count), np.float32)
        for path in axes:
            projected = self.prior(path[None]).transform(both).reshape(len(both), -1)
            projected -= projected[:count].mean(axis=0)
            products += projected @ projected[:count].T
        system = products[:count] + PENALTY * products.diagonal().mean() * np.eye(count, dtype="f4")
        scores = cho_solve(cho_factor(system, overwrite_a=True), products.T).T
        elsewhere = self.cell[:, None] != self.cell
        centre, spread = (f(scores[:count], axis=0, where=elsewhere) for f in (np.mean, np.std))
        return {name: _best((scores[count:] - centre) / (spread + 1e-12))}


def ablate(
    train: Floats, test: Floats, positions: Floats, options: GeolocationSettings, compute: Compute
) -> tuple[Placed, dict[str, str]]:
    """Every variant's answers, and the size of those that have another.

    The clusters, the Karcher means and the full method's codes are each computed once.
    """
    k, d = prior_size(len(train), train.shape[1], options.clusters, options.dimensions)
    base, samples = Ablation.of(train, test, positions, options, k), options.samples_per_path
    ends = base.ends(d)
    axes, identity = sample_paths(*ends, samples), np.eye(train.shape[1], dtype="f4")[None, None]
    reseeded = options.model_copy(update={"seed": options.seed + 1})
    tasks: list[Callable[[], Placed]] = [
        partial(base.on_full_codes, axes),
        partial(base.without_codes, axes),
        partial(replace(base, options=reseeded).with_size, "another seed", k, d),
        partial(base.with_axes, "no prior", identity),
        partial(base.with_axes, "geodesic only", axes[:1]),
        partial(base.per_location, "per-location", identity),
        partial(base.per_location, "per-location with the prior", axes),
    ]
    sizes = {f"k = {n}": (n, d, samples) for n in CLUSTERS if 2 * n <= len(train)}
    sizes |= {
        f"d at {100 * e:g}% of energy": (k, base.dimensions_for(e), samples) for e in ENERGIES
    }
    sizes |= {f"{n} samples a path": (k, d, n) for n in SAMPLES}
    computed_as = {(k, d, samples): FULL}
    for name, size in sizes.items():
        if computed_as.setdefault(size, name) != name:
            continue
        if size[:2] == (k, d):
            tasks.append(partial(base.with_axes, name, sample_paths(*ends, size[2])))
        else:
            tasks.append(partial(base.with_size, name, None if size[0] == k else size[0], size[1]))
    placed: Placed = {}
    for found in compute.map(operator.call, tasks):
        placed |= found
    placed |= {name: placed[computed_as[size]] for name, size in sizes.items()}
    sizes[FULL] = k, d, samples
    return placed, {
        name: "k = {}, d = {}, {} samples".format(*size) for name, size in sizes.items()
    }


def _best(similarity: Floats) -> Ints:
    """Ties fall as they do in a locator's own search."""
    return best_first(similarity)[0][:, 0]


def _side_by_side(codes: Codes) -> sparse.csr_array:
    """A row per photo, with a block of columns per subspace."""
    subspaces = codes.columns.shape[1]
    columns = codes.columns[:] + (np.arange(subspaces) * codes.width)[:, None]
    shape = (len(codes), -1)
    matrix = as_sparse(
        columns.reshape(shape), codes.values[:].reshape(shape), subspaces * codes.width
    )
    matrix.sum_duplicates()
    return matrix
