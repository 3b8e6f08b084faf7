"""Dictionary learning by K-SVD, on batches, with one power iteration for each atom's SVD."""

import itertools
from typing import Any, Self

import numpy as np
from numba import njit
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.threads import one_blas_thread
from streetnet_platform.geolocation.coding.omp import omp

# Of two atoms with a cosine above this, one is a duplicate and is reseeded.
TWIN_COSINE = 0.99
BATCH = 1024
MEMORY = 0.9


class KSvd(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns `components_` (atoms, d), each of unit length. Signals may be sparse."""

    def __init__(
        self, atoms: int = 512, non_zeros: int = 8, passes: int = 4, random_state: int = 0
    ) -> None:
        self.atoms, self.non_zeros = atoms, non_zeros
        self.passes, self.random_state = passes, random_state

    def fit(self, signals: Any, y: None = None) -> Self:
        if self.non_zeros > self.atoms:
            raise ValueError(f"{self.non_zeros} non-zeros need more than {self.atoms} atoms")
        rng = np.random.default_rng(self.random_state)
        dense = np.asarray(signals.toarray() if sparse.issparse(signals) else signals, np.float32)
        noise = rng.normal(size=(self.atoms, dense.shape[1])).astype(np.float32)
        drawn = dense[rng.choice(len(dense), self.atoms, replace=len(dense) < self.atoms)]
        atoms = normalize(normalize(drawn) + 1e-3 * normalize(noise))
        n_batches = -(-len(dense) // BATCH)
        order = (np.array_split(rng.permutation(len(dense)), n_batches) for _ in range(self.passes))
        batches = list(itertools.chain.from_iterable(order))
        energy = np.zeros(self.atoms, np.float32)
        with one_blas_thread():
            for number, rows in enumerate(batches, start=1):
                gram, batch = atoms @ atoms.T, dense[rows]
                coded = signals[rows] if sparse.issparse(signals) else batch
                chosen, coefficients = omp(coded, atoms, self.non_zeros, gram)
                uses = np.argsort(chosen.ravel(), kind="stable")
                starts = np.searchsorted(chosen.ravel()[uses], np.arange(self.atoms + 1))
                # The forgetting factor of online learning: it grows, so that the atoms converge.
                energy *= MEMORY * (number / len(batches)) ** 0.5
                residual = _update_atoms(batch, atoms, energy, chosen, coefficients, uses, starts)
                if number % n_batches == 0 and number < len(batches):
                    _reseed(atoms, energy, residual)
        return self.use(atoms)

    def use(self, atoms: Floats) -> Self:
        self.components_, self.gram_ = atoms, atoms @ atoms.T
        return self

    def encode(self, signals: Any) -> tuple[Array, Floats]:
        """The chosen atoms and their coefficients, both (n, non-zeros)."""
        return omp(signals, self.components_, self.non_zeros, self.gram_)

    def transform(self, signals: Any) -> sparse.csr_array:
        return as_sparse(*self.encode(signals), self.atoms)


def as_sparse(columns: Array, values: Array, width: int) -> sparse.csr_array:
    """Rows of (n, entries) columns and values as a matrix."""
    starts = np.arange(len(columns) + 1, dtype=np.int32) * np.int32(columns.shape[1])
    entries = values.astype(np.float32).ravel(), columns.astype(np.int32).ravel(), starts
    return sparse.csr_array(entries, (len(columns), width))


def _reseed(atoms: Floats, energy: Floats, residual: Floats) -> None:
    """Point unused atoms, and twins, at what is explained worst."""
    twin = np.triu(np.abs(atoms @ atoms.T) > TWIN_COSINE, 1).any(axis=0)
    spare = np.flatnonzero((energy == 0) | twin)
    errors = np.einsum("nd,nd->n", residual, residual)
    worst = np.argsort(-errors)[: len(spare)]
    worst = worst[errors[worst] > 0]
    if len(worst):
        energy[spare] = 0
        atoms[spare[: len(worst)]] = normalize(residual[worst].astype(np.float64))


@njit(cache=True, fastmath=True)
def _update_atoms(
    signals: Floats,
    atoms: Floats,
    energy: Floats,
    chosen: Array,
    coefficients: Floats,
    uses: Ints,
    starts: Ints,
) -> Floats:
    """Refit each atom and its coefficients to what the others leave. Returns the residual.

    `energy` is how strongly earlier batches hold each atom where it is.
    """
    steps, width = chosen.shape[1], signals.shape[1]
    residual, weights = signals.copy(), coefficients.reshape(-1)
    for signal, step in np.ndindex(len(signals), steps):
        left, weight = residual[signal], coefficients[signal, step]
        atom = atoms[chosen[signal, step]]
        for axis in range(width):
            left[axis] -= weight * atom[axis]
    new = np.empty(width, np.float32)
    for number, old in enumerate(atoms):
        own = uses[starts[number] : starts[number + 1]]
        for axis in range(width):
            new[axis] = energy[number] * old[axis]
        for use in own:
            left, weight = residual[use // steps], weights[use]
            for axis in range(width):
                new[axis] += weight * (left[axis] + weight * old[axis])
        length = np.sqrt((new.astype(np.float64) ** 2).sum())
        if length < 1e-30:
            continue
        new /= np.float32(length)
        for use in own:
            left, weight, fitted = residual[use // steps], weights[use], np.float32(0)
            if weight == 0:
                continue
            for axis in range(width):
                fitted += (left[axis] + weight * old[axis]) * new[axis]
            for axis in range(width):
                left[axis] += weight * old[axis] - fitted * new[axis]
            weights[use] = fitted
            energy[number] += fitted * fitted
        old[:] = new
    return residual
