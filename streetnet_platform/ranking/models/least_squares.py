"""Regularised least squares from image features to labels."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.ranking.vectors import VectorRanker

# As shares of the features' total variance, so that they suit any feature.
PENALTIES = 10.0 ** np.arange(1, -4.5, -1)


class LeastSquares(VectorRanker):
    follows_task = True

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        vectors, targets = self.learn_vectors(views), self.task.targets(counts)
        errors = np.zeros(len(PENALTIES))
        for fold in validation:
            path = ridge_path(vectors[fold.train], targets[fold.train], PENALTIES)
            for number, (weights, offset) in enumerate(path):
                guess = self.task.answers(vectors[fold.test] @ weights + offset)
                errors[number] += ((guess - targets[fold.test]) ** 2).sum()
        self.penalty_ = PENALTIES[errors.argmin()]
        ((self.weights_, self.offset_),) = ridge_path(vectors, targets, [self.penalty_])
        return self

    def predict(self, views: Views) -> Floats:
        return self.task.answers(self.vectors(views) @ self.weights_ + self.offset_)


def ridge_path(
    vectors: Floats,
    targets: Floats,
    penalties: Sequence[float] | Floats,
    importance: Floats | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """Weights and an offset for each penalty, from one product of the data with itself."""
    importance = np.ones(len(vectors)) if importance is None else importance
    importance = (importance / importance.sum()).astype(vectors.dtype)
    centre, mean, scale = importance @ vectors, importance @ targets, np.sqrt(importance)[:, None]
    centred, wanted = scale * (vectors - centre), (scale * (targets - mean)).astype(vectors.dtype)
    wide = centred.shape[1] > len(centred)  # then the system over images is the smaller one
    gram = centred @ centred.T if wide else centred.T @ centred
    right = wanted if wide else centred.T @ wanted
    for solved in ridge_solutions(gram, right, penalties):
        weights = centred.T @ solved if wide else solved
        yield weights, mean - centre @ weights


def ridge_solutions(
    gram: Floats, right: Floats, penalties: Sequence[float] | Floats
) -> Iterator[Floats]:
    variance = max(float(np.trace(gram)), 1e-12)
    for penalty in penalties:
        system = gram.copy()
        system[np.diag_indices_from(system)] += penalty * variance
        yield cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), right)
