import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from streetnet_platform.evaluation.cells import Cells
from streetnet_platform.evaluation.intervals import skill_and_gain
from streetnet_platform.evaluation.metrics import ranking_metrics
from streetnet_platform.ranking.ranker import as_shares


@given(st.integers(0, 10_000), st.integers(2, 12))
def test_ndcg_equals_scikit_learns_with_ties(seed, n_types):
    rng = np.random.default_rng(seed)
    shares, scores = as_shares(rng.poisson(1, (20, n_types))), rng.integers(0, 4, (20, n_types))
    found = ranking_metrics(shares, scores)
    for k in (3, 5, 7):
        assert found[f"ndcg_{k}"] == pytest.approx(ndcg_score(2**shares - 1, scores, k=k))


@given(st.integers(0, 10_000))
def test_precision_is_the_mean_over_every_order_of_ties(seed):
    rng = np.random.default_rng(seed)
    shares, scores = as_shares(rng.integers(0, 3, (1, 4))), rng.integers(0, 3, (1, 4))

    def orders(values):
        every = itertools.permutations(range(4))
        return [order for order in every if (np.diff(values[0, list(order)]) <= 0).all()]

    pairs = list(itertools.product(orders(shares), orders(scores)))
    precision = [np.mean([len({*a[:k]} & {*b[:k]}) / k for a, b in pairs]) for k in range(1, 5)]
    found = ranking_metrics(shares, scores)
    assert (found["p_3"], found["map"]) == pytest.approx((precision[2], np.mean(precision)))
    assert found["p_5"] is found["p_7"] is None


@pytest.mark.parametrize("shares", [[1.0, 0, 0], [0, 0, 1.0]])
def test_tied_scores_do_not_flatter(shares):
    found = ranking_metrics(np.array([shares]), np.ones((1, 3)))
    assert found["ndcg_3"] == pytest.approx(0.710, abs=5e-4)
    assert found["p_3"] is None


def test_images_with_no_crime_and_a_single_type():
    both = np.array([[1.0, 0], [0, 0]])
    assert ranking_metrics(both, both)["ndcg_3"] == 1
    assert ranking_metrics(np.ones((2, 1)), np.ones((2, 1)))["ndcg_3"] == 1


RNG = np.random.default_rng(0)
SHARES, XY_M = RNG.dirichlet([4, 2, 1], 600), RNG.uniform(0, 1000, (600, 2))
MEAN, POOR_PRIOR = np.tile(SHARES.mean(axis=0), (600, 1)), np.full((600, 3), 1 / 3)
DISTRICT = (XY_M[:, 0] // 200).astype(int)
CELLS = Cells.of(XY_M, DISTRICT, 100)


def test_skill_and_gain_of_a_model_that_sees_half():
    found = dict(skill_and_gain(SHARES, (SHARES + MEAN) / 2, MEAN, MEAN, CELLS)[0])
    assert (found["skill"], found["gain"]) == (0.75, 0.75)


def test_a_better_constant_has_skill_but_no_gain():
    found = dict(skill_and_gain(SHARES, MEAN, MEAN, POOR_PRIOR, CELLS)[0])
    assert 0 < found["skill_low"] < found["skill"] < found["skill_high"]
    assert found["gain"] == found["gain_low"] == found["gain_high"] == 0


def test_copies_of_an_image_do_not_narrow_the_interval():
    arrays = (SHARES, MEAN, POOR_PRIOR, POOR_PRIOR, XY_M, DISTRICT)
    *copied, xy_m, district = (np.repeat(array, 4, axis=0) for array in arrays)
    found = dict(skill_and_gain(*copied, Cells.of(xy_m, district, 100))[0])
    assert found == pytest.approx(dict(skill_and_gain(*arrays[:4], CELLS)[0]))


def test_undefined_figures_are_none():
    assert dict(skill_and_gain(MEAN, MEAN, MEAN, MEAN, CELLS)[0])["skill"] is None
    assert (
        dict(skill_and_gain(SHARES, MEAN, MEAN, MEAN, Cells.of(XY_M, 0 * DISTRICT, 100))[0])[
            "gain_low"
        ]
        is None
    )
