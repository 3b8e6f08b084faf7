"""Two versions of a model are compared only on rows that neither was trained on."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import degrees

from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.audit import choose_audit_area
from streetnet_platform.evaluation.training_rows import TrainingRows
from streetnet_platform.experiments.promotion.rankers import Audit
from streetnet_platform.labels.label_set import LabelSet

RADIUS_M = 90


def create_labels(xy_m):
    ids = [f"{x_m:.2f} {y_m:.2f}" for x_m, y_m in xy_m]
    images = pd.DataFrame({"image_id": ids, "place": ids, **degrees(xy_m)})
    images[["x_m", "y_m"]] = xy_m
    counts = np.random.default_rng(0).poisson(20, (len(ids), 2))
    return LabelSet(images, counts, ["theft", "arson"], np.ones(len(ids), bool), images)


def create_model(labels, region, radius_m=RADIUS_M):
    """Return a stub of a model trained on `labels` outside `region`, and its training positions."""
    images = labels.images.iloc[region.fold(labels.images, labels.splitter(radius_m, 0)).train]
    model = SimpleNamespace(
        training_rows=TrainingRows.from_images(images, radius_m),
        card=SimpleNamespace(audit_area=region.name, synthetic=False),
    )
    return model, images[["x_m", "y_m"]].to_numpy()


def choose_region(labels, seed=0, **options):
    return choose_audit_area(labels.images, labels.splitter(RADIUS_M, seed), **options)


@pytest.fixture(scope="module")
def labels():
    return create_labels(np.random.default_rng(0).uniform(0, 3000, (300, 2)))


@settings(max_examples=12)
@given(seed=st.integers(0, 999), champion_radius_m=st.sampled_from([40, 90, 200]))
def test_test_rows_are_exactly_those_that_share_no_crime_with_training(
    labels, seed, champion_radius_m
):
    champion, training_m = create_model(labels, choose_region(labels), champion_radius_m)
    new_m = np.random.default_rng(seed + 1).uniform(0, 3600, (150, 2))
    xy_m = np.vstack([labels.images[["x_m", "y_m"]], new_m])
    grown = create_labels(xy_m)
    audit = Audit(grown, choose_region(grown, seed), None, RADIUS_M)
    distances_m = cdist(xy_m[audit.fold.test], training_m).min(axis=1)
    is_selected = np.isin(audit.fold.test, audit.select_test_rows(champion))
    buffer_m = RADIUS_M + champion_radius_m
    # The test measures on the plane and the product on the sphere.
    assert (distances_m[is_selected] > 0.99 * buffer_m).all()
    assert (distances_m[~is_selected] < 1.01 * buffer_m).all()


def test_a_training_image_that_is_moved_into_the_region_is_excluded(labels):
    region = choose_region(labels)
    champion, _ = create_model(labels, region)
    fold = Audit(labels, region, None, RADIUS_M).fold
    images = labels.images.copy()
    images.loc[fold.test[0], "image_id"] = images["image_id"][fold.train[0]]
    audit = Audit(replace(labels, images=images), region, None, RADIUS_M)
    assert audit.select_test_rows(champion).tolist() == fold.test[1:].tolist()


@pytest.mark.parametrize("has_training_rows", [True, False], ids=["current", "release 0.2"])
def test_a_region_that_is_redrawn_in_the_training_data_scores_nothing(labels, has_training_rows):
    region = choose_region(labels)
    champion, _ = create_model(labels, region)
    champion.training_rows = champion.training_rows if has_training_rows else None
    audit = Audit(labels, region, None, RADIUS_M)
    assert audit.select_test_rows(champion).tolist() == audit.fold.test.tolist()

    remaining = labels.where(~np.isin(np.arange(300), audit.fold.test))
    redrawn = choose_region(remaining, preferred_regions=[region])
    candidate, _ = create_model(remaining, redrawn)
    with pytest.raises(NotRunError, match="outside the training data of both"):
        Audit(remaining, redrawn, None, RADIUS_M).compare(candidate, champion)


def test_a_new_region_is_drawn_where_the_champion_was_not_trained(labels):
    champion_rows = TrainingRows.from_images(labels.images, RADIUS_M)
    suburb_m = np.random.default_rng(1).uniform((3400, 0), (3700, 300), (8, 2))
    grown = create_labels(np.vstack([labels.images[["x_m", "y_m"]], suburb_m]))
    audit = Audit(grown, choose_region(grown, champion_rows=champion_rows), None, RADIUS_M)
    rows = audit.select_test_rows(SimpleNamespace(training_rows=champion_rows))
    assert rows.tolist() == list(range(300, 308))
