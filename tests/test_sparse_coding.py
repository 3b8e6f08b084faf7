import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import sparse
from sklearn.linear_model import orthogonal_mp
from sklearn.preprocessing import normalize

from streetnet_platform.common.compute import Compute
from streetnet_platform.geolocation.coding.hierarchy import (
    Encoder,
    pool_paths,
    store_codes,
    stored_codes,
)
from streetnet_platform.geolocation.coding.ksvd import KSvd, as_sparse
from streetnet_platform.geolocation.coding.omp import omp
from streetnet_platform.geolocation.coding.prior import GeometricPrior
from streetnet_platform.settings.geolocation import GeolocationSettings

SEEDS = st.integers(0, 10_000).map(np.random.default_rng)


def dense(signals, atoms, non_zeros, **options):
    return as_sparse(*omp(signals, atoms, non_zeros, **options), len(atoms)).toarray()


@given(SEEDS, st.integers(1, 6))
def test_omp_equals_scikit_learns(rng, non_zeros):
    atoms, signals = normalize(rng.normal(size=(40, 16))), rng.normal(size=(5, 16))
    expected = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=non_zeros).T
    assert dense(signals, atoms, non_zeros, greediest=False) == pytest.approx(expected, abs=1e-4)


@given(SEEDS)
def test_the_greediest_step_leaves_the_least_residual(rng):
    atoms, signal = normalize(rng.normal(size=(15, 8))), rng.normal(size=8)
    picks = []
    for _ in range(4):
        errors = {
            atom: np.linalg.lstsq(atoms[[*picks, atom]].T, signal)[1][0]
            for atom in set(range(15)) - set(picks)
        }
        picks.append(min(errors, key=errors.get))
    residual = signal - dense(signal[None], atoms, 4)[0] @ atoms
    assert residual @ residual == pytest.approx(min(errors.values()), abs=1e-4)


def test_sparse_signals_and_many_chunks_give_the_same_codes():
    rng = np.random.default_rng(0)
    atoms, signals = normalize(rng.normal(size=(30, 12))), rng.normal(size=(1500, 12))
    assert dense(sparse.csr_array(signals), atoms, 3)[-9:] == pytest.approx(
        dense(signals[-9:], atoms, 3), abs=1e-4
    )


@pytest.mark.parametrize("size", [0, 1e-9, 1, 1e9])
def test_a_signal_that_is_explained_early_stops_quietly(size):
    atoms = normalize(np.array([[1.0, 2, 3], [3, 1, 0], [1, 2, 3], [0, 0, 1]]))
    codes = dense(size * atoms[1:2], atoms, 3)
    assert codes == pytest.approx(np.array([[0, size, 0, 0]]), rel=1e-5, abs=1e-6 * size)


def test_k_svd_recovers_a_planted_dictionary():
    rng = np.random.default_rng(0)
    planted = normalize(rng.normal(size=(50, 20)))
    picks = rng.random((3000, 50)).argsort(axis=1)[:, :3]
    signals = as_sparse(picks, rng.normal(size=picks.shape), 50) @ planted
    learned = KSvd(50, 3, passes=40).fit(signals + rng.normal(0, 0.01, signals.shape))
    assert (np.abs(planted @ learned.components_.T).max(axis=1) > 0.99).mean() >= 0.9
    assert np.abs(learned.transform(signals) @ learned.components_ - signals).mean() < 0.02


def test_atoms_keep_unit_length_so_that_a_long_one_cannot_mislead():
    learned = KSvd(2, 1).fit(np.array([[10.0, 0], [0, 1]] * 5))
    chosen, _ = learned.encode(np.array([[1.0, 2]]))
    assert np.abs(learned.components_[chosen[0, 0]]) == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize("scale", [0, 1])
def test_unused_atoms_stay_finite(scale):
    atoms = KSvd(3, 2).fit(scale * np.outer(np.arange(1, 9), [1.0, 0])).components_
    assert np.linalg.norm(atoms, axis=1) == pytest.approx(1, abs=1e-5)


def test_more_non_zeros_than_atoms_is_refused_with_the_settings():
    with pytest.raises(ValidationError, match="non_zeros"):
        GeolocationSettings(atoms=(3, 3), non_zeros=5)


@given(SEEDS)
def test_pooling_takes_the_maximum_along_a_path_and_never_across_two(rng):
    columns, values = rng.random((10, 8)).argsort(axis=1)[:, :3], rng.random((10, 3))
    codes = as_sparse(columns, values, 8).toarray().reshape(2, 5, 8)
    expected = [path[max(n - 1, 0) : n + 2].max(axis=0) for path in codes for n in range(5)]
    pooled = as_sparse(*pool_paths(columns, values, 5), 8).toarray()
    assert pooled == pytest.approx(normalize(expected), abs=1e-6)


def test_the_encoder_gives_m_codes_of_both_layers_and_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 20)).astype(np.float32)
    prior = GeometricPrior(3, 6).fit(features, rng.uniform(0, 1, (80, 2)))
    encoder = Encoder(prior, KSvd(16, 2), KSvd(8, 2)).fit(features)
    codes = encoder.encode(features)
    assert codes.columns.shape == (80, 20, 4)
    assert codes.columns[..., :2].max() < 32 <= codes.columns[..., 2:].min()
    signed = codes.matrix().toarray()[:, :32].reshape(-1, 16, 2) @ (1, -1)
    projections = prior.transform(features).reshape(-1, 6)
    assert np.linalg.norm(signed @ encoder.first.components_ - projections, axis=1).mean() < 0.5
    store_codes(tmp_path, 0, encoder, features, Compute())
    assert (stored_codes(tmp_path, 0)[1].columns[:] == codes.columns).all()
