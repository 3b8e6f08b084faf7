"""The paper's Equation 3, summed pair by pair."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from streetnet_platform.geolocation.multimodal.alignment import (
    best_maps,
    class_terms,
    topology_term,
)


def modalities(rng, sizes=((14, 5), (9, 3), (11, 4))):
    parts = []
    for count, width in sizes:
        classes = np.arange(count) % 3
        codes = rng.random((3, width))[classes] + 0.1 * rng.random((count, width))
        parts.append((codes * (rng.random(codes.shape) < 0.9), classes))
    return parts


def literal_sums(parts, maps):
    points = [
        (modality, code, label, code @ f)
        for modality, ((codes, classes), f) in enumerate(zip(parts, maps, strict=True))
        for code, label in zip(codes, classes, strict=True)
    ]
    a = b = c = 0
    for (i, v, own, u), (j, w, other, z) in itertools.product(points, repeat=2):
        half_square = 0.5 * ((u - z) ** 2).sum()
        a += half_square * (own == other)
        b += half_square * (own != other)
        c += half_square * np.exp(-((v - w) ** 2).sum()) if i == j else 0
    return a, b, c


def matrices(parts):
    sizes = np.bincount(np.concatenate([classes for _, classes in parts]))
    halves = (slice(4), slice(4, None))
    batches = [[(sparse.csr_array(v[h]), k[h]) for h in halves] for v, k in parts]
    whole_graph, _ = topology_term([sparse.csr_array(codes) for codes, _ in parts], neighbours=99)
    return *class_terms(batches, sizes), whole_graph


@given(st.integers(0, 10**6))
def test_the_class_sums_equal_the_literal_sums(seed):
    parts = modalities(rng := np.random.default_rng(seed))
    joint = rng.normal(size=(12, 2))
    found = [np.trace(joint.T @ matrix @ joint) for matrix in matrices(parts)]
    assert found == pytest.approx(literal_sums(parts, np.split(joint, [5, 8])), rel=1e-9)


def test_the_maps_minimise_the_papers_ratio():
    parts = modalities(rng := np.random.default_rng(0))
    same, different, topology = matrices(parts)

    def ratio(joint):
        a, b, c = literal_sums(parts, np.split(joint, [5, 8]))
        return (a + c) / b

    best = best_maps(same + topology, different, 1)
    nudged = [best + 0.2 * best.std() * rng.normal(size=best.shape) for _ in range(20)]
    assert ratio(best) < min(map(ratio, nudged))
    assert ratio(best) < 0.5 * np.median([ratio(rng.normal(size=best.shape)) for _ in range(20)])


def test_the_graph_keeps_near_pairs_alone():
    codes = sparse.csr_array([[1.0], [1.1], [2.0], [2.2]])
    matrix, weight = topology_term([codes], neighbours=1)
    assert weight == pytest.approx(2 * (np.exp(-0.01) + np.exp(-0.04)))
    assert matrix[0, 0] == pytest.approx(0.01 * np.exp(-0.01) + 0.04 * np.exp(-0.04))
