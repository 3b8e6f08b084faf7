"""A home's path may contain characters that globs, URLs and SQL give a meaning to."""

import tempfile
from pathlib import Path

import duckdb
import mlflow
import pandas as pd
import pytest
from streetnet_platform.assets.history import open_instance
from support import SPECIAL_DIRECTORY_NAME, photo_city

from streetnet_platform.pipeline.home import Home


@pytest.fixture
def parent_directory(tmp_path, monkeypatch):
    """Return an empty directory, and assert afterwards that HOME and TMPDIR are still empty."""
    for name in ("parent", "user", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield tmp_path / "parent"
    assert {path.name for path in tmp_path.iterdir()} == {"parent", "user", "temporary"}
    assert not list((tmp_path / "user").glob(".dagster"))
    assert not list((tmp_path / "temporary").glob("streetnet-*"))


@pytest.mark.parametrize("name", ["home [draft]", "Crime%20Data", "a?b", "a*#&' é"])
def test_dagster_reads_its_settings_and_keeps_its_databases_in_the_home(parent_directory, name):
    (home := Home.at(parent_directory / name)).create()
    with open_instance(home, None) as instance:
        assert not instance.telemetry_enabled
        assert instance.run_monitoring_enabled  # only dagster.yaml enables it
    assert (home.dagster / "history" / "runs.db").exists()
    assert list(parent_directory.iterdir()) == [home.root]


def test_a_project_runs_and_can_be_moved(parent_directory):
    project = photo_city(parent_directory / SPECIAL_DIRECTORY_NAME, side=8, striped=True)
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    ranking_scores = project("run", "--json").json
    assert list(parent_directory.iterdir()) == [project.folder]
    with duckdb.connect(project.home / "warehouse.duckdb", read_only=True) as database:
        crimes = database.sql("FROM town.crimes").df()
    assert crimes.shape == Home(project.home).table("town/crimes").shape

    project.folder = project.folder.rename(parent_directory / f"moved {SPECIAL_DIRECTORY_NAME}")
    result = project("run", "--json")
    assert "Everything is up to date" in result.err
    assert result.json == ranking_scores
    tracker = Home.at(project.home).tracker()
    run_id = tracker.client.get_model_version_by_alias("town-300", "champion").run_id
    assert tracker.client.list_artifacts(run_id)
    mlflow.set_tracking_uri(tracker.uri)
    photo = pd.DataFrame({"image": [Path(project.folder, "photos/0.jpg").read_bytes()]})
    # MLflow percent-decodes a local path once more, so it must load a copy of the model.
    model = mlflow.pyfunc.load_model("models:/town-300@champion", dst_path=tempfile.mkdtemp())
    assert model.predict(photo)["theft"][0] > 0.5
    assert list(parent_directory.iterdir()) == [project.folder]
