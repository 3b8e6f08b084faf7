"""`streetnet-plus`: kernel ridge regressions on a frozen backbone, pooled over a place's views."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.models.kernels import landmark_rows, similarity, whitening
from streetnet_platform.ranking.models.least_squares import ridge_path, ridge_solutions
from streetnet_platform.ranking.models.sums import Sums
from streetnet_platform.ranking.ranker import MIX, ROWS_AT_ONCE, Ranker, Views, mean_by_group

LANDMARKS, TUNING_VIEWS = 2000, 8000
PENALTIES = (0.01, 0.1, 0.03, 0.003, 0.001)  # the usual one first
# A place counts as its number of crimes to these powers. The ensemble has a member for each.
COUNT_POWERS = (0.0, 0.5, 1.0)


class StreetNetPlus(Ranker):
    """Answers are the mean label plus a departure, which the ridge penalty shrinks.

    The answer from a single view is noisier, and is shrunk further. Both are tuned on a sample,
    and the fit itself needs only sums over parts of the views.
    """

    pools_views = follows_task = spreads_work = True

    @property
    def powers(self) -> Sequence[float]:
        """A share is surer where there are many crimes. A quiet place's count matters as much."""
        return COUNT_POWERS if self.task == MIX else (0.0,)

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        chosen = landmark_rows(len(views), LANDMARKS, self.seed)
        self.landmarks_ = views.features.take(chosen).load()
        whiten, sample = whitening(self.landmarks_), views.sample(TUNING_VIEWS, self.seed)
        similar = similarity(views.features.take(sample).load(), self.landmarks_)
        folds = [
            Fold(*(np.flatnonzero(np.isin(sample, r)) for r in (f.train, f.test)))
            for f in validation
        ]
        usable = [fold for fold in folds if len(fold.train) and len(fold.test)]
        self._tune(similar @ whiten, views.place[sample], counts[sample], usable)

        part = np.unique(views.place, return_inverse=True)[1] % (len(views) // ROWS_AT_ONCE + 1)
        parts = (np.flatnonzero(part == number) for number in range(part.max() + 1))
        tasks = ((views.take(rows), counts[rows]) for rows in parts)
        spread = self.runtime.compute.map if part.any() else map
        totals: list[Sums] = []
        for sums in spread(partial(self._sums, whiten), tasks):
            totals = list(map(operator.add, totals, sums, strict=True)) if totals else sums
        members = [next(ridge_solutions(s.gram, s.moments, [self.penalty_])) for s in totals]
        offset = np.mean([s.mean - s.centre @ w for s, w in zip(totals, members, strict=True)], 0)
        self.weights_ = (whiten @ np.mean(members, axis=0)).astype(np.float32)
        self.centre_ = similar.mean(axis=0)
        self.mean_ = self.centre_ @ self.weights_ + offset
        return self

    def _sums(self, whiten: Floats, task: tuple[Views, Ints]) -> list[Sums]:
        """Over some whole places, for each member of the ensemble."""
        views, counts = task
        similar, _ = mean_by_group(similarity(views.features.load(), self.landmarks_), views.place)
        totals, _ = mean_by_group(counts.astype(float), views.place)
        places, targets = similar @ whiten, self.task.targets(totals)
        return [Sums.of(places, targets, totals.sum(axis=1) ** power) for power in self.powers]

    def _tune(self, coordinates: Floats, place: Ints, counts: Ints, folds: Sequence[Fold]) -> None:
        targets, errors, departures = self.task.targets(counts), [], []
        for fold in folds:
            places, _ = mean_by_group(coordinates[fold.train], place[fold.train])
            totals, _ = mean_by_group(counts[fold.train].astype(float), place[fold.train])
            paths = [
                ridge_path(
                    places, self.task.targets(totals), PENALTIES, totals.sum(axis=1) ** power
                )
                for power in self.powers
            ]
            tested = coordinates[fold.test]
            answers = np.mean([[tested @ w + offset for w, offset in path] for path in paths], 0)
            pooled = np.array([_pooled(each, place[fold.test]) for each in answers])
            errors.append(((self.task.answers(pooled) - targets[fold.test]) ** 2).mean(axis=(1, 2)))
            departures.append(np.array([answers, pooled]) - targets[fold.train].mean(axis=0))
        best = _clear_winner(np.array(errors))
        alone, pooled = np.concatenate(departures, axis=2)[:, best]
        self.penalty_ = PENALTIES[best]
        self.one_view_shrinkage_ = (alone * pooled).sum() / max((alone**2).sum(), 1e-12)

    def predict(self, views: Views) -> Floats:
        batches = (similarity(batch, self.landmarks_) for batch in views.features.batches(2048))
        departures = np.vstack([(similar - self.centre_) @ self.weights_ for similar in batches])
        means, place = mean_by_group(departures, views.place)
        means[np.bincount(place) == 1] *= self.one_view_shrinkage_
        return self.task.answers(self.mean_ + means)[place]


def _pooled(values: Floats, place: Ints) -> Floats:
    means, number = mean_by_group(values, place)
    return means[number]


def _clear_winner(errors: Floats) -> int:
    """The best column of (folds, choices) among the first and those that beat it in every fold.

    In a small area the folds disagree so much that tuning on their mean overfits.
    """
    eligible = (errors <= errors[:, :1]).all(axis=0)
    return int(np.where(eligible, errors.mean(axis=0), np.inf).argmin())
