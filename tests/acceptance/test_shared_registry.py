"""Several homes with the same dataset name on one real MLflow server, on loopback."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import mlflow
import pandas as pd
import pytest
from asset_builds import materialize_assets
from processes import BIN, free_port, running, wait_for
from support import Project, photo_city

from streetnet_platform.tracking.ownership import HOME_ID_FILE, HOME_TAG
from streetnet_platform.tracking.tracker import REGISTERED_NAMES_FILE


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("server"), free_port()
    url = f"http://127.0.0.1:{port}"
    with running(
        *(BIN / "mlflow", "server", "--workers", 1, "--host", "127.0.0.1", "--port", port),
        *("--backend-store-uri", f"sqlite:///{directory}/server.db"),
        *("--artifacts-destination", directory / "artifacts"),
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ):
        wait_for(lambda: httpx.get(f"{url}/health").status_code == 200, "MLflow")
        yield url


def create_project(directory, url, city="town", leading_type="theft"):
    project = photo_city(directory, striped=True)
    project.edit("cities.town", f"cities.{city}")
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    project.add(f'[tracking]\nurl = "{url}"')
    records = directory / "crimes.csv"
    records.write_text(records.read_text().replace("theft", leading_type))
    return project


def retrain_champion(project, city="town"):
    """Drop ten records of `city` in `project`, and return its rebuilt champion's metadata."""
    pd.read_csv(project.folder / "crimes.csv")[:-10].to_csv(
        project.folder / "crimes.csv", index=False
    )
    return materialize_assets(project, f"{city}-300/champion")


def get_top_type(project):
    (result,) = project("rank", project.folder / "photos/0.jpg", "--json").json
    return result["ranking"][0]["type"]


def list_versions(url, name):
    versions = mlflow.MlflowClient(url, url).search_model_versions(f"name = '{name}'")
    return sorted(int(version.version) for version in versions)


def test_homes_keep_separate_champions_through_a_move_and_a_copy(server_url, tmp_path):
    first = create_project(tmp_path / "first", server_url)
    second = create_project(tmp_path / "second", server_url, leading_type="fraud")
    assert retrain_champion(first)["registered_as"] == "town-300"
    assert "belongs to another home" in second("champion", "town-300", "--use", 1).error
    retrain_champion(second)
    second_name = retrain_champion(second)["registered_as"]
    assert (get_top_type(first), get_top_type(second)) == ("theft", "fraud")
    assert list_versions(server_url, second_name) == [1, 2]
    assert second("clean", "--keep-versions", 1).code == 0
    assert list_versions(server_url, second_name) == [2]
    mlflow.set_tracking_uri(server_url)
    model = mlflow.pyfunc.load_model("models:/town-300@champion")
    assert "theft" in model.metadata.metadata["types"]

    moved = Project(Path(shutil.move(first.folder, tmp_path / "moved")))
    decision = retrain_champion(moved)
    assert (decision["registered_as"], decision["version"]) == ("town-300", "2")
    copy = Project(Path(shutil.copytree(moved.folder, tmp_path / "copy")))
    assert copy("clean", "--keep-versions", 1).code == 0
    decision = retrain_champion(copy)
    assert decision["registered_as"] not in ("town-300", second_name)
    assert decision["earlier_skills"].keys() == {"1"}  # the champion that it was copied with
    assert list_versions(server_url, "town-300") == [1, 2]


def test_a_home_from_before_ownership_keeps_its_name_and_its_versions(server_url, tmp_path):
    old = create_project(tmp_path / "old", server_url, "port")
    retrain_champion(old, "port")
    client = mlflow.MlflowClient(server_url, server_url)
    client.delete_registered_model_tag("port-300", HOME_TAG)
    client.delete_model_version_tag("port-300", "1", HOME_TAG)
    for name in (HOME_ID_FILE, REGISTERED_NAMES_FILE):
        next(old.home.rglob(name)).unlink()

    new = create_project(tmp_path / "new", server_url, "port", "fraud")
    assert retrain_champion(new, "port")["registered_as"] != "port-300"
    assert get_top_type(old) == "theft"
    decision = retrain_champion(old, "port")
    assert (decision["registered_as"], list(decision["earlier_skills"])) == ("port-300", ["1"])
    assert old("clean", "--keep-versions", 1).code == 0
    assert list_versions(server_url, "port-300") == [1, 2]  # version 1 has no known owner
