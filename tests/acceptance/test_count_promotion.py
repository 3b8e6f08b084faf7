"""Count models are promoted and rolled back, and their output is published only if it has skill."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from asset_builds import materialize_assets
from scipy.spatial import KDTree
from support import Project, photo_city
from test_every_street import write_described

from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.saved import SavedRanker

CHAMPION, COUNTS, ESTIMATES = "town-300/champion", "town-300/counts-champion", "town/estimates"


def rank_photo(project):
    return project("rank", project.folder / "photos/0.jpg", "--json").json[0]


def read_estimates(project):
    materialize_assets(project, ESTIMATES)
    return Home(project.home).table(ESTIMATES)["estimate_theft"]


def load_version(project, name, version):
    tracker = Home(project.home).tracker()
    return SavedRanker.load(tracker.files(tracker.versions(name)[version]))


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    project = photo_city(tmp_path_factory.mktemp("counts"), striped=True)
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    project.edit("counts = false", "")
    materialize_assets(project, CHAMPION, COUNTS, ESTIMATES)
    return project


@pytest.fixture
def project(trained_project, tmp_path):
    return Project(Path(shutil.copytree(trained_project.folder, tmp_path, dirs_exist_ok=True)))


def test_a_worse_count_model_is_not_promoted_and_is_withheld_if_pinned(project):
    counts, estimates = rank_photo(project)["counts"], read_estimates(project)
    model = "sklearn.dummy:DummyRegressor"
    project.edit('"rls-hog"', f'"{model}"')
    project.add(f'own."{model}" = {{ features = "hog" }}')
    decision = materialize_assets(project, COUNTS)
    assert (decision["version"], decision["promoted"]) == ("2", False)
    assert decision["audit_skill"] < 0.05 < 0.5 < decision["earlier_skills"]["1"]
    assert counts is not None
    assert rank_photo(project)["counts"] == counts
    assert read_estimates(project).tolist() == pytest.approx(estimates.tolist(), abs=0.011)

    for name in ("town-300.counts", "town-300.estimates"):
        assert project("champion", name, "--use", 2).code == 0
    reason = f"{model} is not shown to beat the city's mean count"
    assert rank_photo(project)["counts"] is None
    assert f"No counts are given, as {reason}" in project("rank", "photos/0.jpg").out.replace(
        "\n", ""
    )
    assert f"{ESTIMATES}: not run, as {reason}" in project("run").err
    assert not list(project.asset(ESTIMATES).glob("*.parquet"))
    report = (project.asset("report") / "report.html").read_text().replace("&#39;", "'")
    assert f"have no estimates from photos, as {reason}" in report
    assert f"gives no counts, as {reason}" in report


def test_a_rollback_restores_counts_and_estimates_and_survives_clean(project):
    def get_expected_thefts():
        types = rank_photo(project)["counts"]["types"]
        return next(entry["expected"] for entry in types if entry["type"] == "theft")

    thefts, estimates = get_expected_thefts(), read_estimates(project)
    records = pd.read_csv("crimes.csv")
    records.assign(id=records["id"] + len(records)).to_csv("crimes2.csv", index=False)
    assert materialize_assets(project, COUNTS)["champion_version"] == "2"
    assert get_expected_thefts() == pytest.approx(2 * thefts, rel=0.1)
    assert read_estimates(project).sum() == pytest.approx(2 * estimates.sum(), rel=0.1)

    for name in ("town-300.counts", "town-300.estimates"):
        assert project("champion", name, "--use", 1, "--json").json["pinned"]
    assert project("clean", "--keep-versions", 1).code == 0
    assert get_expected_thefts() == thefts
    assert read_estimates(project).tolist() == estimates.tolist()
    assert project("champion", "town-300.counts", "--unpin").code == 0
    assert materialize_assets(project, COUNTS)["champion_version"] == "2"

    project.edit("[forecast]", 'crimes.offences = { theft = "theft", arson = "arson" }\n[forecast]')
    assert set(materialize_assets(project, ESTIMATES)["types"]) == {"theft", "arson"}
    assert "estimate_burglary" not in Home(project.home).table(ESTIMATES)


def test_a_holdout_region_without_labels_blocks_promotion_until_they_return(project):
    splits = Home(project.home).table("town-300/splits")
    region = (project.asset("town-300/splits") / "audit.json").read_text()
    records = pd.read_csv("crimes.csv")
    images = KDTree(on_sphere_m(splits["latitude"], splits["longitude"]))
    nearest = images.query(on_sphere_m(records["latitude"], records["longitude"]))[1]
    records[splits["audit"].to_numpy()[nearest] != "test"].to_csv("crimes.csv", index=False)
    decision = materialize_assets(project, CHAMPION)
    assert (decision["champion_version"], decision["earlier_skills"]) == ("1", {})
    assert "outside the training data of both" in decision["decision"]

    records.to_csv("crimes.csv", index=False)
    shutil.rmtree(project.asset("town-300/splits"))
    project.add("seed = 7")
    assert materialize_assets(project, CHAMPION)["earlier_skills"].keys() == {"1"}
    assert (project.asset("town-300/splits") / "audit.json").read_text() == region
    trained_ids = load_version(project, "town-300", "1").training_rows.image_ids.astype(str)
    assert np.array_equal(trained_ids, splits["image_id"][splits["audit"] == "train"])


def test_places_drawn_around_crimes_give_no_counts_or_estimates(tmp_path):
    project = Project(tmp_path)
    project.config.write_text("""
        [cities.town]
        preset = "demo"
        viewpoints.placement = "crimes"
        imagery = { max_images = 200, size_px = 64 }
        [ranking]
        models = "rls-hog"
        rls-hog.image_px = 32
    """)
    reason = "the places were drawn around crimes"
    assert reason in materialize_assets(project, "town-500/champion", ESTIMATES)["not_run"]
    assert not list(project.asset(ESTIMATES).glob("*.parquet"))
    shutil.copy(photo_city(tmp_path / "other", side=1).folder / "photos/0.jpg", "0.jpg")
    (result,) = project("rank", "0.jpg", "--json").json
    assert result["counts"] is None
    assert reason in result["counts_withheld"]


def test_area_models_are_compared_until_the_feature_columns_change(tmp_path):
    project, views = write_described(tmp_path)
    key = "town-300/estimates-champion"
    project.add('[ranking]\nmodels = "streetnet-area"')
    first_skill = materialize_assets(project, key)["audit_skill"]
    project.edit("radii_ft", "window_days = 300\nradii_ft")
    decision = materialize_assets(project, key)
    # Version 1 is rescaled to the longer window, so it keeps its skill.
    assert min(first_skill, decision["audit_skill"], decision["earlier_skills"]["1"]) > 0.6

    views.drop(columns="fog").to_csv("views.csv", index=False)
    decision = materialize_assets(project, key)
    assert (decision["champion_version"], decision["withheld"]) == ("3", None)
    assert project("champion", "town-300.estimates", "--use", 1).code == 0
    assert "other feature columns" in materialize_assets(project, ESTIMATES)["not_run"]
