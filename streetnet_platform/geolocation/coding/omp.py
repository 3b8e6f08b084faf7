"""Batch orthogonal matching pursuit."""

from typing import Any

import numpy as np
from numba import njit

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.common.threads import on_all_cores

CHUNK = 256
# An atom with less of its squared length outside the chosen ones' span is linearly dependent.
DEPENDENT = 1e-5
EXHAUSTED = 1e-11


def omp(
    signals: Any, atoms: Floats, non_zeros: int, gram: Floats | None = None, greediest: bool = True
) -> tuple[Array, Floats]:
    """The atoms chosen for each signal and their coefficients, both (n, `non_zeros`).

    `signals` (n, d) may be sparse, and `atoms` (k, d) have unit length. Each step takes the atom
    that leaves the least residual or, without `greediest`, the one most correlated with it. A
    signal that is explained early has coefficients of zero.
    """
    columns = np.ascontiguousarray(atoms.T, np.float32)
    gram = columns.T @ columns if gram is None else gram
    count = signals.shape[0]
    chosen = np.zeros((count, non_zeros), np.int16)
    coefficients = np.zeros((count, non_zeros), np.float32)

    def work(start: int) -> None:
        rows = slice(start, start + CHUNK)
        correlations = np.ascontiguousarray(signals[rows] @ columns, np.float32)
        _pursue(correlations, gram, greediest, chosen[rows], coefficients[rows])

    on_all_cores(work, range(0, count, CHUNK))
    return chosen, coefficients


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _pursue(
    correlations: Floats, gram: Floats, greediest: bool, chosen: Array, coefficients: Floats
) -> None:
    """Gram-Schmidt on rows of the Gram matrix, so that no step touches the signal itself."""
    n_atoms, steps = len(gram), chosen.shape[1]
    # Row j holds every atom's inner product with the j-th orthogonalised atom.
    basis = np.empty((steps, n_atoms), np.float32)
    outside, merit = np.empty(n_atoms, np.float32), np.empty(n_atoms, np.float32)
    # Floats that are not negative sort like their bits, and integer maxima vectorise.
    merit_bits = merit.view(np.int32)
    along = np.empty(steps, np.float32)
    one, zero, floor = np.float32(1), np.float32(0), np.float32(DEPENDENT)
    for signal in range(len(correlations)):
        residual, picks = correlations[signal], chosen[signal]
        for atom in range(n_atoms):
            outside[atom] = one
            merit[atom] = residual[atom] * residual[atom]
        taken, first_merit = 0, zero
        while taken < steps:
            top = np.int32(0)
            for atom in range(n_atoms):
                top = max(top, merit_bits[atom])
            best = np.int32(n_atoms)
            for atom in range(n_atoms):
                best = min(best, np.int32(atom) if merit_bits[atom] == top else np.int32(n_atoms))
            first_merit = max(first_merit, merit[best])
            if merit[best] <= EXHAUSTED * first_merit:
                break
            row, source, scale = basis[taken], gram[best], one / np.sqrt(outside[best])
            for atom in range(n_atoms):
                row[atom] = source[atom] * scale
            for earlier in range(taken):
                other = basis[earlier]
                overlap = other[best] * scale
                for atom in range(n_atoms):
                    row[atom] -= overlap * other[atom]
            amount = residual[best] * scale
            picks[taken], along[taken] = best, amount
            taken += 1
            if taken == steps:
                break
            for atom in range(n_atoms):
                left = residual[atom] - amount * row[atom]
                room = outside[atom] - row[atom] * row[atom]
                residual[atom], outside[atom] = left, room
                gain = left * left / (max(room, floor) if greediest else one)
                merit[atom] = gain if room > floor else zero
        for step in range(taken - 1, -1, -1):
            value = along[step]
            for later in range(step + 1, taken):
                value -= basis[step, picks[later]] * coefficients[signal, later]
            coefficients[signal, step] = value / basis[step, picks[step]]
