"""The default locator for video and tags."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.features.rows import Subset
from streetnet_platform.features.tags import NO_TERM, tag_similarity
from streetnet_platform.geolocation.entries import Entries, Mix
from streetnet_platform.geolocation.locator import Tuning
from streetnet_platform.geolocation.locators.voting import Voting, kernel
from streetnet_platform.geolocation.metric import learn_metric
from streetnet_platform.geolocation.search import (
    HIDDEN,
    MATCHES,
    VectorIndex,
    best_first,
    extended,
    hold,
    nearest,
    products,
)
from streetnet_platform.settings.catalogue import MODALITIES

# Of a query's modalities the last counts 1, and each other one of these.
WEIGHTS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# The locality of a tag that one group alone uses, and the least that any tag counts.
UNTRIED_LOCALITY, MIN_LOCALITY = 0.3, 0.002
MAX_GROUPS_PER_TAG = 30


class Fusion(Voting):
    """A weighted sum of each modality's similarity makes the short list, and it votes."""

    READS: ClassVar[Mix] = MODALITIES
    galleries_: dict[str, Any]

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        self.centres_, self.metrics_ = {}, {}
        for modality in _pictured(photos):
            rows = photos.rows_with([modality])
            self.centres_[modality], self.metrics_[modality] = learn_metric(
                Subset.of(photos.vectors[modality], rows), positions[rows], groups[rows]
            )

    def _embedded(self, photos: Entries, modality: str) -> Floats:
        centred = photos.vectors[modality][:] - self.centres_[modality]
        unit = normalize(centred @ self.metrics_[modality])
        return np.asarray(unit * photos.has[modality][:, None])

    def embed(self, photos: Entries) -> Array:
        return photos.terms

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        def vectors_of(modality: str, rows: Ints | slice) -> Floats:
            return self._embedded(photos.take(rows), modality)

        self.galleries_ = {
            modality: hold(partial(vectors_of, modality), len(photos), self.indexed)
            for modality in _pictured(photos)
        }
        self.term_weights_ = locality(photos.terms, positions, groups, self.thresholds_km)
        return super().index(photos, positions, groups)

    def join(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        for part, modality in itertools.product(photos.parts(), self.galleries_):
            vectors = self._embedded(part, modality)
            self.galleries_[modality] = extended(self.galleries_[modality], vectors)
        return super().join(photos, positions, groups)

    def reopen(self) -> None:
        for modality, saved in getattr(self, "galleries_", {}).items() if self.indexed else ():
            self.galleries_[modality] = VectorIndex.restored(np.asarray(saved))

    def shortlist(self, photos: Entries, count: int) -> tuple[Ints, Floats]:
        return self._shortlist(photos, count, self.tuned_[photos.mix_name])

    def _shortlist(self, photos: Entries, count: int, weights: Tuning) -> tuple[Ints, Floats]:
        def found(queries: Entries) -> tuple[Ints, Floats]:
            if self.indexed:
                return self._among_each_best(queries, count, weights)
            return best_first(self._weighted(queries, weights), count)

        return self.in_batches(found, photos)

    def _among_each_best(self, photos: Entries, count: int, weights: Tuning) -> tuple[Ints, Floats]:
        """Each modality brings its own best rows, and all of those get the weighted sum."""
        vectors = {m: self._embedded(photos, m) for m in photos.mix if m != "tags"}
        brought = [nearest(self.galleries_[m], own, 2 * count)[0] for m, own in vectors.items()]
        if "tags" in photos.mix:
            by_tags = tag_similarity(photos.terms, self.gallery_, self.term_weights_)
            brought.append(best_first(by_tags, 2 * count)[0])
        rows = np.sort(np.hstack(brought), axis=1)
        total = np.where(np.diff(rows, axis=1, prepend=-1) == 0, 2 * HIDDEN, 0)
        for modality, own in vectors.items():
            total += weights[modality] * products(self.galleries_[modality], own, rows)
        if "tags" in photos.mix:
            total += weights["tags"] * np.take_along_axis(by_tags, rows, 1)
        order, scores = best_first(total, min(count, len(self.positions_)))
        return np.take_along_axis(rows, order, 1), scores

    def similarity(self, photos: Entries) -> Floats:
        return self._weighted(photos, self.tuned_[photos.mix_name])

    def _weighted(self, photos: Entries, weights: Tuning) -> Floats:
        total = np.zeros((len(photos), len(self.gallery_)), np.float32)
        for modality in photos.mix:
            weight = float(weights[modality])
            if modality == "tags":
                total += weight * tag_similarity(photos.terms, self.gallery_, self.term_weights_)
            else:
                total += weight * self._embedded(photos, modality) @ self.galleries_[modality].T
        return total

    def tune(self, photos: Entries, truth: Floats) -> Tuning:
        def tried(others: Sequence[float]) -> tuple[float, Tuning]:
            weights = dict(zip(photos.mix, np.divide([*others, 1], sum(others) + 1), strict=True))
            score, vote = self.tune_vote(photos, truth, *self._shortlist(photos, MATCHES, weights))
            return score, vote | weights

        choices = itertools.product(WEIGHTS, repeat=len(photos.mix) - 1)
        return max(map(tried, choices), key=lambda trial: trial[0])[1]


def _pictured(entries: Entries) -> list[str]:
    return [modality for modality in entries.has if modality != "tags"]


def locality(terms: Ints, positions: Floats, groups: Array, scales_km: Sequence[float]) -> Floats:
    """Per term, how much nearer than by chance two groups that use it are.

    "Paris" scores high and "sunset" low, though both are common.
    """

    def closeness(first: Ints, second: Ints) -> Floats:
        apart_km = distance_km(positions[first], positions[second])
        return np.asarray(np.mean([kernel(apart_km, km) for km in scales_km], axis=0))

    rng = np.random.default_rng(0)
    row, slot = np.nonzero(terms != NO_TERM)
    if not len(row):
        return np.zeros(1)
    uses = pd.DataFrame({"term": terms[row, slot], "group": groups[row], "row": row})
    uses = uses.iloc[rng.permutation(len(uses))].drop_duplicates(["term", "group"])
    uses = uses.groupby("term").head(MAX_GROUPS_PER_TAG)[["term", "row"]]
    pairs = uses.merge(uses, on="term").query("row_x < row_y").to_numpy()
    users = np.bincount(uses["term"])
    sums = np.bincount(pairs[:, 0], closeness(pairs[:, 1], pairs[:, 2]), len(users))
    by_chance = closeness(*rng.integers(len(terms), size=(2, 20_000))).mean()
    counted = np.maximum(users, 1)
    measured = (2 * sums / counted - by_chance * (counted - 1)) / max(1 - by_chance, 1e-9)
    # Shrinkage towards the untried value, which weighs as much as one user.
    return np.asarray(((measured + UNTRIED_LOCALITY) / counted).clip(MIN_LOCALITY) * (users > 0))
