"""Stacked regression: a convex combination of models, weighted by their out-of-fold errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import nnls

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.models.ridge import fit_ridge_models


@dataclass(frozen=True)
class Stacker:
    """Fits and combines models within one outer fold.

    Every array of predictions has the rows of `fold.train` and then those of `fold.test`. A
    training row that a validation fold tests holds its out-of-fold prediction.

    Attributes:
        fold: The outer fold.
        validation: Folds that index into `fold.train`.
        targets: The targets of `fold.train`. The stacker never has those of `fold.test`.
    """

    fold: Fold
    validation: Sequence[Fold]
    targets: Floats

    @property
    def rows(self) -> Ints:
        """The dataset's row index for each row of an array of predictions."""
        return np.concatenate([self.fold.train, self.fold.test])

    def predict_constant(self) -> Floats:
        """Predict the mean target of the training rows."""
        predictions = np.tile(self.targets.mean(axis=0), (len(self.rows), 1))
        for inner in self.validation:
            predictions[inner.test] = self.targets[inner.train].mean(axis=0)
        return predictions

    def predict_out_of_fold(self, fit_predict: Callable[[Ints, Ints], Floats]) -> Floats:
        """Predict with `fit_predict(train_rows, test_rows)`, which takes the dataset's indices.

        A training row that no validation fold tests gets the constant.
        """
        predictions, train = self.predict_constant(), self.fold.train
        for inner in self.validation:
            predictions[inner.test] = fit_predict(train[inner.train], train[inner.test])
        predictions[len(train) :] = fit_predict(train, self.fold.test)
        return predictions

    def predict_ridge(
        self, vectors: Floats, baseline: Floats | None = None, sample_weight: Floats | None = None
    ) -> Floats:
        """Predict `baseline` plus a ridge regression of its residuals on `vectors`.

        Args:
            vectors: Features, in the order of `rows`.
            baseline: Predictions in the same order. The default is zero.
            sample_weight: A weight for each training row.
        """
        train_count = len(self.targets)
        if baseline is None:
            baseline = np.zeros((len(vectors), self.targets.shape[1]))
        residuals = self.targets - baseline[:train_count]
        (weights, offset), *fold_models = fit_ridge_models(
            vectors[:train_count], residuals, self.validation, sample_weight
        )
        corrections = vectors @ weights + offset
        for inner, (weights, offset) in zip(self.validation, fold_models, strict=True):
            corrections[inner.test] = vectors[inner.test] @ weights + offset
        return np.asarray(baseline + corrections)

    def fit_weights(self, candidates: Floats) -> Floats:
        """Return convex weights for `candidates`, a stack of arrays of predictions.

        There are only a few validation regions, and one of them can favour a model by chance. So
        the weights are fitted once without each region, and the result is the fit whose
        predictions are closest to those of the first candidate, which is the default model.
        """
        regions = [inner.test for inner in self.validation]
        errors = candidates[:, : len(self.targets)] - self.targets
        subsets = combinations(regions, max(len(regions) - 1, 1))
        fits = (_solve_convex_weights(errors[:, np.concatenate(subset)]) for subset in subsets)
        deviations = errors - errors[0]
        return min(fits, key=lambda weights: np.linalg.norm(np.tensordot(weights, deviations, 1)))


def _solve_convex_weights(errors: Floats) -> Floats:
    """Return non-negative weights that sum to 1 and minimize the norm of the weighted `errors`."""
    columns = errors.reshape(len(errors), -1).T / (np.linalg.norm(errors) or 1)
    # The minimizer of |columns @ w|² + (sum(w) - 1)² over w >= 0 is proportional to that of
    # |columns @ w|² over the simplex.
    system = np.vstack([columns, np.ones(len(errors))])
    weights = nnls(system, np.append(np.zeros(len(columns)), 1))[0]
    return np.asarray(weights / weights.sum())
