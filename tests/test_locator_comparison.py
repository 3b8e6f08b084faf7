"""No locator is tuned, selected or compared on rows that it was fitted on."""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
from support import degrees

from streetnet_platform.experiments.locating import Inputs, fit_and_score
from streetnet_platform.experiments.promotion.locator_inputs import LocatorInputs, SourceFiles
from streetnet_platform.experiments.promotion.locators import compare_locators
from streetnet_platform.experiments.promotion.pictures import Pictures
from streetnet_platform.features.store import store_vectors
from streetnet_platform.features.tags import no_terms
from streetnet_platform.galleries.gallery import Gallery
from streetnet_platform.geolocation.folds import folds_of
from streetnet_platform.geolocation.locators.retrieval import Retrieval
from streetnet_platform.geolocation.saved import LocatorCard, SavedLocator
from streetnet_platform.settings.geolocation import GeolocationSettings
from streetnet_platform.settings.project import GallerySettings

ROW_COUNT = 200
SETTINGS = GallerySettings(folder="photos", thresholds_km=[0.1, 0.3])
RNG = np.random.default_rng(0)
POSITIONS_M = RNG.uniform(0, 2000, (ROW_COUNT, 2))
# A locator beats chance on these features only for rows that it has memorized.
NOISE_FEATURES = RNG.normal(size=(ROW_COUNT, 128)).astype(np.float32)
INFORMATIVE_FEATURES = np.cos(POSITIONS_M @ RNG.normal(0, 0.005, (2, 32)), dtype=np.float32)
NAMES = [f"{index}.jpg" for index in range(ROW_COUNT)]


def create_gallery(features, seed=0, group_size=1, names=NAMES, positions_m=POSITIONS_M, folds=1):
    table = pd.DataFrame({"name": names, "image_id": names, **degrees(positions_m)})
    table["place"] = (table.index // group_size).astype(str)
    table = table.assign(fold=folds_of(table["place"], seed, folds), query_set=False)
    return Gallery(table.assign(has_image=True), {"image": features}, no_terms(ROW_COUNT), None)


def fit_locator(gallery, seed=0):
    """Return a `retrieval` locator of `gallery`, after a round trip through its stored form."""
    fields = {"gallery": "town", "synthetic": True, "features": "im2gps", "stored_px": 64}
    card = LocatorCard(model="retrieval", options=GeolocationSettings(seed=seed), **fields)
    saved = fit_and_score(gallery, SETTINGS, card, Inputs({}))[0]
    saved.save(directory := Path(mkdtemp(dir=".")))
    return SavedLocator.load(directory)


def compare_with_champion(champion, gallery, seed=0):
    challenger, directory = fit_locator(gallery, seed), Path(mkdtemp(dir="."))
    store_vectors(gallery.vectors["image"], gallery.table["image_id"], directory)
    pictures = Pictures(directory, {challenger.card.image_feature: (directory, None)})
    files = SourceFiles(pictures, {})
    inputs = LocatorInputs(gallery, challenger.card, files, files)
    return compare_locators(challenger, champion, inputs, directory)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 1},
        {"group_size": 4},
        {"seed": 1, "names": NAMES[::-1]},
        {"seed": 1, "names": [f"new/{name}" for name in NAMES], "positions_m": POSITIONS_M + 0.01},
    ],
    ids=["seed", "group", "swapped names", "new names and positions"],
)
def test_champion_gains_nothing_from_a_changed_split(changes, is_released):
    champion = fit_locator(create_gallery(NOISE_FEATURES))
    if is_released:
        champion = replace(champion, is_training=None)
    gallery = create_gallery(NOISE_FEATURES, **changes)
    comparison = compare_with_champion(champion, gallery, changes.get("seed", 0))
    assert comparison.is_champion_refitted
    assert comparison.holder_score == comparison.score < 0.15  # chance is 0.035


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"folds": 5},
        {"names": [f"new/{name}" for name in NAMES]},
        {"names": [f"new/{name}" for name in NAMES], "positions_m": POSITIONS_M + 0.01},
    ],
    ids=["nothing", "folds", "new names", "new names and positions"],
)
def test_champion_is_scored_as_stored_if_the_same_rows_are_held_out(changes):
    champion = fit_locator(create_gallery(NOISE_FEATURES))
    comparison = compare_with_champion(champion, create_gallery(NOISE_FEATURES, **changes))
    assert not comparison.is_champion_refitted
    assert comparison.holder_score == comparison.score < 0.15


def test_refitted_champion_still_beats_a_challenger_with_corrupt_positions():
    champion = fit_locator(create_gallery(INFORMATIVE_FEATURES))
    training_rows, positions_m = create_gallery(NOISE_FEATURES, seed=1).train, POSITIONS_M.copy()
    positions_m[training_rows] = POSITIONS_M[training_rows[::-1]]
    gallery = create_gallery(INFORMATIVE_FEATURES, seed=1, positions_m=positions_m)
    comparison = compare_with_champion(champion, gallery, seed=1)
    assert comparison.is_champion_refitted
    assert comparison.score < 0.15 < 0.5 < comparison.holder_score


def test_encoder_rows_exclude_exactly_the_test_and_validation_rows(monkeypatch):
    validation_positions = set()

    def record_queries(locator, photos, true_positions):
        validation_positions.update(map(tuple, true_positions))
        return {}

    monkeypatch.setattr(Retrieval, "tune", record_queries)
    monkeypatch.setattr(Retrieval, "_calibration", record_queries)
    for fold in create_gallery(NOISE_FEATURES, seed=3, group_size=2, folds=5).folds:
        validation_positions.clear()
        rows, positions = fold.train, fold.positions
        Retrieval(random_state=3).fit(fold.entries.take(rows), positions[rows], fold.groups[rows])
        expected_rows = [row for row in rows if tuple(positions[row]) not in validation_positions]
        assert fold.select_encoder_rows("image", 3).tolist() == expected_rows
        assert len(expected_rows) == pytest.approx(0.6 * len(rows), abs=4)
