"""Subspaces as orthonormal (n, d) bases, after Edelman, Arias and Smith (1998).

A tangent at a basis is an (n, d) array orthogonal to it. Leading axes are batches.
"""

import numpy as np

from streetnet_platform.common.arrays import Floats

MEAN_TOLERANCE = 1e-6
MAX_MEAN_STEPS = 200


def _t(matrix: Floats) -> Floats:
    return matrix.swapaxes(-1, -2)


def log(base: Floats, target: Floats) -> Floats:
    """The tangent at `base` of the shortest path to the span of `target`.

    The target's basis is first turned to face `base` (Procrustes), so no basis is special and
    orthogonal subspaces need no inverse.
    """
    left, cosines, right = np.linalg.svd(_t(base) @ target)
    across = target @ _t(right) - base @ (left * cosines[..., None, :])
    sines = np.linalg.norm(across, axis=-2)
    stretch = 1 / np.sinc(np.arctan2(sines, cosines) / np.pi)  # angle / sine
    return np.asarray((across * stretch[..., None, :]) @ _t(left))


def _of_angles(tangent: Floats, time: float) -> tuple[Floats, Floats, Floats]:
    """cos(tΣ), sin(tΣ)/Σ and (1 − cos(tΣ))/Σ² for tangent = UΣVᵀ, each as V f(Σ) Vᵀ.

    The (d, d) eigenproblem costs far less than the tangent's own SVD.
    """
    squares, vectors = np.linalg.eigh(_t(tangent) @ tangent)
    turned = time * np.sqrt(squares.clip(0))[..., None, :]
    cos, sin, bend = (
        (vectors * values) @ _t(vectors)
        for values in (
            np.cos(turned),
            time * np.sinc(turned / np.pi),
            time**2 / 2 * np.sinc(turned / (2 * np.pi)) ** 2,
        )
    )
    return cos, sin, bend


def exp(base: Floats, tangent: Floats, time: float = 1.0) -> Floats:
    """The basis reached along the geodesic. It turns no more than the subspace does."""
    cos, sin, _ = _of_angles(tangent, time)
    return np.asarray(base @ cos + tangent @ sin)


def transport(base: Floats, direction: Floats, tangent: Floats, time: float = 1.0) -> Floats:
    """Carry `tangent` in parallel to `exp(base, direction, time)`."""
    _, sin, bend = _of_angles(direction, time)
    return np.asarray(tangent - (base @ sin + direction @ bend) @ (_t(direction) @ tangent))


def karcher_mean(
    bases: Floats, tolerance: float = MEAN_TOLERANCE, max_steps: int = MAX_MEAN_STEPS
) -> Floats:
    """The subspace nearest to all of (k, n, d), by gradient descent from their mean projector."""
    side_by_side = np.concatenate(list(bases), axis=1)
    mean: Floats = np.linalg.eigh(side_by_side @ side_by_side.T)[1][:, -bases.shape[2] :]
    for _ in range(max_steps):
        gradient = log(mean, bases).mean(axis=0)
        if np.linalg.norm(gradient) < tolerance:
            break
        mean = exp(mean, gradient)
    return mean
