"""What every crime ranker implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.geometry import cell_keys, within
from streetnet_platform.common.state import State, learned
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.training.curves import Curves

ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Around:
    """The city's views, labelled or not, for finding those within the radius of each row."""

    features: FeatureRows
    views_m: Floats
    rows_m: Floats
    radius_m: float

    def take(self, rows: Ints) -> Around:
        return replace(self, rows_m=self.rows_m[rows])

    @property
    def counts(self) -> Ints:
        tree = KDTree(self.views_m)
        return np.asarray(tree.query_ball_point(self.rows_m, self.radius_m, return_length=True))

    @property
    def used(self) -> Ints:
        """The views that some row has within its radius."""
        gaps_m = KDTree(self.rows_m).query(self.views_m, distance_upper_bound=2 * self.radius_m)[0]
        return np.flatnonzero(gaps_m <= self.radius_m * (1 + 1e-9))

    def means(self, views: Ints, values: Floats) -> Floats:
        """Per row, of the `values` of those `views` that are within its radius."""
        tree, means = (
            KDTree(self.views_m[views]),
            np.empty((len(self.rows_m), values.shape[1]), values.dtype),
        )
        # Rows that lie together share their views, which keeps those in the cache.
        order = np.argsort(cell_keys(self.rows_m, 8 * self.radius_m))
        for rows in np.array_split(order, len(order) // ROWS_AT_ONCE + 1):
            near = within(self.rows_m[rows], tree, self.radius_m)
            means[rows] = near @ values / near.sum(axis=1)[:, None]
        return means


@dataclass(frozen=True)
class Views:
    """All that a model may know of some images. Their labels travel apart."""

    place: Array
    latitude: Floats
    longitude: Floats
    stored_features: FeatureRows | None = None
    # Each is given only to the model that reads it.
    around: Around | None = None
    roads: Floats | None = None

    def __len__(self) -> int:
        return len(self.place)

    @property
    def features(self) -> FeatureRows:
        assert self.stored_features is not None
        return self.stored_features

    def one_by_one(self) -> Views:
        """The same images, with no two at one place."""
        return replace(self, place=np.arange(len(self)))

    def sample(self, count: int, seed: int = 0) -> Ints:
        """The rows of places drawn by lot, about this many. With few enough, all."""
        places, place = np.unique(self.place, return_inverse=True)
        lots = np.random.default_rng(seed).random(len(places))
        return np.flatnonzero(lots[place] < count / max(len(self), 1))

    def without_positions(self) -> Views:
        nowhere = np.full(len(self), np.nan)
        return replace(self, latitude=nowhere, longitude=nowhere)

    def take(self, rows: Ints) -> Views:
        features = None if self.stored_features is None else self.stored_features.take(rows)
        around, roads = self.around and self.around.take(rows), self.roads
        position = self.latitude[rows], self.longitude[rows]
        return Views(
            self.place[rows], *position, features, around, None if roads is None else roads[rows]
        )


@dataclass(frozen=True)
class Runtime:
    """Where a model is fitted. It has no say in what the model learns."""

    compute: Compute = field(default_factory=Compute)
    # A folder that outlives a kill.
    checkpoints: Path | None = None

    def within(self, name: str) -> Runtime:
        return replace(self, checkpoints=self.checkpoints and self.checkpoints / name)


def as_shares(amounts: Array) -> Floats:
    """Rows of counts or raw predictions as non-negative shares that sum to one."""
    positive = np.maximum(amounts.astype(np.float64), 0)
    positive[positive.sum(axis=-1) == 0] = 1
    return np.asarray(positive / positive.sum(axis=-1, keepdims=True))


class Task(NamedTuple):
    """What a model is to predict: `targets` makes it of counts, and `answers` of raw outputs."""

    name: Literal["ranking", "counts"]
    targets: Callable[[Array], Floats]
    answers: Callable[[Array], Floats]


MIX, COUNTS = Task("ranking", as_shares, as_shares), Task("counts", np.log1p, np.asarray)


class Ranker(ABC):
    """Predicts each type's share of the crime around an image.

    Learned arrays are attributes that end in an underscore, which is all that saving needs.
    """

    # Whether its answer for an image draws on the other views of the same place.
    pools_views = False
    # Whether it fits to `task.targets(counts)`, and so can give counts as well as the mix.
    follows_task = False
    # Whether its fit hands parts of the work to `runtime.compute` by itself.
    spreads_work = False

    # `create_ranker` sets these.
    options: Any
    seed: int
    runtime: Runtime
    curves: Curves
    task: Task = MIX

    @abstractmethod
    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        """Learn from `counts` (n, types). `validation` splits these same rows, for tuning."""

    @abstractmethod
    def predict(self, views: Views) -> Floats:
        """Shares (n, types), each row summing to one."""

    def state(self) -> State:
        return learned(self)

    def restore(self, state: State) -> Self:
        vars(self).update(state)
        return self


def mean_by_group(values: Floats, group: Array) -> tuple[Floats, Ints]:
    """The mean row of each distinct group, and the group number of each input row."""
    _, number, sizes = np.unique(group, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(values[np.argsort(number)], np.cumsum(sizes) - sizes)
    return sums / sizes[:, None].astype(values.dtype), number
