"""A ridge regression that tunes its penalties on validation folds."""

from collections.abc import Sequence

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.models.sums import Sums
from streetnet_platform.ranking.ranker import ROWS_AT_ONCE

# As shares of the features' total variance. The first leaves next to nothing of them.
PENALTIES = 10.0 ** np.array([3, *np.arange(0, -3.6, -0.5)])


def tuned_ridge(
    vectors: Floats, targets: Floats, validation: Sequence[Fold], importance: Floats | None = None
) -> tuple[Floats, Floats]:
    """Weights and an offset, such that the mean answer is the mean target."""
    return fit_ridge_models(vectors, targets, validation, importance)[0]


def fit_ridge_models(
    vectors: Floats, targets: Floats, validation: Sequence[Fold], importance: Floats | None = None
) -> list[tuple[Floats, Floats]]:
    """Fit weights and an offset to all rows, then to the training rows of each `validation` fold.

    All of the models regress `targets` on `vectors`, with `importance` as the sample weights, and
    share the penalties that have the lowest validation error.

    The types rise and fall together. That main direction of the targets is far easier to predict
    than the rest, so the two have a penalty each.
    """
    importance = np.ones(len(vectors)) if importance is None else importance
    axes = np.linalg.eigh(np.atleast_2d(np.cov(targets.T)))[1][:, ::-1]
    turned = targets @ axes
    errors = np.zeros((len(PENALTIES), targets.shape[1]))

    def path(rows: Ints) -> Floats:
        return _path(
            Sums.total(Sums.of(vectors[r], turned[r], importance[r]) for r in _parts(rows))
        )

    fold_paths: list[tuple[Floats, Floats, Floats]] = []
    for fold in validation:
        weights = path(fold.train)
        centre = sum(vectors[r].sum(axis=0, dtype=float) for r in _parts(fold.train)) / len(
            fold.train
        )
        offsets = turned[fold.train].mean(axis=0) - centre @ weights
        fold_paths.append((weights, np.asarray(centre), targets[fold.train].mean(axis=0)))
        for rows in _parts(fold.test):
            errors += ((vectors[rows] @ weights + offsets[:, None] - turned[rows]) ** 2).sum(axis=1)
    best = np.full(targets.shape[1], errors[:, 1:].sum(axis=1).argmin())
    best[0] = errors[:, 0].argmin()

    def select_model(weight_path: Floats, centre: Floats, mean: Floats) -> tuple[Floats, Floats]:
        weights = weight_path[best, :, np.arange(len(best))].T @ axes.T
        return weights, mean - centre @ weights

    full_path = path(np.arange(len(vectors)))
    full_model = select_model(full_path, vectors.mean(axis=0, dtype=float), targets.mean(axis=0))
    return [full_model, *(select_model(*fold_path) for fold_path in fold_paths)]


def _parts(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)


def _path(sums: Sums) -> Floats:
    """Weights as (penalties, features, targets)."""
    variances, axes = np.linalg.eigh(sums.gram.astype(float))
    damped = variances + PENALTIES[:, None] * max(variances.sum(), 1e-12 * sums.weight)
    return np.asarray(axes @ (axes.T @ sums.moments / damped[:, :, None]))
