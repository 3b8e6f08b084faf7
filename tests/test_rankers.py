from dataclasses import replace

import numpy as np
import pytest
from support import degrees

from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.labels.counting import count_crimes
from streetnet_platform.ranking.evaluator import Evaluator, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.settings.ranking import StreetNetSettings

BLOCK_M, SIDE, RADIUS_M = 300, 9, 60


def town(pictures_show_crime):
    """Each block has its own mix of crime and its own pattern, unrelated unless told so."""
    rng = np.random.default_rng(0)
    mixes = rng.dirichlet([2, 2, 2], SIDE**2)
    patterns = rng.uniform(30, 225, (SIDE**2, 4, 4, 3))
    if pictures_show_crime:
        patterns[:] = 255 * mixes[:, None, None]

    def scatter(count):
        xy_m = rng.uniform(0, SIDE * BLOCK_M, (count, 2))
        return xy_m, (xy_m // BLOCK_M).astype(int) @ (SIDE, 1)

    (xy_m, block), (crimes_m, crime_block) = scatter(1200), scatter(60_000)
    kinds = rng.multinomial(1, mixes[crime_block]).argmax(axis=1)
    (counts,) = count_crimes(
        *(xy_m, np.zeros(1200, int), crimes_m, np.zeros(60_000, int), kinds),
        n_types=3,
        radii_m=[RADIUS_M],
        half_window=1,
    )
    pixels = patterns[block].repeat(4, axis=1).repeat(4, axis=2) + rng.normal(
        0, 8, (1200, 16, 16, 3)
    )
    features = FeatureRows.of(pixels.clip(0, 255).astype(np.uint8))
    views = Views(np.arange(1200), **degrees(xy_m), stored_features=features)
    return Evaluator(views, counts, Splitter(xy_m, views.place, RADIUS_M, seed=0))


def maker(model, steps=72, seed=0):
    return lambda: create_ranker(model, StreetNetSettings(max_steps=steps), seed)


def scores(evaluator, create, split):
    folds = evaluator.splitter.folds(split)
    answers = [evaluator.predict(evaluator.fit(create, split, f.train), f) for f in folds]
    return evaluator.score(Predictions.pooled(answers))


@pytest.mark.parametrize("model", ["streetnet", "nearby-labels"])
def test_knowing_the_place_gains_on_the_random_split_and_not_on_the_spatial_one(model):
    evaluator = town(pictures_show_crime=False)
    if model == "nearby-labels":
        evaluator = replace(evaluator, views=replace(evaluator.views, stored_features=None))
    assert scores(evaluator, maker(model, steps=400), "random").gain_low > 0.5
    spatial = scores(evaluator, maker(model), "spatial")
    assert spatial.gain_low <= 0
    assert spatial.gain < 0.1
    assert model == "nearby-labels" or spatial.gain > -0.1


def test_pictures_that_show_the_crime_gain_on_the_spatial_split():
    assert scores(town(pictures_show_crime=True), maker("streetnet", 120), "spatial").gain_low > 0.5


def test_the_city_prior_is_the_zero_of_both_scales():
    found = scores(town(pictures_show_crime=False), maker("city-prior"), "spatial")
    assert found.skill == found.gain == found.gain_low == 0
    assert found.n_test == 1200


def test_training_is_seeded_and_never_sees_the_test_fold():
    evaluator = town(pictures_show_crime=True)
    fold = evaluator.splitter.folds("spatial")[0]

    def answers(seed):
        ranker = evaluator.fit(maker("streetnet", 20, seed), "spatial", fold.train)
        return ranker.predict(evaluator.views.take(fold.train))

    before = answers(seed=0)
    assert (answers(seed=1) != before).any()
    evaluator.counts[fold.test] = 1
    evaluator.views.features.parts[0][fold.test] = 0
    assert (answers(seed=0) == before).all()


def test_training_stops_early_when_validation_stops_improving():
    evaluator = town(pictures_show_crime=False)
    ranker = evaluator.fit(maker("streetnet", 600), "spatial", np.arange(1200))
    steps, errors = np.transpose(ranker.curves["validation_rmse"])
    assert steps[-1] < 600
    assert errors.argmin() == len(errors) - 1 - ranker.options.patience
