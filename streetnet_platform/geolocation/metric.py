"""Learns to compare photos so that those of one place are alike, whatever the light or the view."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.features.rows import Rows, sampled

MAX_ANCHORS, PARTNERS, PARTNER_CANDIDATES = 12_000, 8, 200
# Added to the covariance, as a multiple of its mean variance.
SHRINKAGE = 0.3
MAX_DIMENSIONS = 512
# Neighbourhood components analysis: its sample, and its descent.
MAX_PULLED, BATCH, STEPS, RATE, MOMENTUM, SHARPNESS = 6000, 768, 24, 0.9, 0.9, 25
# A photo's place reaches as far as its nth nearest photo of another group.
PLACE_RANKS = (6, 24)
# A photo with no lookalike nearby must not dominate the loss.
HOPELESS = 0.02


def learn_metric(features: Rows, positions: Floats, groups: Array) -> tuple[Floats, Floats]:
    """A centre and a matrix. A large gallery gives a sample of photos, with their neighbours."""
    points, group = on_sphere_m(*positions.T), pd.factorize(groups)[0]
    anchors = sampled(len(points), MAX_ANCHORS, 0)
    ranks = np.arange(min(PARTNER_CANDIDATES, len(points))) + 1
    nearby = KDTree(points).query(points[anchors], ranks)[1]
    others_first = np.argsort(group[nearby] == group[anchors, None], axis=1, kind="stable")
    partners = np.take_along_axis(nearby, others_first[:, :PARTNERS], axis=1)

    centre = features[anchors].mean(axis=0)
    unit = normalize(features[anchors] - centre)
    gaps = (unit - normalize(features[rows] - centre) for rows in partners.T)
    metric = _whitening(np.sum([gap.T @ gap for gap in gaps], axis=0))
    if metric.shape[1] > MAX_DIMENSIONS:
        white = normalize(unit @ metric)
        metric = metric @ np.linalg.eigh(white.T @ white)[1][:, -MAX_DIMENSIONS:]

    some = sampled(len(anchors), MAX_PULLED // (PARTNERS + 1), 0)
    rows = anchors if len(points) <= MAX_PULLED else np.union1d(anchors[some], partners[some])
    white = normalize((features[rows] - centre) @ metric)
    return centre, (metric @ _pulled_together(white, points[rows], group[rows])).astype(np.float32)


def _whitening(scatter: Floats) -> Floats:
    """Shrinks the directions in which neighbours differ."""
    variances, axes = np.linalg.eigh(scatter)
    relative = variances.clip(0) / max(variances.mean(), 1e-20)
    return np.asarray(axes / np.sqrt(relative + SHRINKAGE), np.float32)


def _pulled_together(vectors: Floats, points_m: Floats, group: Ints) -> Floats:
    """A square matrix under which a photo's lookalikes in other groups tend to be nearby."""
    own = group[:, None] == group
    squares = np.where(
        own, np.float32(np.inf), cdist(points_m, points_m, "sqeuclidean").astype("f4")
    )
    ranks = np.minimum(PLACE_RANKS, len(own) - 1)
    reaches = np.partition(squares, ranks, axis=1)[:, ranks].clip(1, 1e15)
    nearness = np.zeros_like(squares)
    for reach in reaches.T:
        nearness += np.exp(-(squares / reach[:, None]).clip(max=30)) / len(ranks)

    rng, matrix = np.random.default_rng(0), np.eye(vectors.shape[1], dtype=np.float32)
    velocity = np.zeros_like(matrix)
    for _ in range(STEPS):
        batch = rng.permutation(len(vectors))[:BATCH]
        lengths = np.linalg.norm(mapped := vectors @ matrix, axis=1, keepdims=True) + 1e-12
        unit = mapped / lengths
        chances = softmax(np.where(own[batch], -60, SHARPNESS * unit[batch] @ unit.T), axis=1)
        near = nearness[batch]
        success = (chances * near).sum(axis=1, keepdims=True)
        # The gradient of the mean log(success + HOPELESS), back through each of the steps above.
        by_score = chances * (near - success) * (SHARPNESS / len(batch) / (success + HOPELESS))
        by_unit = by_score.T @ unit[batch]
        by_unit[batch] += by_score @ unit
        by_unit -= unit * (by_unit * unit).sum(axis=1, keepdims=True)
        velocity = MOMENTUM * velocity + vectors.T @ (by_unit / lengths)
        matrix += RATE * velocity
    return matrix
