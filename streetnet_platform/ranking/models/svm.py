"""A pairwise label-ranking SVM with an RBF kernel (the paper's Equations 4 and 5)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numba import njit
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.threads import one_blas_thread
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.ranking.models.kernels import landmark_rows, similarity, whitening
from streetnet_platform.ranking.ranker import Views, as_shares
from streetnet_platform.ranking.vectors import VectorRanker

PENALTIES = (1e-2, 1e-3, 1e-4, 1e-5)
MAX_ITERATIONS = 60


class RankingSvm(VectorRanker):
    """Scores each type so that, for every pair, the commoner one scores higher.

    Scores are not shares, so they tilt the mean training label: share ∝ mean · exp(slope · score).
    The slope and the penalty are those that fit the validation folds best.
    """

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        vectors, shares = self.learn_vectors(views), as_shares(counts)
        self.landmarks_ = vectors[landmark_rows(len(vectors), self.options.landmarks, self.seed)]
        whiten = whitening(self.landmarks_)
        similar = similarity(vectors, self.landmarks_)
        coordinates = similar @ whiten
        logistic = self.options.loss == "logistic"

        held_out: list[list[Floats]] = [[] for _ in PENALTIES]
        for fold in validation:
            centred = coordinates - coordinates[fold.train].mean(axis=0)
            solution = None
            for scores, penalty in zip(held_out, PENALTIES, strict=True):
                solution = fit_pairs(
                    centred[fold.train], counts[fold.train], penalty, logistic, solution
                )
                scores.append(centred[fold.test] @ solution[:-1])
        recorded = np.vstack([shares[fold.test] for fold in validation])
        means = np.vstack(
            [np.tile(shares[f.train].mean(axis=0), (len(f.test), 1)) for f in validation]
        )
        trials = [_calibrate(np.vstack(scores), means, recorded) for scores in held_out]
        best = int(np.argmin([error for error, _ in trials]))

        self.penalty_, self.slope_ = PENALTIES[best], trials[best][1]
        solution = fit_pairs(
            coordinates - coordinates.mean(axis=0), counts, self.penalty_, logistic
        )
        self.weights_, self.centre_ = whiten @ solution[:-1], similar.mean(axis=0)
        self.mean_ = shares.mean(axis=0)
        return self

    def predict(self, views: Views) -> Floats:
        scores = (similarity(self.vectors(views), self.landmarks_) - self.centre_) @ self.weights_
        return _tilted(self.mean_, self.slope_ * scores)


def fit_pairs(
    vectors: Floats, counts: Ints, penalty: float, logistic: bool, start: Floats | None = None
) -> Floats:
    """Weights (d + 1, types), the last row being the offsets, by L-BFGS."""
    shape = (vectors.shape[1] + 1, counts.shape[1])
    counts = np.ascontiguousarray(counts, np.int64)
    n_pairs = len(counts) * shape[1] * (shape[1] - 1) / 2

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights, offsets = flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
        scores = vectors @ weights.astype(vectors.dtype) + offsets
        loss, slopes = _pair_loss(scores, counts, logistic)
        gradient = np.vstack([(slopes.T.astype(vectors.dtype) @ vectors).T, slopes.sum(axis=0)])
        gradient /= n_pairs
        gradient[:-1] += 2 * penalty * weights
        return loss / n_pairs + penalty * float((weights**2).sum()), gradient.ravel()

    first = np.zeros(shape) if start is None else start
    # NumPy and SciPy each have a BLAS thread pool, and together they oversubscribe the cores.
    with one_blas_thread():
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-5}
        found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x.reshape(shape))


@njit(cache=True)
def _pair_loss(scores: Floats, counts: Ints, logistic: bool) -> tuple[float, Floats]:
    """The summed loss over pairs of types with unequal counts, and its slope in each score."""
    loss, slopes = 0.0, np.zeros_like(scores)
    for image, high, low in np.ndindex(len(counts), counts.shape[1], counts.shape[1]):
        if counts[image, high] > counts[image, low]:
            margin = float(scores[image, high] - scores[image, low])
            if logistic:
                loss += np.logaddexp(0.0, -margin)
                slope = -1 / (1 + np.exp(margin))
            else:
                shortfall = max(1 - margin, 0.0)
                loss += shortfall**2
                slope = -2 * shortfall
            slopes[image, high] += slope
            slopes[image, low] -= slope
    return loss, slopes


def _tilted(mean: Floats, tilt: Floats) -> Floats:
    return np.asarray(softmax(np.log(mean + 1e-9) + tilt, axis=1))


def _calibrate(scores: Floats, means: Floats, shares: Floats) -> tuple[float, float]:
    """The least squared error that tilting can reach, and the slope that reaches it."""
    unit = max(float(scores.std()), 1e-9)
    found = minimize_scalar(
        lambda slope: ((_tilted(means, slope * scores / unit) - shares) ** 2).sum(), bounds=(0, 3)
    )
    return found.fun, found.x / unit
