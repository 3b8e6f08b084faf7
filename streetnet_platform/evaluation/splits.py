"""Which images a model learns from, and which it is scored on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.errors import InputError, NotRunError

SPLITS = ("spatial", "random")
N_FOLDS = 5
MIN_TRAIN_PLACES = 20
MIN_TRAIN_SHARE = 0.1
# Limits on the random partitions that give a non-zero seed its test regions.
MAX_PARTITION_DRAWS = 100
MAX_RAND_INDEX = 0.7
MAX_SIZE_RATIO = 3.0


@dataclass(frozen=True)
class Fold:
    """Row numbers. In a spatial fold, rows in neither part are the buffer."""

    train: Ints
    test: Ints


@dataclass(frozen=True)
class Splitter:
    """Splits images at positions `xy_m` (n, 2), keeping those of one `place` together."""

    xy_m: Floats
    place: Array
    radius_m: float
    seed: int

    def folds(self, split: str) -> list[Fold]:
        """The folds that are scored. Raises `NotRunError` where too little is left to train on."""
        if (n_places := len(np.unique(self.place))) < 2 * MIN_TRAIN_PLACES:
            raise NotRunError(
                f"only {n_places} places are labelled, and {2 * MIN_TRAIN_PLACES} are needed"
            )
        if split == "random":
            return self._random()[:1]
        folds = [self.buffered(test) for test in self._test_regions]
        if shortage := self.shortage(min(folds, key=lambda f: (self.enough(f), len(f.train)))):
            raise NotRunError(f"a buffer of {2 * self.radius_m:,.0f} m leaves a fold {shortage}")
        return folds

    def can_split(self) -> bool:
        try:
            self.folds("spatial")
        except NotRunError:
            return False
        return True

    @cached_property
    def districts(self) -> Ints:
        """The spatial fold that tests each row. Too few spots for that make one district."""
        district = np.zeros(len(self.place), np.int64)
        with suppress(NotRunError):
            for number, rows in enumerate(self._test_regions):
                district[rows] = number
        return district

    def validation(self, split: str, train: Ints) -> list[Fold]:
        """Folds within `train`, numbered within it, for early stopping and tuning.

        They mirror the outer split, so that what is tuned is what gets scored. The one with most
        left to train on comes first. The buffer goes only where no fold could afford it.
        """
        inner = Splitter(self.xy_m[train], self.place[train], self.radius_m, self.seed)
        if split == "random" or len(np.unique(inner.xy_m, axis=0)) < 2 * N_FOLDS:
            return inner._random()
        regions = inner.regions(N_FOLDS)
        folds = list(filter(inner.enough, map(inner.buffered, regions)))
        folds = folds or [inner._against_rest(test) for test in regions]
        # A sliver of a region would make early stopping a matter of luck.
        sliver = len(train) / (2 * N_FOLDS)
        return sorted(folds, key=lambda fold: (len(fold.test) < sliver, -len(fold.train)))

    def regions(self, count: int) -> list[Ints]:
        """The rows of compact regions, by seeded k-means on the places' positions."""
        _, first, place = np.unique(self.place, return_index=True, return_inverse=True)
        if len(np.unique(self.xy_m[first], axis=0)) < count:
            raise NotRunError(f"the images stand on fewer than {count} spots")
        region = KMeans(count, n_init=1, random_state=self.seed).fit_predict(self.xy_m[first])
        return [np.flatnonzero(region[place] == number) for number in range(count)]

    @cached_property
    def _test_regions(self) -> list[Ints]:
        """Return the row indices that each spatial fold tests.

        Seed 0 uses k-means. That converges to the same few partitions from any initialization, so
        other seeds use the first random partition that leaves every fold enough training rows,
        and k-means only if none does.
        """
        if self.seed != 0:
            for regions in self._draw_partitions():
                if all(self.enough(self.buffered(test)) for test in regions):
                    return regions
        return self.regions(N_FOLDS)

    def _draw_partitions(self) -> Iterator[list[Ints]]:
        """Yield Voronoi partitions of the rows that are balanced and differ from that of seed 0.

        The centres are random places, moved by one Lloyd iteration. The adjusted Rand index with
        the partition of seed 0 is at most `MAX_RAND_INDEX`. The largest region has at most
        `MAX_SIZE_RATIO` times the places of the smallest, or the ratio of seed 0 if that is higher.
        """
        _, first_rows, place_index = np.unique(self.place, return_index=True, return_inverse=True)
        positions_m = self.xy_m[first_rows]
        distinct_positions_m = np.unique(positions_m, axis=0)
        if len(distinct_positions_m) < N_FOLDS:
            return
        default_labels = replace(self, seed=0).districts[first_rows]
        default_sizes = np.bincount(default_labels)
        max_ratio = max(MAX_SIZE_RATIO, default_sizes.max() / default_sizes.min())
        rng = np.random.default_rng(self.seed)
        for _ in range(MAX_PARTITION_DRAWS):
            centres_m = rng.choice(distinct_positions_m, N_FOLDS, replace=False)
            labels = KDTree(centres_m).query(positions_m)[1]
            centroids_m = [positions_m[labels == label].mean(axis=0) for label in range(N_FOLDS)]
            labels = KDTree(centroids_m).query(positions_m)[1]
            sizes = np.bincount(labels, minlength=N_FOLDS)
            is_balanced = sizes.max() <= max_ratio * sizes.min()
            if is_balanced and adjusted_rand_score(default_labels, labels) <= MAX_RAND_INDEX:
                yield [np.flatnonzero(labels[place_index] == label) for label in range(N_FOLDS)]

    def buffered(self, test: Ints) -> Fold:
        """Train on places with no image within 2r of a test image, so that they share no crime."""
        near = _gaps_m(self.xy_m, self.xy_m[test], 2 * self.radius_m) <= 2 * self.radius_m
        return Fold(np.flatnonzero(~np.isin(self.place, self.place[near])), test)

    def enough(self, fold: Fold) -> bool:
        return self.shortage(fold) is None

    def shortage(self, fold: Fold) -> str | None:
        """The rule that leaves a fold too little to train on, if one does."""
        if (n_places := len(np.unique(self.place[fold.train]))) < MIN_TRAIN_PLACES:
            return f"only {n_places} places to train on, where {MIN_TRAIN_PLACES} are needed"
        if len(fold.train) < MIN_TRAIN_SHARE * len(self.place):
            share = f"{len(fold.train):,} of {len(self.place):,} images"
            return f"only {share} to train on, where {MIN_TRAIN_SHARE:.0%} are needed"
        return None

    def _random(self) -> list[Fold]:
        places, place = np.unique(self.place, return_inverse=True)
        part = np.random.default_rng(self.seed).permutation(len(places))[place] % N_FOLDS
        return [self._against_rest(np.flatnonzero(part == number)) for number in range(N_FOLDS)]

    def _against_rest(self, test: Ints) -> Fold:
        return Fold(np.setdiff1d(np.arange(len(self.place)), test), test)


def _gaps_m(points_m: Floats, others_m: Floats, reach_m: float) -> Floats:
    """To the nearest of the others, or infinite beyond the reach, which spares a long search."""
    tree = KDTree(others_m, balanced_tree=False)
    return np.asarray(tree.query(points_m, distance_upper_bound=reach_m + 1)[0])


def leakage(splitter: Splitter, split: str, fold: Fold) -> str | None:
    """How a fold lets training see its test images, if it does."""
    if len(shared := np.intersect1d(splitter.place[fold.train], splitter.place[fold.test])):
        return f"{len(shared)} places are on both sides of the {split} split"
    if split != "spatial":
        return None
    xy_m, buffer_m = splitter.xy_m, 2 * splitter.radius_m
    if (gap_m := _gaps_m(xy_m[fold.test], xy_m[fold.train], buffer_m).min()) <= buffer_m:
        return f"a training image is {gap_m:.0f} m from a test image, so they may share crimes"
    return None


def refuse_leakage(splitter: Splitter, split: str, fold: Fold) -> None:
    """Studies make folds that no asset check sees."""
    if problem := leakage(splitter, split, fold):
        raise InputError(f"No model is trained on a fold that leaks: {problem}.")
