"""The RBF kernel as explicit coordinates: exact on few images, Nyström's approximation on many."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.metrics.pairwise import rbf_kernel

from streetnet_platform.common.arrays import Floats, Ints

JITTER = 1e-4


def landmark_rows(count: int, limit: int, seed: int) -> Ints:
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def similarity(vectors: Floats, landmarks: Floats, sharpness: float = 1.0) -> Floats:
    """The kernel. At sharpness 1, two typical landmarks have similarity 1/e."""
    typical_distance2 = max(2 * float(landmarks.var(axis=0).sum()), 1e-12)
    return np.asarray(rbf_kernel(vectors, landmarks, gamma=sharpness / typical_distance2))


def whitening(landmarks: Floats, sharpness: float = 1.0) -> Floats:
    """W such that the rows of `similarity(...) @ W` have the kernel as their inner product."""
    identity = np.eye(len(landmarks))
    factor = cholesky(similarity(landmarks, landmarks, sharpness) + JITTER * identity)
    return np.asarray(solve_triangular(factor, identity), landmarks.dtype)
