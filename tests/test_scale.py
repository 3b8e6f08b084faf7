"""Fits that stream their rows, locks that leave other cities be, and models that share files."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import torch
from blocks import SETTINGS, town
from hypothesis import given
from hypothesis import strategies as st

from streetnet_platform.common import hardware
from streetnet_platform.common.background import ahead
from streetnet_platform.common.locks import folder_lock, locked
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.features.pooling import GridAverage
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.sums import Sums
from streetnet_platform.ranking.ranker import Around, Views


@given(st.integers(0, 99), st.lists(st.integers(1, 39), unique=True, max_size=5))
def test_sums_over_parts_are_the_sums_of_the_whole(seed, cuts):
    rng = np.random.default_rng(seed)
    arrays = rng.normal(5, 1, (40, 3)), rng.normal(size=(40, 2)), rng.uniform(0.1, 9, 40)
    parts = zip(*(np.split(array, sorted(cuts)) for array in arrays), strict=True)
    whole, total = Sums.of(*arrays), Sums.total(Sums.of(*part) for part in parts)
    for name, value in vars(whole).items():
        assert getattr(total, name) == pytest.approx(value)


@pytest.mark.parametrize("model", ["streetnet-plus", "streetnet-area"])
def test_a_fit_in_parts_gives_the_same_answers_and_loads_no_more_than_a_part(model, monkeypatch):
    rng = np.random.default_rng(0)
    xy_m, looks = rng.uniform(0, 3000, (300, 2)).repeat(2, axis=0), rng.normal(size=(600, 8))
    features = FeatureRows.of(looks.astype(np.float32))
    views = Views(np.arange(600) // 2, *xy_m.T, features, Around(features, xy_m, xy_m, 100))
    counts = rng.poisson(20 * np.exp(looks[::2, :3] / 2)).repeat(2, axis=0)
    folds = Splitter(xy_m, views.place, 100, 0).validation("spatial", np.arange(600))
    for name in ("plus.LANDMARKS", "plus.TUNING_VIEWS", "area.SAMPLE_VIEWS"):
        monkeypatch.setattr(f"streetnet_platform.ranking.models.{name}", 150)
    whole = create_ranker(model, None).fit(views, counts, folds).predict(views)

    loaded, load = [], FeatureRows.load
    for module in ("ranker", "models.plus", "models.area", "models.ridge"):
        monkeypatch.setattr(f"streetnet_platform.ranking.{module}.ROWS_AT_ONCE", 70)
    monkeypatch.setattr(FeatureRows, "load", lambda rows: loaded.append(len(rows)) or load(rows))
    fitted = create_ranker(model, None).fit(views, counts, folds)
    assert max(loaded) < 200
    assert fitted.predict(views) == pytest.approx(whole, abs=1e-3)


def test_steps_wait_only_for_what_they_share(tmp_path):
    def attempt(lock):
        with lock:
            entered.set()

    with ThreadPoolExecutor(1) as pool:
        for lock, waits in [
            (locked(tmp_path, "", ["nyc/labels"], ["nyc/crimes"]), False),
            (locked(tmp_path, "", ["dc/forecast"], ["dc/crimes"]), False),
            (locked(tmp_path, "", ["dc/crimes"]), True),
            (locked(tmp_path, "", ["dc/splits"], ["dc/labels"]), True),
            (folder_lock(tmp_path, "cleaning"), True),
        ]:
            entered = Event()
            with locked(tmp_path, "making dc/labels", ["dc/labels"], ["dc/crimes"]):
                attempted = pool.submit(attempt, lock)
                assert entered.wait(0.2 if waits else 30) != waits
            attempted.result()


def test_versions_share_their_keypoints_and_clean_thins_them_on_request(tmp_path):
    project = town(tmp_path)
    project.config.write_text(SETTINGS.replace('"im2gps"', '"sift"') + 'locators = "retrieval"')
    for _ in range(3):
        project.run("--force", "galleries/town/locators/retrieval")
    tracker = Home(project.home).tracker()
    files = [
        path
        for uri in tracker.versions("town.locator").values()
        for path in tracker.files(uri).glob("shared/*")
    ]
    assert (len(files), len({path.stat().st_ino for path in files})) == (3, 1)
    project("champion", "town.locator", "--use", "1")
    before = project("locate", "photos/0.jpg", "--json").json

    assert project("clean", "--json").code == 0
    thinning = ("clean", "--keep-versions", "1", "--keep-days", "0", "--json")
    planned = project(*thinning, "--dry-run").json
    assert len(tracker.versions("town.locator")) == 3
    assert project(*thinning).json["bytes"] == pytest.approx(planned["bytes"], rel=0.2)
    assert set(tracker.versions("town.locator")) == {"1", "3"}
    assert sum(path.exists() for path in files) == 2
    with project.instance() as instance:
        assert len(instance.get_runs()) == 2  # the first made the photos, and the last the rest
    shutil.rmtree(project.asset("galleries/town/features"))
    assert project("locate", "photos/0.jpg", "--json").json == before


@given(st.integers(1, 15), st.sampled_from([4, 6, 7]))
def test_grid_average_is_adaptive_pooling(size, side):
    maps = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(size))
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, side)
    assert torch.allclose(GridAverage(side)(maps), expected, atol=1e-5)


def test_workers_on_one_host_take_a_card_each(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert [hardware.own_card.__wrapped__(3) for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("has_bfloat16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)]
)
def test_every_card_gets_half_precision(monkeypatch, has_bfloat16, dtype):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    assert hardware.fastest_dtype(torch.device("cuda")) == dtype


def test_readers_work_ahead_but_not_far():
    taken = []
    results = ahead(abs, (taken.append(n) or -n for n in range(99)), threads=3)
    assert (next(results), len(taken)) == (0, 4)
    assert list(results) == list(range(1, 99))
