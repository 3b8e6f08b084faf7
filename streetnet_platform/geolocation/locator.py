"""What every locator shares: a gallery, a search with limits, and a calibrated confidence."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints
from streetnet_platform.common.geometry import distance_km, nearest_of
from streetnet_platform.common.state import State
from streetnet_platform.errors import InputError
from streetnet_platform.features.rows import in_parts, sampled
from streetnet_platform.geolocation.coding.cells import LocationCells, nearest_cells
from streetnet_platform.geolocation.entries import Entries, Mix
from streetnet_platform.geolocation.folds import split_validation
from streetnet_platform.geolocation.search import HIDDEN, MATCHES, best_first, extended

QUERIES_AT_ONCE, MAX_SCORES_AT_ONCE = 256, 30_000_000
MAX_VALIDATION = 2000
# A query whose best match is below this quantile of validation's is an outlier: confidence fades.
OUTLIER_QUANTILE = 0.02
# To tell an outlier, an indexed gallery keeps only its features' main directions.
LIKENESS_AXES, LIKENESS_SAMPLE = 128, 10_000
# While limits hide too many of a query's matches, it asks for this many times more.
WIDENING = 8

# Setting -> the value that tuning chose.
Tuning = dict[str, float]


class Placed(NamedTuple):
    positions: Floats  # the answers
    rows: Ints  # (queries, matches) of the gallery, the best first
    scores: Floats
    # Per query: the locator's own signs of being right.
    evidence: Floats


@dataclass(frozen=True)
class Matches:
    positions: Floats
    rows: Ints
    scores: Floats
    # First how like the best match a query is, and then the locator's own.
    evidence: Floats
    mix_name: str


class Locator(ABC, BaseEstimator):  # type: ignore[misc]
    """Positions are (n, 2) latitudes and longitudes.

    `fit` tunes on one fifth of the groups and calibrates on another, each held out from the rest,
    and then learns from all of them. It tunes and calibrates for each mix that a query may bring.
    Confidence is the chance of being within `correct_km`.
    """

    READS: ClassVar[Mix] = ("image",)
    # Gallery rows that no search finds. This is not saved.
    withheld: Bools | None = None
    # Both by the name of a mix.
    tuned_: Mapping[str, Tuning] = {}
    calibrations_: dict[str, State]
    gallery_: Any
    likeness_axes_: Floats | None = None

    def __init__(
        self,
        thresholds_km: Sequence[float] = (1.0,),
        correct_km: float = 1.0,
        n_cells: int = 64,
        cells: str = "median",
        random_state: int = 0,
        indexed: bool = False,
    ) -> None:
        self.thresholds_km, self.correct_km = thresholds_km, correct_km
        self.n_cells, self.cells, self.random_state = n_cells, cells, random_state
        self.indexed = indexed

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        """Learn whatever `embed` needs."""

    def tune(self, photos: Entries, truth: Floats) -> Tuning:
        """Choose settings on queries that the gallery has never met."""
        return {}

    @abstractmethod
    def embed(self, photos: Entries) -> Array:
        """What is kept of each gallery row, as `gallery_`."""

    @abstractmethod
    def similarity(self, photos: Entries) -> Floats:
        """(queries, gallery rows)."""

    def kept(self, photos: Entries) -> Any:
        """`gallery_`, which a locator with an index builds in parts."""
        return self.embed(photos)

    def shortlist(self, photos: Entries, count: int) -> tuple[Ints, Floats]:
        """Each query's best gallery rows, in order, and their scores."""

        def best(queries: Entries) -> tuple[Ints, Floats]:
            scores = np.asarray(self.similarity(queries))
            if scores.shape != (len(queries), len(self.positions_)) or np.isnan(scores).any():
                raise InputError(
                    f"{type(self).__name__}.similarity must give a number for each query and "
                    f"gallery row, and gave the shape {scores.shape}, or NaN."
                )
            return best_first(scores, count)

        return self.in_batches(best, photos)

    def in_batches(
        self, best: Callable[[Entries], tuple[Ints, Floats]], photos: Entries
    ) -> tuple[Ints, Floats]:
        """So few queries at a time that their scores for every gallery row fit in memory."""
        parts = in_parts(len(photos), max(1, MAX_SCORES_AT_ONCE // len(self.positions_)))
        rows, scores = map(np.concatenate, zip(*map(best, map(photos.take, parts)), strict=True))
        return rows, scores

    def reopen(self) -> None:
        """After loading, turn any index from its bytes into a searchable one."""

    def knows(self, tags: Sequence[str]) -> Bools:
        """Which tags it can place, though no gallery row may have them."""
        return np.zeros(len(tags), bool)

    def weighs(self, clue: str) -> bool:
        """Whether tuning gave the clue any weight."""
        return any(tuning.get(clue) for tuning in self.tuned_.values())

    def place(self, photos: Entries, rows: Ints, scores: Floats, near: Floats | None) -> Placed:
        """From the short list to the answers. `near` is each query's rough position."""
        return Placed(self.positions_[rows[:, 0]], rows, scores, scores[:, :1])

    def fit(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        is_tuning, is_calibration = split_validation(groups, self.random_state)
        rng = np.random.default_rng(self.random_state)

        def queries(held: Bools) -> Iterator[tuple[Entries, Floats]]:
            """Those held out, in each of their mixes, once the gallery is made of the others."""
            self.build(photos.take(np.flatnonzero(~held)), positions[~held], groups[~held])
            tried = rng.permutation(np.flatnonzero(held))[:MAX_VALIDATION]
            known = [m for m, has in photos.has.items() if m in self.READS and has[tried].any()]
            for size in range(1, len(known) + 1):
                for mix in itertools.combinations(known, size):
                    rows = tried[np.isin(tried, photos.rows_with(mix))]
                    yield photos.take(rows).only(mix), positions[rows]

        if tunes := type(self).tune is not Locator.tune:
            self.tuned_ = {q.mix_name: self.tune(q, truth) for q, truth in queries(is_tuning)}
        self.calibrations_ = {
            each.mix_name: self._calibration(each, truth)
            for each, truth in queries(is_calibration)
            if each.mix_name in self.tuned_ or not tunes
        }
        return self.build(photos, positions, groups)

    @property
    def mixes(self) -> list[Mix]:
        """Those that it can answer."""
        return [tuple(name.split("+")) for name in self.calibrations_]

    def build(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        self.learn(photos, positions, groups)
        return self.index(photos, positions, groups)

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        """Make these rows the gallery. Nothing is learned from them."""
        self.gallery_ = self.likeness_axes_ = None
        if self.indexed:
            sample = photos.take(sampled(len(photos), LIKENESS_SAMPLE, 0)).unit_vectors()
            self.likeness_axes_ = np.linalg.eigh(sample.T @ sample)[1][:, -LIKENESS_AXES:]
        self.positions_, self.unit_ = positions, self.compute_unit_vectors(photos)
        self.cell_ = LocationCells(self.n_cells, self.cells).fit(positions).labels_
        self.gallery_ = self.kept(photos)
        return self

    def join(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        """Add these photos to the gallery, and leave all that it has learned as it is."""
        cells = self.cell_[nearest_of(positions, self.positions_)]
        self.cell_ = np.concatenate([self.cell_, cells])
        self.positions_ = np.concatenate([self.positions_, positions])
        self.unit_ = np.concatenate([self.unit_, self.compute_unit_vectors(photos)])
        for part in photos.parts():
            self.gallery_ = extended(self.gallery_, self.embed(part))
        return self

    def compute_unit_vectors(self, photos: Entries, dtype: type = np.float16) -> Floats:
        """Return the raw features of `photos` in the form in which `unit_` holds the gallery's."""
        axes, units = self.likeness_axes_, (part.unit_vectors() for part in photos.parts())
        return np.vstack([(unit if axes is None else unit @ axes).astype(dtype) for unit in units])

    def likeness(self, photos: Entries, rows: Ints) -> Floats:
        """The cosine of each query's raw features with the nearest of its first five matches."""
        units = self.compute_unit_vectors(photos, np.float32)
        return np.asarray(np.einsum("qd,qmd->qm", units, self.unit_[rows[:, :5]]).max(axis=1))

    def search(
        self,
        photos: Entries,
        near: Floats | None = None,
        away_from: Floats | None = None,
        away_m: float = 0,
    ) -> Matches:
        """`near` keeps each search to five cells. `away_from` hides what is within `away_m`."""
        parts = []
        for some in in_parts(len(photos), QUERIES_AT_ONCE):
            queries = photos.take(some)
            rough, avoided = (None if each is None else each[some] for each in (near, away_from))
            placed = self.place(queries, *self._visible(queries, rough, avoided, away_m), rough)
            evidence = np.column_stack([self.likeness(queries, placed.rows), placed.evidence])
            parts.append(placed._replace(evidence=evidence))
        positions, rows, scores, evidence = map(np.concatenate, zip(*parts, strict=True))
        return Matches(positions, rows, scores, evidence, photos.mix_name)

    def _visible(
        self, photos: Entries, near: Floats | None, away_from: Floats | None, away_m: float
    ) -> tuple[Ints, Floats]:
        """The short list within the limits. Where too little is left, the rest score `HIDDEN`."""
        size = len(self.positions_)
        allowed = None if near is None else nearest_cells(near, self.positions_, self.cell_)
        best_rows = np.zeros((len(photos), min(MATCHES, size)), np.int64)
        best_scores, short = np.zeros(best_rows.shape, np.float32), np.arange(len(photos))
        limited = any(limit is not None for limit in (near, away_from, self.withheld))
        count = MATCHES * WIDENING if limited else MATCHES
        while len(short):
            for part in in_parts(len(short), max(1, MAX_SCORES_AT_ONCE // WIDENING // count)):
                rows, scores = self.shortlist(photos.take(asked := short[part]), count)
                if self.withheld is not None:
                    scores[self.withheld[rows]] = HIDDEN
                if allowed is not None:
                    scores[~allowed[asked[:, None], self.cell_[rows]]] = HIDDEN
                if away_from is not None:
                    apart_km = distance_km(self.positions_[rows], away_from[asked, None])
                    scores[1000 * apart_km <= away_m] = HIDDEN
                order, best_scores[asked] = best_first(scores)
                best_rows[asked] = np.take_along_axis(rows, order, 1)
            short = np.flatnonzero((best_scores[:, -1] == HIDDEN) & (count < size))
            count *= WIDENING
        return best_rows, best_scores

    def confidence(self, matches: Matches) -> Floats:
        fitted = self.calibrations_[matches.mix_name]
        chance = expit(matches.evidence @ fitted["weights"] + fitted["offset"])
        rank = np.searchsorted(fitted["likeness"], matches.evidence[:, 0] + 1e-3)
        return np.asarray(chance * np.minimum(rank / len(fitted["likeness"]) / OUTLIER_QUANTILE, 1))

    def share_within(self, errors_km: Floats) -> float:
        """What tuning maximises: the share within a threshold, averaged over the thresholds."""
        return float((errors_km[:, None] <= np.array(self.thresholds_km)).mean())

    def _calibration(self, photos: Entries, truth: Floats) -> State:
        """Its score, and a logistic regression of being right on the evidence."""
        matches = self.search(photos)
        errors_km = distance_km(matches.positions, truth)
        evidence, right = matches.evidence, errors_km <= self.correct_km
        weights, offset = np.zeros(evidence.shape[1]), logit((right.sum() + 1) / (len(right) + 2))
        if 0 < right.sum() < len(right):
            from sklearn.linear_model import LogisticRegression

            centre, scale = evidence.mean(axis=0), evidence.std(axis=0) + 1e-6
            fitted = LogisticRegression().fit((evidence - centre) / scale, right)
            weights = fitted.coef_[0] / scale
            offset = fitted.intercept_[0] - centre @ weights
        score, likeness = self.share_within(errors_km), np.sort(evidence[:, 0])
        return {"score": score, "likeness": likeness, "weights": weights, "offset": offset}
