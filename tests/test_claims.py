"""What photos add, the folds of other seeds, and the sentences that report the scores."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from support import degrees, ranking_score

from streetnet_platform.evaluation.comparison import judged
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.evaluation.splits import Splitter, leakage
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.evaluator import Evaluator, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.added import added_by_photos, nearby_records
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.reports.added import added_sentences, added_table
from streetnet_platform.reports.leaderboard import notes
from streetnet_platform.reports.summary import photo_findings
from streetnet_platform.settings.features import TABLE_FEATURE
from streetnet_platform.settings.ranking import OwnModelTable, RankingSettings


def create_district_evaluator(seed, photo_signal):
    """Generate 16 districts of five classes, in which nearby records predict below the constant."""
    rng = np.random.default_rng(seed)
    centres_m = (np.indices((4, 4)).reshape(2, -1).T + rng.uniform(0.2, 0.8, (16, 2))) * 750
    xy_m, rows = rng.uniform(0, 3000, (120, 2)), np.arange(120)
    classes = rng.permutation(np.resize(range(5), 16))[KDTree(centres_m).query(xy_m)[1]]
    one_hot = np.eye(5)[classes]
    features = FeatureRows.of(photo_signal * one_hot + rng.normal(0, 0.2, one_hot.shape))
    views = Views(rows, *degrees(xy_m).values(), features)
    return Evaluator(views, rng.poisson(5 + 40 * one_hot), Splitter(xy_m, rows, 100, 0))


def compute_skill(evaluator, model):
    predictions = [
        evaluator.predict(
            evaluator.fit(lambda: create_ranker(model, None), "spatial", fold.train), fold
        )
        for fold in evaluator.splitter.folds("spatial")
    ]
    return evaluator.score(Predictions.pooled(predictions)).skill


@pytest.mark.parametrize(("seed", "photo_signal"), [(0, 1), (1, 1), (2, 0)])
def test_a_misleading_base_neither_inflates_the_gain_nor_lowers_the_skill(seed, photo_signal):
    evaluator = create_district_evaluator(seed, photo_signal)
    without_photos = replace(evaluator, views=replace(evaluator.views, stored_features=None))
    assert compute_skill(without_photos, "nearby-labels") < -0.1
    (scores,) = added_by_photos(evaluator, {"nearby": nearby_records(evaluator)}, 0).values()
    assert scores.gain <= scores.skill + 1e-6
    assert scores.skill > compute_skill(evaluator, "streetnet-area") - 0.03
    assert (scores.p_value_alone < 0.025) == bool(photo_signal)


def test_each_seed_gives_different_compact_and_buffered_folds():
    """k-means finds the same five clusters in this city from every initialization."""
    rng = np.random.default_rng(0)
    centres_m = np.repeat([[0, 0], [2000, 500], [4000, 0], [6000, 800], [8000, 0]], 80, axis=0)
    xy_m = centres_m + rng.normal(0, 400, centres_m.shape)
    splitters = [Splitter(xy_m, np.arange(400), 150, seed) for seed in range(5)]
    for first, second in combinations(splitters, 2):
        assert adjusted_rand_score(first.districts, second.districts) < 0.85
    for splitter in splitters:
        folds = splitter.folds("spatial")
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(400))
        for index, fold in enumerate(folds):
            assert leakage(splitter, "spatial", fold) is None
            assert (splitter.districts[fold.test] == index).all()
            assert len(fold.test) > 30
            assert xy_m[fold.test].var(axis=0).sum() < xy_m.var(axis=0).sum() / 3
    default_tests = [list(fold.test) for fold in splitters[0].folds("spatial")]
    assert default_tests == [list(rows) for rows in splitters[0].regions(5)]


def test_other_seeds_can_split_an_area_that_seed_0_barely_can():
    xy_m = np.indices((12, 12)).reshape(2, -1).T * 50.0
    splitters = [Splitter(xy_m, np.arange(144), 120, seed) for seed in range(5)]
    assert all(splitter.can_split() for splitter in splitters)


def test_a_plugin_reads_the_table_in_a_city_with_precomputed_features():
    ranking = RankingSettings(streetnet_area={"features": "hog"}).for_described_views()
    assert ranking.own_options(OwnModelTable(alpha=2)).feature() == TABLE_FEATURE
    assert ranking.options("streetnet-area").feature() == TABLE_FEATURE


def create_score(model, skill, **fields):
    contributions = Contributions(value=skill, parts=[0.01, 0.01], data="")
    return ranking_score(
        model=model, skill=skill, gain=skill, contributions=contributions, **fields
    )


def test_the_summary_attributes_each_figure_and_verdict_to_its_model():
    rows = [
        create_score("city-prior", 0, uses_photo=False, rmse_by_type={"theft": 1, "arson": 1}),
        create_score("nearby-labels", 0.5, uses_photo=False),
        create_score("rls-hog", 0.1, p_value_alone=0.001),
        create_score(
            "streetnet-plus",
            0.27,
            p_value_alone=0.4,
            one_view={"skill": 0.2, "gain": 0.2},
            rmse_by_type={"theft": 0.5, "arson": 1.1},
        ),
    ]
    text = " ".join(photo_findings(judged(rows)))
    for expected in (
        "That is shown for rls-hog, and not for streetnet-plus.",
        "From all the views of a place, streetnet-plus removes 27% of the squared error",
        "pools 2 types of crime, and runs from -21% for arson to 75% for theft.",
        "selected on these same test folds, as the best of 2 models that read photos",
        "nearby-labels, which sees no photo, scores higher, at 50%.",
        "From a single photo, the best is streetnet-plus, at 20%.",
    ):
        assert expected in text


def test_the_summary_reports_counts_where_the_mix_was_not_scored():
    rows = [
        ranking_score(model="rls-hog", not_run="there is one type"),
        create_score("rls-hog", -0.2, task="counts", p_value_alone=0.5),
    ]
    mix, counts = photo_findings(rows)
    assert mix.endswith("has a spatial score for the mix of types, as there is one type.")
    assert "has a skill of -20%, so it scored worse than one guess" in counts


def test_what_photos_add_names_only_the_measures_that_were_scored():
    common = {"task": "added", "on_top_of": "roads"}
    skipped = ranking_score(variant="mix", not_run="there is one type", **common)
    scored = ranking_score(variant="counts", skill=0.3, gain=0.1, photo_helps=True, **common)
    assert added_sentences([skipped, scored]) == [
        "On top of roads, photos add a skill of 0.10 for the counts (reaching 0.30)."
    ]
    table = added_table("", [skipped, scored.replace(photo_helps=False)])
    assert table.notes[0].endswith("nothing that can be told from chance for the counts.")
    assert table.notes[-1] == "On top of roads: not run for the mix of types, as there is one type."


def test_a_model_with_a_random_score_is_not_run_on_the_spatial_split_only():
    rows = [ranking_score(not_run="the area is small"), create_score("model", 0.4, split="random")]
    assert notes(rows) == ["model (spatial): not run, as the area is small."]
