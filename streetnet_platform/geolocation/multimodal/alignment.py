"""Manifold alignment (the paper's Equation 3), without any N′×N′ matrix.

The modalities' codes sit side by side in one joint width, and F stacks their maps. Each of A, B
and C is then trace(Fᵀ M F) for a square M of that width.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numba import njit
from scipy import sparse
from scipy.linalg import block_diag, eigh
from sklearn.metrics import euclidean_distances

from streetnet_platform.common.arrays import Floats, Ints

GRAPH_NEIGHBOURS = 10
# Added to A + C, as a share of its mean diagonal. Atoms that no code uses leave it singular.
RIDGE = 1e-3


def class_terms(
    modalities: Sequence[Iterable[tuple[sparse.csr_array, Ints]]], class_sizes: Ints
) -> tuple[Floats, Floats]:
    """The matrices of A and B, exactly, from each modality's batches of codes and classes.

    Over the pairs of any set of n codes with sum s, ½ Σ (a − b)(a − b)ᵀ = n Σ aaᵀ − ssᵀ.
    `class_sizes` counts the codes of all the modalities.
    """
    moments = [_moments(batches, class_sizes) for batches in modalities]
    within, overall, sums = zip(*moments, strict=True)
    by_class = np.vstack(sums)
    same = block_diag(*within) - by_class @ by_class.T
    everything = by_class.sum(axis=1)
    return same, class_sizes.sum() * block_diag(*overall) - np.outer(everything, everything) - same


def _moments(batches: Iterable[tuple[sparse.csr_array, Ints]], class_sizes: Ints) -> list[Floats]:
    """Σ aaᵀ with each code weighted by the size of its class, Σ aaᵀ, and each class's Σ a."""
    totals: list[Floats] = []
    for codes, classes in batches:
        width = codes.shape[1]
        totals = totals or [np.zeros((width, width, 2)), np.zeros((width, len(class_sizes)))]
        _add_moments(
            codes.indptr, codes.indices, codes.data, classes, class_sizes, totals[0], totals[1]
        )
    return [totals[0][..., 0], totals[0][..., 1], totals[1]]


@njit(cache=True)
def _add_moments(
    starts: Ints,
    columns: Ints,
    values: Floats,
    classes: Ints,
    class_sizes: Ints,
    products: Floats,
    sums: Floats,
) -> None:
    for row, label in enumerate(classes):
        for one in range(starts[row], starts[row + 1]):
            sums[columns[one], label] += values[one]
            line = products[columns[one]]
            for other in range(starts[row], starts[row + 1]):
                product = np.float64(values[one]) * values[other]
                line[columns[other], 0] += class_sizes[label] * product
                line[columns[other], 1] += product


def topology_term(
    samples: Sequence[sparse.csr_array], neighbours: int = GRAPH_NEIGHBOURS
) -> tuple[Floats, float]:
    """The matrix of C on a nearest-neighbour graph of each modality's sample, and its Σ W_c."""
    blocks, total = [], 0.0
    for codes in samples:
        squares = euclidean_distances(codes := codes.astype(np.float64), squared=True)
        np.fill_diagonal(squares, np.inf)
        count = min(neighbours, len(squares) - 1)
        row = np.arange(len(squares)).repeat(count)
        column = np.argpartition(squares, count - 1)[:, :count].ravel()
        graph = sparse.csr_array((np.exp(-squares[row, column]), (row, column)), squares.shape)
        graph = graph.maximum(graph.T)
        laplacian = sparse.diags_array(graph.sum(axis=1)) - graph
        blocks.append((codes.T @ laplacian @ codes).toarray())
        total += graph.sum()
    return block_diag(*blocks), total


def best_maps(together: Floats, apart: Floats, dimensions: int) -> Floats:
    """F (width, dimensions): the directions with the least (A + C) / B, best last."""
    width = len(apart)
    regularised = together + RIDGE * np.trace(together) / width * np.eye(width)
    wanted = [width - min(dimensions, width), width - 1]
    return np.asarray(eigh(apart, regularised, subset_by_index=wanted, overwrite_b=True)[1])
