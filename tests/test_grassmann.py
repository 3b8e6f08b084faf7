import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, subspace_angles

from streetnet_platform.errors import InputError
from streetnet_platform.geolocation.coding.cells import LocationCells, nearest_cells
from streetnet_platform.geolocation.coding.grassmann import exp, karcher_mean, log, transport
from streetnet_platform.geolocation.coding.prior import GeometricPrior, prior_size, sample_paths

SEEDS = st.integers(0, 10_000).map(np.random.default_rng)


def basis(rng, n=12, d=3):
    return np.linalg.qr(rng.normal(size=(n, d)))[0]


def tangent(rng, base, size=0.3):
    noise = rng.normal(0, size, base.shape)
    return noise - base @ (base.T @ noise)


def span(bases):
    return bases @ bases.swapaxes(-1, -2)


def turned(rng, base):
    return base @ basis(rng, base.shape[1], base.shape[1])


@given(SEEDS)
def test_exp_inverts_log_along_the_shortest_path(rng):
    start, end = basis(rng), basis(rng)
    step = log(start, end)
    assert start.T @ step == pytest.approx(0, abs=1e-9)
    assert span(exp(start, step)) == pytest.approx(span(end), abs=1e-9)
    assert np.linalg.norm(step) == pytest.approx(np.linalg.norm(subspace_angles(start, end)))


def test_equal_and_orthogonal_subspaces():
    start, end = np.eye(6)[:, :2], np.eye(6)[:, 2:4]
    assert log(start, start) == pytest.approx(0)
    assert span(exp(start, log(start, end))) == pytest.approx(span(end), abs=1e-9)


@given(SEEDS, st.floats(0, 1))
def test_transport_is_the_geodesics_own_rotation_and_keeps_inner_products(rng, time):
    start = basis(rng)
    direction, first, second = (tangent(rng, start) for _ in range(3))
    rotation = expm(time * (direction @ start.T - start @ direction.T))
    moved = [transport(start, direction, each, time) for each in (first, second)]
    assert exp(start, direction, time) == pytest.approx(rotation @ start, abs=1e-9)
    assert moved[0] == pytest.approx(rotation @ first, abs=1e-9)
    assert np.vdot(*moved) == pytest.approx(np.vdot(first, second))


@given(SEEDS)
def test_the_gradient_vanishes_at_the_mean(rng):
    centre = basis(rng)
    bases = np.stack([exp(centre, tangent(rng, centre, 0.2)) for _ in range(7)])
    assert np.linalg.norm(log(karcher_mean(bases), bases).mean(axis=0)) < 1e-5


@given(SEEDS)
def test_nothing_depends_on_the_choice_of_basis(rng):
    start, end = basis(rng), basis(rng)
    clusters = np.stack([exp(start, tangent(rng, start, 0.2)) for _ in range(4)])
    others = np.stack([turned(rng, cluster) for cluster in clusters])
    assert span(karcher_mean(others)) == pytest.approx(span(karcher_mean(clusters)), abs=1e-5)
    paths = sample_paths(start, end, clusters, 5).swapaxes(2, 3)
    again = sample_paths(turned(rng, start), turned(rng, end), others, 5).swapaxes(2, 3)
    assert span(again) == pytest.approx(span(paths), abs=1e-5)


@given(SEEDS)
def test_paths_start_at_the_clusters_and_their_bases_move_smoothly(rng):
    start, end = basis(rng), basis(rng)
    clusters = np.stack([basis(rng) for _ in range(3)])
    paths = sample_paths(start, end, clusters, 40).swapaxes(2, 3)
    assert span(paths[1:, 0]) == pytest.approx(span(clusters), abs=1e-5)
    assert span(paths[0, -1]) == pytest.approx(span(end), abs=1e-5)
    assert np.abs(np.diff(paths, axis=1)).max() < 0.05


@pytest.mark.parametrize("kind", ["median", "grid"])
def test_cells_do_not_tear_at_the_date_line(kind):
    places = np.random.default_rng(0).uniform((-18, -3), (-17, 3), (400, 2))
    across = places + np.array([0, 180])
    across[:, 1] = (across[:, 1] + 180) % 360 - 180
    cells = [LocationCells(8, kind).fit(each).labels_ for each in (places, across)]
    assert (cells[0] == cells[1]).all()


def test_median_cells_are_even_and_empty_grid_cells_are_dropped():
    rng = np.random.default_rng(0)
    places = np.vstack([rng.normal(0, 0.01, (96, 2)), rng.normal(10, 0.01, (32, 2))])
    assert np.bincount(LocationCells(16).fit(places).labels_).tolist() == [8] * 16
    assert np.bincount(LocationCells(16, "grid").fit(places).labels_).tolist() == [96, 32]
    assert LocationCells(16).fit(places[[0, 0, 0, 1]]).labels_.max() == 1


def test_a_rough_position_leaves_five_cells():
    places = np.column_stack([np.zeros(16), np.arange(16.0)])
    (allowed,) = nearest_cells(np.array([[0.0, 14.9]]), places, np.arange(16) // 2)
    assert np.flatnonzero(allowed).tolist() == [3, 4, 5, 6, 7]


def test_the_prior_copes_with_clusters_smaller_than_its_dimensions():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 30)).astype(np.float32)
    features[20:] = features[0]
    prior = GeometricPrior(clusters=8, dimensions=10).fit(features, rng.uniform(0, 1, (40, 2)))
    assert prior.axes_.shape[1:] == (5, 10, 30)
    assert span(prior.axes_) == pytest.approx(
        np.broadcast_to(np.eye(10), (*prior.axes_.shape[:2], 10, 10)), abs=1e-3
    )
    assert np.linalg.norm(prior.transform(features), axis=3) == pytest.approx(1, abs=1e-4)


def test_small_galleries_scale_the_prior_down_unless_it_is_set():
    assert prior_size(50_000, 768, None, None) == (64, 100)
    assert prior_size(3200, 768, None, None) == (32, 50)
    with pytest.raises(InputError, match="too few for 64 clusters"):
        prior_size(100, 768, 64, None)
