"""Counts, the views around a place, and what photos add."""

from functools import partial

import numpy as np
import pytest
from support import degrees

from benchmarks.towns import ON_HISTORY, ON_TOP, TownKind
from streetnet_platform.common.geometry import within
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.evaluator import Evaluator, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.added import added_by_photos, known_everywhere
from streetnet_platform.ranking.ranker import COUNTS, Around, Views

RADIUS_M = 150


def evaluator_of(xy_m, looks, counts, around=True, roads=None):
    features, place = FeatureRows.of(looks.astype(np.float32)), np.arange(len(xy_m))
    near = Around(features, xy_m, xy_m, RADIUS_M) if around else None
    views = Views(place, *degrees(xy_m).values(), features, near, roads)
    return Evaluator(views, counts, Splitter(xy_m, place, RADIUS_M, 0), task=COUNTS)


def scores(evaluator, model="streetnet-area"):
    create = partial(create_ranker, model, None, task=COUNTS)
    folds = evaluator.splitter.folds("spatial")
    answers = [evaluator.predict(evaluator.fit(create, "spatial", f.train), f) for f in folds]
    return evaluator.score(Predictions.pooled(answers), test_link=True)


@pytest.fixture(scope="module")
def town():
    """Each view shows, through noise, how much crime its own spot draws."""
    rng = np.random.default_rng(0)
    xy_m, draw = np.indices((22, 22)).reshape(2, -1).T * 90.0, rng.normal(size=484)
    looks = np.c_[draw, np.zeros((484, 3))] + rng.normal(0, 0.5, (484, 4))
    near = within(xy_m, xy_m, RADIUS_M)
    around = near @ draw / near.sum(axis=1)
    return xy_m, looks, rng.poisson(np.exp(2 + 2 * around)[:, None] * [1, 0.3]), around[:, None]


def test_the_views_around_a_place_tell_more_than_its_own(town):
    together, alone = (scores(evaluator_of(*town[:3], around)) for around in (True, False))
    assert together.gain > 0.5 > 0.2 > alone.gain
    assert together.p_value_alone < 0.01
    assert together.ndcg_5 is None


def test_views_that_were_placed_around_crimes_do_not_give_their_number_away():
    rng = np.random.default_rng(0)
    spots_m, weight = rng.uniform(0, 4000, (150, 2)), rng.gamma(0.7, size=150)
    crimes_m = rng.choice(spots_m, 9000, p=weight / weight.sum()) + rng.normal(0, 40, (9000, 2))
    xy_m = crimes_m[:500] + rng.normal(0, 30, (500, 2))
    counts = np.transpose([within(xy_m, crimes_m[n::2], RADIUS_M).sum(axis=1) for n in (0, 1)])
    evaluator = evaluator_of(xy_m, rng.normal(size=(500, 8)), counts)
    n_views = evaluator.views.around.counts
    assert np.corrcoef(np.log(n_views), np.log1p(counts[:, 0]))[0, 1] > 0.8
    found = scores(evaluator)
    assert found.gain < 0.03
    assert found.p_value_alone > 0.025


def test_photos_add_nothing_to_roads_that_tell_the_same(town):
    *data, truth = town
    evaluator = evaluator_of(*data, roads=truth)
    assert scores(evaluator, "roads").skill > 0.6
    bases = {"same": known_everywhere(truth), "other": known_everywhere(truth[::-1])}
    same, other = added_by_photos(evaluator, bases, 0).values()
    assert (same.skill > 0.6, abs(same.gain) < 0.02) == (True, True)
    assert (other.gain > 0.4, other.p_value_alone < 0.01) == (True, True)


@pytest.mark.parametrize("base", [ON_TOP, ON_HISTORY])
def test_a_look_that_only_tells_the_place_adds_no_claim_to_records(base):
    kind = TownKind(2000, telling=True, model=base)
    assert not any(kind.scores(seed)["photo_helps"] for seed in range(2))
