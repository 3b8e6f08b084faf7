"""What a user can ask of Dagster, and what MLflow then shows."""

import io
import json
import time
from datetime import timedelta
from pathlib import Path

import dagster as dg
import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from streetnet_platform.assets.definitions import build_definitions
from support import photo_city

from streetnet_platform.common import progress
from streetnet_platform.common.files import write_json
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.saved import SavedRanker
from streetnet_platform.reports.saliency import occlusion
from streetnet_platform.settings.project import load_settings
from streetnet_platform.tracking import curves

MODEL = "town-300/models/rls-hog"


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    project = photo_city(tmp_path_factory.mktemp("town"), side=8, striped=True)
    project.edit("models = []", 'models = ["rls-hog"]\nrls-hog.image_px = 24')
    project.first_run = project.run()
    project.tracker = Home(project.home).tracker()
    return project


def definitions(project):
    return build_definitions(load_settings(project.config), Home(project.home))


def launch(project, job, keys=None, **ops):
    """As the Launchpad would. Returns the result, and the run as the instance has it."""
    config = {"ops": {name: {"config": values} for name, values in ops.items()}}
    config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
    selection = keys and [dg.AssetKey(key.split("/")) for key in keys]
    with project.instance() as instance:
        job = definitions(project).resolve_job_def(job)
        result = job.execute_in_process(config, instance, asset_selection=selection)
        return result, instance.get_run_by_id(result.run_id)


def materialise(project, key, **config):
    name = dg.AssetKey(key.split("/")).to_python_identifier()
    result, run = launch(project, "everything", [key], **{name: config})
    (event,) = result.asset_materializations_for_node(name)
    return {name: item.value for name, item in event.metadata.items()}, run.tags["outcome"]


def table(project, run_id, name):
    return pd.read_csv(project.tracker.client.download_artifacts(run_id, f"{name}.csv", "."))


def test_a_run_has_one_headline_and_its_folds_in_a_table(town):
    run = town.tracker.client.get_run(town.first_run[MODEL]["mlflow_run_id"])
    (row,) = [
        r
        for r in town("results", "--json").json
        if r["model"] == "rls-hog" and r["p_value"] is not None
    ]
    assert run.data.metrics == {"spatial/skill": row["skill"], "spatial/gain": row["gain"]}
    assert run.data.tags["mlflow.note.content"].startswith(f"Skill {row['skill']:.2f} [")
    assert table(town, run.info.run_id, "folds")["skill"].tolist() == pytest.approx(
        row["skill_by_fold"]
    )
    assert table(town, run.info.run_id, "scores")["split"].tolist() == ["spatial", "random"]


def test_runs_on_the_same_data_say_so_and_baselines_are_marked(town):
    experiment = town.tracker.client.get_experiment_by_name("town-300")
    assert "spatial/skill" in experiment.tags["mlflow.note.content"]
    runs = town.tracker.client.search_runs([experiment.experiment_id])
    assert len({run.data.params["data_version"] for run in runs}) == 1
    for run in runs:
        inputs = {each.dataset.name for each in run.inputs.dataset_inputs}
        assert inputs == {"town/crimes", "town/shards"}
    marked = {run.info.run_name for run in runs if run.data.tags["role"] == "baseline"}
    assert marked == {"city-prior (baseline)", "nearby-labels (baseline)"}


def test_the_champions_page_says_why_and_how_to_load_it(town):
    client = town.tracker.client
    version = client.get_model_version("town-300", "1")
    assert "the best spatial skill from a single photo" in version.description
    mlflow.set_tracking_uri(town.tracker.uri)
    uri = client.get_registered_model("town-300").description.split('"')[1]
    assert mlflow.pyfunc.load_model(uri).metadata.metadata["model"] == "rls-hog"
    logged = client.get_logged_model(version.source.removeprefix("models:/"))
    assert json.loads(logged.tags["mlflow.modelVersions"]) == [{"name": "town-300", "version": "1"}]


def test_an_asset_that_did_nothing_says_so(town):
    assert town.first_run["town/shards"]["fetched"] == 64
    shown, outcome = materialise(town, "town/shards")
    assert (shown["status"], shown["fetched"], shown["summary"]) == ("unchanged", 0, "64 images")
    assert outcome == "unchanged"


def test_a_trial_is_comparable_and_changes_nothing(town):
    before = town("results", "--json").json
    changes = {"model": "rls-hog", "radius_ft": 250, "parameters": {"image_px": 16}}
    launch(town, "try_settings", trial=changes)
    experiment = town.tracker.client.get_experiment_by_name("town-300").experiment_id
    (trial,) = town.tracker.client.search_runs([experiment], "tags.role = 'trial'")
    usual = town.tracker.client.get_run(town.first_run[MODEL]["mlflow_run_id"]).data
    different = {name for name, value in trial.data.params.items() if usual.params[name] != value}
    assert different == {"dataset", "radius_ft", "image_px"}
    assert 0 < trial.data.metrics["spatial/skill"] != usual.metrics["spatial/skill"]
    assert town("results", "--json").json == before
    assert list(town.tracker.versions("town-300")) == ["1"]
    assert town.run() == {}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "rls-hgo"}, "no model is called"),
        ({"model": "os:getcwd"}, "no model is called"),
        ({"dataset": "town-1k"}, "choose from town-300"),
        ({"parameters": {"image_pz": 16}}, "did you mean 'image_px'"),
        ({"window_days": 0}, "window_days"),
        ({"radius_m": -5}, "greater than 0"),
    ],
)
def test_a_trial_refuses_bad_values_by_name(town, changes, cause):
    with pytest.raises(dg.Failure, match=cause):
        launch(town, "try_settings", trial=changes)


def test_unknown_config_is_refused(town):
    with pytest.raises(dg.DagsterInvalidConfigError, match="radius_ft"):
        materialise(town, MODEL, radius_ft=800)
    with pytest.raises(dg.DagsterInvalidConfigError, match="radius"):
        launch(town, "try_settings", trial={"radius": 800})


def test_force_and_wipe_each_train_again(town):
    seen = [town.first_run[MODEL]["mlflow_run_id"]]
    assert materialise(town, MODEL)[0]["mlflow_run_id"] == seen[0]
    shown, outcome = materialise(town, MODEL, force=True)
    assert outcome == "1 made, 0 unchanged"
    with town.instance() as instance:
        instance.wipe_assets([dg.AssetKey(MODEL.split("/"))])
    seen += [shown["mlflow_run_id"], materialise(town, MODEL)[0]["mlflow_run_id"]]
    assert materialise(town, MODEL)[0]["mlflow_run_id"] == seen[-1]

    made = town.run("--force", MODEL, "town/features/hog*")
    assert len({*seen, made[MODEL]["mlflow_run_id"]}) == 4
    assert made["town/features/hog-24"]["computed"] == 64
    assert "town/shards" not in made
    assert f"Did you mean {MODEL}" in town("run", "--force", "rls-hog").error
    assert "--force" in town("run", MODEL).error


def test_the_leaderboard_takes_the_models_that_exist(town):
    town.edit('["rls-hog"]', '["rls-hog", "rsvm-hog"]')
    shown, _ = materialise(town, "leaderboard")
    town.edit('["rls-hog", "rsvm-hog"]', '["rls-hog"]')
    assert shown["summary"] == "6 rows; not yet made: town-300/models/rsvm-hog"


def test_a_flat_area_has_no_saliency(town):
    saved = SavedRanker.load(town.tracker.files(town.tracker.champion_uris()["town-300"]))
    levels = np.full((160, 160), 230, np.uint8)
    levels[96:] = 60 + 50 * np.sin(np.arange(160) / 7)
    _, importance = occlusion(saved, Image.fromarray(levels).convert("RGB"))
    assert importance[:3].max() < 0.01 * importance[3:].mean()


@pytest.mark.parametrize("line", ["daily at 4", "0 4 * *", "0 4 31 2 *", "0 0 4 * * *"])
def test_a_schedule_that_would_never_tick_is_refused(line):
    Path("streetnet.toml").write_text(f'retraining.schedule = "{line}"')
    with pytest.raises(InputError, match=r"retraining\.schedule.*no cron line"):
        load_settings(Path("streetnet.toml"))


def test_freshness_allows_for_the_schedules_longest_pause(tmp_path):
    project = photo_city(tmp_path, side=2)
    project.add('[retraining]\nschedule = "0 4 * * 1-5"')
    policy = definitions(project).resolve_assets_def("report").get_asset_spec().freshness_policy
    assert policy.warn_window.to_timedelta() == timedelta(days=4.5)


def test_long_work_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr(progress, "HEARTBEAT_S", 0.01)
    monkeypatch.setattr(progress.console, "_file", piped := io.StringIO())
    lines = []
    with (
        progress.heartbeat("town/shards", lines.append),
        progress.progress_bar("Fetching", 2000) as advance,
    ):
        advance(1200)
        while not any("Fetching 1,200 of 2,000" in line for line in lines):
            time.sleep(0.01)
    assert lines[-1] in piped.getvalue()


def test_curves_arrive_during_training_and_only_once(town, tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "POLL_S", 0.01)
    with town.tracker.run("other", "network", {}, False) as run:

        def steps():
            found = run.client.get_metric_history(run.run_id, "training/final/rmse")
            return [point.step for point in found]

        with (log := curves.CurveLog(run)).watching(tmp_path, "curves.json"):
            write_json(tmp_path / "final/job/curves.json", {"rmse": [(1, 0.5)]})
            while not steps():
                time.sleep(0.01)
            log.add("final", {"rmse": [(1, 0.5), (2, 0.4)]})
        curves.CurveLog(run).add("final", {"rmse": [(1, 0.5), (2, 0.4), (3, 0.3)]})
        assert steps() == [1, 2, 3]
