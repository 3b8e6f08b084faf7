"""Tests whether held-out answers follow the labels more closely than unrelated trends would.

Under the null hypothesis the labels are a Gaussian process that has nothing to do with the photos.
A fold's answers depend on the other folds' labels, and on no more. What kriging from those labels
leaves unexplained in this fold is therefore independent of its answers, whatever the model. The
statistic is the product of the two, and needs no model to be fitted again.
"""

import numpy as np
from scipy.stats import norm

from streetnet_platform.common.arrays import Floats
from streetnet_platform.common.threads import one_blas_thread
from streetnet_platform.evaluation.cells import Cells

N_SCALES = 6
ITERATIONS = 15
# The folds' terms are correlated, as each trains on the others. That widens the statistic's spread
# by 1 to √2. On generated towns it was 0.9 to 1.25.
FOLD_INFLATION = 1.2


def link_p_value(cells: Cells, shares: Floats, departures: Floats) -> float:
    """One-sided. `departures` are the answers less the blind twin's, and districts are folds."""
    labels, answers = cells.mean(shares - shares.mean(axis=0)), cells.mean(departures)
    if min(np.abs(labels).max(), np.abs(answers).max()) < 1e-9:
        return 1.0
    labels /= np.sqrt((labels**2).sum(axis=1).mean())
    with one_blas_thread():
        variances, axes = np.linalg.eigh(_covariance(cells, labels))
        whiten = axes / np.sqrt(variances) @ axes.T
        precision = whiten @ whiten
        # Whitening stresses the finest detail, where answers are mostly noise. Smoothing them
        # undoes that, and keeps each fold to itself.
        same_fold = cells.district[:, None] == cells.district
        answers = np.linalg.solve(np.eye(len(cells)) + precision * same_fold, answers)
    terms = ((whiten @ labels) * (whiten @ answers)).sum(axis=1)
    return float(norm.sf(terms.sum() / np.sqrt((terms**2).sum()) / FOLD_INFLATION))


def _covariance(cells: Cells, labels: Floats) -> Floats:
    """Noise, plus smooth fields from a cell's width to the town's, by maximum likelihood."""
    distances_m = cells.distances_m
    scales_m = np.geomspace(cells.side_m, distances_m.max(initial=cells.side_m), N_SCALES)
    fields = [np.exp(-0.5 * (distances_m / scale_m) ** 2) for scale_m in scales_m]
    components = np.array([np.eye(len(cells)), np.diag(1 / cells.sizes), *fields])
    unknown_mean = 100 + 1e-6 * np.eye(len(cells))
    weights = np.full(len(components), 1 / len(components))
    for _ in range(ITERATIONS):
        precision = np.linalg.inv(np.tensordot(weights, components, 1) + unknown_mean)
        solved = precision @ labels
        weights *= np.tensordot(components, solved @ solved.T) / np.tensordot(components, precision)
    return np.asarray(np.tensordot(weights, components, 1) + unknown_mean)
