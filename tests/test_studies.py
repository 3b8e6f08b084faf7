import json

import pytest
from support import Project

from streetnet_platform.pipeline.home import Home

SETTINGS = """
[cities.east]
preset = "demo"
imagery = { max_images = 400, size_px = 64 }

[cities.west]
preset = "demo"
imagery = { max_images = 400, size_px = 64 }
crimes.offences = { theft = "theft", burglary = "burglary", robbery = "robbery" }

[forecast]
enabled = false

[ranking]
counts = false
models = ["rls-hog", "alexnet"]
rls-hog.image_px = 32
alexnet.weights = "absent.pth"

[studies]
radius_sweep = { cities = "east", radii_ft = [20, 200, 600, 9000], models = "rls-hog" }
camera_direction = { cities = "east", models = "rls-hog" }
transfer = { models = "rls-hog" }
temporal = { cities = "east", models = "rls-hog" }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("studies"))
    project.config.write_text(SETTINGS)
    project.made = project.run()
    return project


def study(project, key):
    rows = json.loads((project.asset(key) / "study.json").read_text())
    return {(row["model"], row["variant"]): row for row in rows}


def test_missing_weights_are_not_run_and_the_rest_go_on(project):
    rows = {row["model"]: row for row in project("results", "--json").json}
    assert "absent.pth" in rows["alexnet"]["not_run"]
    assert rows["alexnet"]["skill"] is None
    assert rows["rls-hog"]["not_run"] is None
    again = {key for key, made in project.run().items() if not made["reused"]}
    assert again == {key for key in project.made if "fc6-alexnet" in key}


def test_the_sweep_compares_radii_on_the_same_images(project):
    rows = study(project, "east/studies/radius-sweep")
    assert 0 < rows["rls-hog", "200 ft"]["n_test"] == rows["rls-hog", "600 ft"]["n_test"] < 400
    assert "places to train on" in rows["rls-hog", "9000 ft"]["not_run"]
    assert rows["rls-hog", "20 ft"]["not_run"]
    assert "rls-hog 0." in project.made["east/studies/radius-sweep"]["summary"]


def test_the_sweep_is_a_parent_run_with_a_child_per_radius_and_model(project):
    client = Home(project.home).tracker().client
    parent = client.get_run(project.made["east/studies/radius-sweep"]["mlflow_run_id"]).info
    query = f"tags.mlflow.parentRunId = '{parent.run_id}'"
    children = client.search_runs([parent.experiment_id], query)
    assert len({(c.data.params["model"], c.data.params["radius_ft"]) for c in children}) == 3 * 4
    curve = client.get_metric_history(parent.run_id, "skill_by_radius_ft/rls-hog")
    best, logged = max(curve, key=lambda point: point.value), client.get_run(parent.run_id).data
    assert {point.step for point in curve} == {200, 600}
    assert (logged.metrics["best/skill"], logged.metrics["best/radius_ft"]) == (
        best.value,
        best.step,
    )
    assert logged.tags["best"] == f"rls-hog at {best.step} ft"
    assert "sweep.png" in [artifact.path for artifact in client.list_artifacts(parent.run_id)]


def test_camera_directions_share_places_and_folds(project):
    rows = study(project, "east-500/studies/camera-direction")
    assert rows["rls-hog", "compass"]["n_test"] == 2 * rows["rls-hog", "perpendicular"]["n_test"]
    blind = [rows["nearby-labels", kind]["skill"] for kind in ("compass", "perpendicular")]
    assert blind[0] == pytest.approx(blind[1])
    assert rows["rls-hog", "compass"]["skill"] != rows["rls-hog", "perpendicular"]["skill"]


def test_transfer_is_scored_on_shared_types_against_the_sources_prior(project):
    rows = study(project, "west-500/studies/transfer-from-east")
    assert rows["city-prior", "trained on east-500"]["skill"] == 0
    learned = rows["rls-hog", "trained on east-500"]
    assert list(learned["rmse_by_type"]) == ["theft", "robbery", "burglary"]
    assert learned["gain_low"] > 0


def test_the_temporal_split_has_past_counts_that_are_good_but_not_perfect(project):
    rows = {r["model"]: r for r in project("results", "--json").json if r["split"] == "temporal"}
    assert 0 < rows["rls-hog"]["skill"] < rows["past-counts"]["skill"] < 0.95
    assert not rows["past-counts"]["uses_photo"]


def test_a_study_that_cannot_apply_says_why(tmp_path):
    project = Project(tmp_path)
    project.config.write_text('[cities.a]\npreset = "demo"\n[studies]\ntransfer = true')
    assert "two cities" in project("run").error
