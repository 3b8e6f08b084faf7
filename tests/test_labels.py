import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import degrees

from streetnet_platform.crimes.coverage.inference import infer_coverage
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.splits import Fold, Splitter, leakage
from streetnet_platform.labels.counting import count_crimes
from streetnet_platform.labels.label_set import Labeller
from streetnet_platform.settings.cities import CitySettings


@given(
    st.integers(0, 10_000), st.lists(st.sampled_from([1, 5, 10, 13, 90]), min_size=1, max_size=4)
)
def test_counts_equal_a_brute_force_count(seed, radii_m):
    # Whole numbers put many crimes exactly on the edges of r and τ.
    rng = np.random.default_rng(seed)
    images, crimes = (rng.integers(-15, 15, (n, 2)).astype(float) for n in (40, 600))
    taken, times, kinds = rng.integers(0, 12, 40), rng.integers(0, 12, 600), rng.integers(0, 3, 600)
    counts = count_crimes(
        images, taken, crimes, times, kinds, n_types=3, radii_m=radii_m, half_window=3
    )
    in_time = (times > taken[:, None] - 3) & (times <= taken[:, None] + 3)
    for radius_m, found in zip(radii_m, counts, strict=True):
        assert (found == ((cdist(images, crimes) <= radius_m) & in_time) @ np.eye(3)[kinds]).all()


@pytest.mark.parametrize(
    ("xy_m", "time", "counted"),
    [((3, 4), 0, 1), ((3, 4.000001), 0, 0), ((0, 0), 10, 1), ((0, 0), 11, 0), ((0, 0), -10, 0)],
)
def test_the_edges(xy_m, time, counted):
    zero = np.zeros(1, int)
    counts = count_crimes(
        *(np.zeros((1, 2)), zero, np.array([xy_m], float), np.array([time]), zero),
        n_types=1,
        radii_m=[5],
        half_window=10,
    )
    assert counts.item() == counted


def labeller(captured="2020-07-01", **city):
    """A theft a day through 2020 and a burglary a day through 2021, at the first of two images."""
    days = pd.date_range("2020-01-01", "2021-12-31", tz="UTC")
    crimes = pd.DataFrame({"time": days, "type": np.where(days.year == 2020, "theft", "burglary")})
    odd = pd.DataFrame({"time": pd.to_datetime(["1920-01-01", "2090-01-01"], utc=True)})
    misplaced = crimes[:200].assign(type="sex_abuse")
    crimes = pd.concat([crimes, odd.assign(type="arson"), misplaced], ignore_index=True)
    crimes = crimes.assign(**degrees(np.zeros((len(crimes), 2))))
    images = pd.DataFrame({"image_id": ["a", "b"], "place": ["a", "b"]})
    images = images.assign(
        **degrees([(0, 50), (0, 900)]), captured=pd.Timestamp(captured, tz="UTC")
    )
    crimes["true_position"] = crimes["type"] != "sex_abuse"
    coverage, _ = infer_coverage(crimes.assign(file=0), "UTC")
    return Labeller(images, crimes, coverage, CitySettings(timezone="UTC", **city))


def test_a_label_set_has_only_the_types_that_it_counts():
    (labels,) = labeller().label([100])
    assert labels.types == ["theft"]
    assert labels.counts.tolist() == [[364], [0]]
    assert labels.labelled.tolist() == [True, False]
    assert labels.table()["share_theft"].isna().tolist() == [False, True]


def test_the_latest_window_ends_with_the_records_and_ignores_a_mistyped_year():
    (labels,) = labeller(label_window="latest").label([100])
    assert (labels.types, labels.counts[0, 0]) == (["burglary"], 364)


@pytest.mark.parametrize(
    ("captured", "share"), [("2021-01-01", 1), ("2020-01-01", 0.5), ("2015", 0)]
)
def test_window_coverage(captured, share):
    (labels,) = labeller(captured).label([100])
    assert labels.images["window_coverage"][0] == pytest.approx(share, abs=0.01)


def test_each_cause_of_no_labels_has_its_own_message():
    assert "(2020-01-01 to 2021-12-31) miss every" in labeller("2015").why_unlabelled(100)
    assert "no crime lies within 10 m" in labeller().why_unlabelled(10)
    assert "no image has 999 crimes" in labeller(min_crimes=999).why_unlabelled(100)


def splitter(seed, radius_m=60):
    rng = np.random.default_rng(seed)
    xy_m = np.repeat(rng.uniform(0, 1500, (200, 2)), 2, axis=0) + rng.normal(0, 5, (400, 2))
    return Splitter(xy_m, np.repeat(np.arange(200), 2), radius_m, seed)


@given(st.integers(0, 10_000))
def test_no_crime_counts_on_both_sides_of_a_spatial_fold(seed):
    split = splitter(seed)
    crimes_m = np.random.default_rng(seed + 1).uniform(0, 1500, (5000, 2))
    counted = cdist(split.xy_m, crimes_m) <= split.radius_m
    folds = split.folds("spatial")
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(400))
    for fold in folds:
        assert not (counted[fold.train].any(axis=0) & counted[fold.test].any(axis=0)).any()
        assert leakage(split, "spatial", fold) is None


def test_validation_is_buffered_too():
    split = splitter(0)
    train = split.folds("spatial")[0].train
    for inner in split.validation("spatial", train):
        assert leakage(split, "spatial", Fold(train[inner.train], train[inner.test])) is None


def test_the_random_split_holds_out_a_fifth_of_the_places_and_would_fail_as_a_spatial_one():
    split = splitter(0)
    (fold,) = split.folds("random")
    assert (len(fold.train), len(fold.test)) == (320, 80)
    assert leakage(split, "random", fold) is None
    assert "may share crimes" in leakage(split, "spatial", fold)
    assert "both sides" in leakage(split, "random", Fold(np.array([0]), np.array([1])))


def test_a_radius_too_large_for_the_area_is_not_run():
    with pytest.raises(NotRunError, match="only 0 places to train on, where 20"):
        splitter(0, radius_m=600).folds("spatial")
