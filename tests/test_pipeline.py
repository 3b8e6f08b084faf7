"""The whole graph, through the command line, on small inputs."""

import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import dagster as dg
import duckdb
import mlflow
import pandas as pd
import pytest
from support import Project, jpeg, photo_city

from streetnet_platform.pipeline.home import Home

SMALL_DEMO = """
[cities.town]
preset = "demo"
radii_ft = [500]
imagery = { max_images = 240, size_px = 48 }

[forecast]
enabled = false

[ranking]
counts = false
models = ["streetnet"]
streetnet = { max_steps = 6, image_px = 16 }
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    project.config.write_text(SMALL_DEMO)
    project.first_run = project.run()
    return project


def test_results_have_the_documented_fields_and_say_synthetic(demo):
    rows = demo("results", "--json").json
    models = ("city-prior", "nearby-labels", "streetnet")
    assert {(row["model"], row["split"]) for row in rows} == {
        (model, split) for model in models for split in ("spatial", "random")
    }
    figures = (
        "skill skill_low skill_high gain gain_low gain_high ndcg_3 ndcg_5 ndcg_7 p_3 p_5 p_7 map"
    )
    for row in rows:
        assert (row["task"], row["dataset"], row["synthetic"]) == ("ranking", "town-500", True)
        assert row["not_run"] is None
        assert row["n_test"] == {"spatial": 240, "random": 48}[row["split"]]
        assert all(isinstance(row[name], float) for name in figures.split())
    assert "town-500 (synthetic pictures)" in demo("results").out


def test_the_crime_table_is_in_duckdb(demo):
    with duckdb.connect(demo.home / "warehouse.duckdb", read_only=True) as database:
        assert database.execute("SELECT count(*) FROM town.crimes").fetchone() == (50_000,)
        assert database.execute("SELECT count(reason) FROM town.crimes_left_out").fetchone() == (0,)


def test_assets_show_counts_and_pictures_and_their_checks_ran(demo):
    assert demo.first_run["town/shards"]["dagster/row_count"] == 240
    assert "data:image/jpeg" in demo.first_run["town/shards"]["contact_sheet"]
    assert "data:image/png" in demo.first_run["town/viewpoints"]["map"]
    with demo.instance() as instance:
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        checks = [
            e.dagster_event.event_specific_data
            for e in instance.all_logs(instance.get_run_ids()[-1], kind)
        ]
    names = {check.check_name for check in checks if check.passed and check.blocking}
    assert names == {"perpendicular", "label_coverage", "no_leakage"}


def test_mlflow_has_the_settings_curves_scores_and_a_working_model(demo):
    asset = demo.first_run["town-500/models/streetnet"]
    tracker = Home(demo.home).tracker()
    run = tracker.client.get_run(asset["mlflow_run_id"])
    assert run.info.run_id in asset["mlflow_url"]
    assert tracker.client.get_experiment(run.info.experiment_id).name == "town-500"
    assert (run.info.status, run.data.tags["synthetic"]) == ("FINISHED", "true")
    assert run.data.params["max_steps"] == "6"
    assert run.data.params["data_version"]
    assert run.data.metrics["spatial/gain"] == asset["gain"]
    assert sorted(run.data.metrics)[:3] == [
        "spatial/gain",
        "spatial/skill",
        "training/final/refit_rmse",
    ]
    assert "training/fold_5/validation_rmse" in run.data.metrics
    assert "epochs" not in run.data.params
    mlflow.set_tracking_uri(tracker.uri)
    shares = mlflow.pyfunc.load_model(asset["model_uri"]).predict(pd.DataFrame({"image": [jpeg()]}))
    assert shares.columns[0] == "theft"
    assert shares.sum(axis=1).tolist() == [pytest.approx(1)]


def test_a_second_run_materialises_nothing(demo):
    assert demo.run() == {}


@pytest.fixture
def city(tmp_path):
    return photo_city(tmp_path)


def built(materialised):
    return {key for key, metadata in materialised.items() if not metadata["reused"]}


def test_changes_redo_only_what_they_affect(city):
    assert set(city.run("--until", "crimes")) == {"town/crimes"}
    assert "town/crimes" not in city.run()

    crimes = city.folder / "crimes.csv"
    crimes.touch()
    assert city.run() == {}

    city.edit("[300]", "[250]")
    assert {key.split("/")[0] for key in city.run()} == {"town-250", "leaderboard", "report"}
    assert {row["dataset"] for row in city("results", "--json").json} == {"town-250"}

    relabelled = {"town-250/labels", "town-250/splits", "report"}
    crimes.write_text(crimes.read_text() + "far,2020-07-01,theft,41.8,-87.7\n")
    assert built(city.run()) == {"town/crimes", *relabelled}

    (city.home / "warehouse.duckdb").unlink()
    (city.asset("town/shards") / "shard-000000.tar").write_bytes(b"damaged")
    assert built(city.run()) == {"town/crimes", "town/shards", *relabelled}

    shutil.rmtree(city.home / "mlflow" / "artifacts")
    assert "town-250/models/city-prior" in built(city.run())


def test_bad_input_gets_one_message_and_leaves_the_results(city):
    city.run()
    results = city("results", "--json").json
    crimes = city.folder / "crimes.csv"
    good = crimes.read_text()
    for text, cause in [
        (good.replace("kind", "sort"), "no column 'kind'"),
        ("", "empty"),
        (good.replace("latitude,longitude", "longitude,latitude"), "swapped"),
        (good.replace(",41.", ",42."), "no crime lies within"),
        (good.replace(",2019-", ",2003-").replace(",2020-", ",2004-"), "miss every photo's window"),
    ]:
        crimes.write_text(text)
        error = city("run").error
        assert cause in error
        assert "crimes" in error
        assert ".csv" in error
        assert city("results", "--json").json == results
    assert "miss every" in city("run").error  # a failed check is not forgotten
    crimes.write_text(good)
    assert not any("models" in key for key in built(city.run()))


def test_a_corrupt_photo_is_named_and_a_huge_radius_is_not_run(city):
    (city.folder / "photos" / "7.jpg").write_bytes(jpeg()[:200])
    city.edit("[300]", "[3000]")
    result = city("run")
    assert "left out 1 (damaged image)" in result.err
    assert "smaller radius" in result.out
    rows = {row["split"]: row for row in city("results", "--json").json}
    assert "smaller radius" in rows["spatial"]["not_run"]
    assert rows["spatial"]["gain"] is None
    assert rows["random"]["not_run"] is None
    rule, advice = rows["spatial"]["not_run"].split("; ")
    assert "places to train on, where 20 are needed" in rule
    city.edit("[3000]", advice.partition("radii_ft = ")[2])
    assert not any(row["not_run"] for row in city("run", "--json").json)


def test_a_terminal_shows_progress_bars_during_a_run(city):
    terminal, attached = pty.openpty()
    command = ["-m", "streetnet_platform", "run", "--until", "images", "--config", city.config]
    environment = os.environ | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen([sys.executable, *command], stderr=attached, env=environment):
        os.close(attached)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(terminal, 1 << 16):
                shown += chunk
    os.close(terminal)
    assert b"Reading crime files" in shown
