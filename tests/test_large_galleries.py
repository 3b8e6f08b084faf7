"""The index, rows that stay on disk, and photos that join without a refit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from blocks import SETTINGS, block_at, error_m, photo_of, town
from hypothesis import given
from hypothesis import strategies as st
from support import degrees

from streetnet_platform.common.geometry import distance_km
from streetnet_platform.features.rows import Subset, row_writer
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locators.nearest import NearestNeighbour
from streetnet_platform.geolocation.locators.retrieval import Retrieval
from streetnet_platform.geolocation.multimodal.fusion import Fusion
from streetnet_platform.geolocation.search import HIDDEN

pytestmark = pytest.mark.usefixtures("narrow_features")


@given(rows=st.lists(st.integers(0, 19), max_size=30), cut=st.integers(1, 19))
def test_rows_come_back_from_disk_in_any_order(tmp_path_factory, rows, cut):
    values, path = np.arange(120.0).reshape(20, 2, 3), tmp_path_factory.getbasetemp() / "rows.npy"
    with row_writer(path, 20) as append:
        append(values[:cut])
        append(values[cut:])
    assert np.array_equal(Subset.at(path)[np.array(rows, int)], values[rows])


def generated(count=2400):
    rng = np.random.default_rng(0)
    place = rng.integers(0, 300, count)
    vectors = rng.normal(size=(300, 30))[place] + 0.8 * rng.normal(size=(count, 30))
    photos = Entries.of_photos(vectors.astype(np.float32))
    return photos, rng.uniform(0, 1, (300, 2))[place], np.arange(count)


@pytest.mark.parametrize("kind", [NearestNeighbour, Retrieval, Fusion])
def test_the_index_answers_as_exact_search_does_within_every_limit(kind):
    photos, positions, groups = generated()
    if kind is Fusion:
        terms = (positions[:, :1] * 20).astype(np.int32)
        vectors = {**photos.vectors, "tags": np.ones((len(photos), 2), np.float32)}
        has = dict.fromkeys(vectors, photos.has["image"])
        photos = replace(photos, has=has, vectors=vectors, terms=terms, mix=tuple(vectors))
    queries, truth, known = photos.take(slice(200)), positions[:200], slice(200, None)
    found = []
    for indexed in (False, True):
        locator = kind([0.1], 0.1, indexed=indexed)
        locator.fit(photos.take(known), positions[known], groups[known])
        found.append(distance_km(locator.search(queries).positions, truth) < 0.1)
        far = locator.search(queries, near=np.ones((200, 2)))
        assert (far.scores > HIDDEN / 2).all()
        assert (locator.positions_[far.rows] > 0.4).all()
        apart = locator.search(queries, away_from=truth, away_m=5000)
        assert distance_km(locator.positions_[apart.rows], truth[:, None]).min() > 5
        assert all(len(set(rows)) == 50 for rows in apart.rows)
    assert found[0].mean() > 0.5
    assert found[1].mean() == pytest.approx(found[0].mean(), abs=0.04)


def test_an_indexed_fit_reads_no_more_than_a_sample_at_once(monkeypatch):
    photos, positions, groups = generated()
    limits = ("search.TRAINING_ROWS", "locator.LIKENESS_SAMPLE", "locator.MAX_VALIDATION")
    for name in (*limits, "metric.MAX_ANCHORS", "metric.MAX_PULLED"):
        monkeypatch.setattr(f"streetnet_platform.geolocation.{name}", 300)
    monkeypatch.setattr("streetnet_platform.features.rows.in_parts.__defaults__", (300,))
    sizes, read = [], Subset.__getitem__
    monkeypatch.setattr(Subset, "__getitem__", lambda *at: sizes.append(len(r := read(*at))) or r)
    Retrieval([0.1], 0.1, indexed=True).fit(photos, positions, groups)
    assert max(sizes) == 300


def test_new_photos_join_an_indexed_gallery_until_it_has_grown_too_much(tmp_path):
    project, rng = town(tmp_path / "."), np.random.default_rng(1)
    project.config.write_text(SETTINGS + 'locators = "geoprior"')
    project.edit("folds = 1", "folds = 1\nindex = true")
    project.run()

    def add(blocks):
        rows = [pd.read_csv("photos/photos.csv")]
        for block in blocks:
            photo_of(block, rng).save(f"photos/{(name := f'0-new-{rng.integers(10**9)}.jpg')}")
            rows.append(pd.DataFrame({"file": name, **degrees(block_at(block)), "walk": name}))
        pd.concat(rows).to_csv("photos/photos.csv", index=False)
        made = project("run").err.splitlines()
        return {
            line.split(":")[0].split("/")[2]
            for line in made
            if "town/" in line and "made in" in line
        }

    made = add([40] * 6)
    assert "default" in made
    assert not made & {"prior", "codes", "locators"}
    photo_of(40, rng).save("query.jpg")
    (answer,) = project("locate", "query.jpg", "--json").json
    assert error_m(answer, 40) < 10
    assert answer["matches"][0]["file"].startswith("0-new-")
    assert {"prior", "codes", "locators"} <= add([41] * 30)
