"""The real Dagster daemon, and a real kill."""

import json
import re
import subprocess
from collections import Counter

import dagster as dg
import httpx
import pandas as pd
from fakes.city import crimes, data_versions, live_city
from fakes.imagery import TOKEN
from processes import BIN, browser_page, serving, wait_for, with_ports
from streetnet_platform.assets.history import open_instance
from support import SPECIAL_DIRECTORY_NAME, Project, photo_city

from streetnet_platform.pipeline.home import Home

SMALL_TOWN = """
[cities.town]
preset = "demo"
label_window = "latest"
imagery = { max_images = 400, size_px = 64 }

[ranking]
models = "rls-hog"
counts = false
rls-hog.image_px = 32

[retraining]
watch_interval_s = 2
"""


def finished_runs(instance, tag):
    runs = [run for run in instance.get_runs() if tag in run.tags and run.is_finished]
    assert all(run.status == dg.DagsterRunStatus.SUCCESS for run in runs)
    return runs


def test_the_schedule_retrains_on_news_and_only_on_news(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with live_city(tmp_path) as city:
        project = city.project
        project.edit("[ranking]", '[retraining]\nschedule = "* * * * *"\n[ranking]')
        urls = with_ports(project)
        project.run()
        tracker = Home(project.home).tracker()
        experiment = [tracker.client.get_experiment_by_name("dc-250").experiment_id]
        trainings = len(tracker.client.search_runs(experiment))
        fetched = set(city.mapillary.paths("/thumb"))
        city.mapillary.requests.clear()
        city.portal.requests.clear()

        with serving(project, urls), project.instance() as instance:
            quiet = wait_for(
                lambda: finished_runs(instance, "dagster/schedule_name"), "a quiet tick"
            )
            assert quiet[0].tags["outcome"] == "unchanged"
            assert city.portal.requests
            assert not city.mapillary.requests
            assert len(tracker.client.search_runs(experiment)) == trainings

            city.publish(crimes("2024-04", 900, 4))
            query = "tags.promotion LIKE '%version 2%' AND attributes.status = 'FINISHED'"
            (decision,) = wait_for(
                lambda: tracker.client.search_runs(experiment, query), "retraining"
            )

    with browser_page() as page:  # a painted compass knows nothing of crime
        page.goto((project.asset("report") / "report.html").as_uri())
        assert "Photos are not shown to help" in page.locator("#summary").inner_text()
    requested = city.mapillary.paths("/thumb")
    assert 0 < len(requested) == len(set(requested) - fetched) <= 10
    assert len(tracker.client.search_runs(experiment)) == 2 * trainings
    figures = decision.data.metrics
    promoted = figures["audit/lead"] >= 0 or figures["audit/lead_low"] >= -0.05
    assert figures["audit/promoted"] == promoted
    assert figures["audit/mix_shift"] > 0
    assert tracker.champions() == {"dc-250": "2" if promoted else "1"}
    assert set(tracker.versions("dc-250")) == {"1", "2"}


def test_the_sensor_redoes_what_a_changed_file_affects(tmp_path):
    """The path has special characters, which the daemon and both servers must read literally."""
    project = photo_city(tmp_path / SPECIAL_DIRECTORY_NAME)
    project.edit("[ranking]", "[retraining]\nwatch_interval_s = 2\n[ranking]")
    urls = with_ports(project)
    run_id = project("run", "--json").json[0]["mlflow_run_id"]
    records = pd.read_csv(project.folder / "crimes.csv")
    with serving(project, urls), open_instance(Home(project.home), None) as instance:
        query = {"query": "{ instance { info } }"}
        info = httpx.post(f"{urls[0]}/graphql", json=query).json()["data"]["instance"]["info"]
        assert re.search(r"telemetry:\s+enabled: false", info)
        artifact = {"run_id": run_id, "path": "scores.csv"}
        assert (
            "spatial"
            in httpx.get(f"{urls[1]}/get-artifact", params=artifact).raise_for_status().text
        )
        new_records = records.assign(id=records["id"] + 10**6, kind="arson")
        new_records.to_csv(project.folder / "crimes-2.csv")
        (run,) = wait_for(
            lambda: finished_runs(instance, "dagster/sensor_name"), "the sensor's run"
        )
    selected = {key.to_user_string() for key in run.asset_selection}
    assert "town-300/models/city-prior" in selected
    assert "town/shards" not in selected
    assert "Everything is up to date" in project("run").err
    assert list(tmp_path.iterdir()) == [project.folder]


def test_a_newcomer_brings_records_tries_a_radius_and_cancels_a_training(tmp_path):
    (project := Project(tmp_path)).config.write_text(SMALL_TOWN)
    dagster_url, mlflow_url = urls = with_ports(project)
    project.run()
    tracker = Home(project.home).tracker()
    with serving(project, urls), browser_page() as page, project.instance() as instance:

        def launch(job, **config):
            page.goto(f"{dagster_url}/locations/streetnet/jobs/{job}/playground")
            page.get_by_text("No errors").wait_for()
            if config:
                text = json.dumps({"ops": {"trial": {"config": config}}})
                page.locator(".CodeMirror").first.evaluate(
                    "(e, text) => e.CodeMirror.setValue(text)", text
                )
                page.wait_for_timeout(2000)  # the Launchpad checks it first
            page.get_by_role("button", name="Launch Run").click()
            page.wait_for_url("**/runs/*")
            return page.url.partition("/runs/")[2][:36]

        launch("receive_demo_records")
        page.goto("about:blank")
        wait_for(lambda: finished_runs(instance, "dagster/sensor_name"), "the sensor's run")
        assert tracker.champions() == {"town-500": "2"}
        page.goto(f"{mlflow_url}/#/models/town-500/versions/2")
        page.get_by_text(re.compile(r"is the champion: it scores .* for version 1")).wait_for()

        endless = {"image_px": 16, "max_steps": 2400, "patience": 99}
        run_id = launch("try_settings", model="streetnet", radius_ft=800, parameters=endless)
        experiment = [tracker.client.get_experiment_by_name("town-500").experiment_id]
        curve = "tags.role = 'trial' AND metrics.`training/fold_1/validation_rmse` > 0"
        (trial,) = wait_for(lambda: tracker.client.search_runs(experiment, curve), "a live curve")
        assert (trial.info.status, trial.data.params["radius_ft"]) == ("RUNNING", "800")
        page.get_by_role("button", name="Terminate").first.click()
        page.get_by_role("button", name=re.compile("Terminate 1 run")).click()
        wait_for(lambda: instance.get_run_by_id(run_id).is_finished, "the cancellation")
        assert instance.get_run_by_id(run_id).status == dg.DagsterRunStatus.CANCELED
    assert tracker.client.get_run(trial.info.run_id).info.status != "RUNNING"
    assert tracker.champions() == {"town-500": "2"}


def test_a_killed_download_resumes_with_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with live_city(tmp_path / "clean") as clean, live_city(tmp_path / "killed") as killed:
        clean.project.run("--until", "images")
        project = killed.project
        project.edit("network = {", "network = { connections = 2,")
        killed.mapillary.latency_s = 0.1
        command = [BIN / "streetnet", "run", "--config", project.config, "--home", project.home]
        with subprocess.Popen(command) as process:
            wait_for(lambda: len(killed.mapillary.paths("/thumb")) > 20, "some downloads")
            process.kill()
        assert len(killed.mapillary.paths("/thumb")) < len(clean.mapillary.paths("/thumb"))
        killed.mapillary.latency_s = 0
        project.run("--until", "images")
    repeated = [path for path, n in Counter(killed.mapillary.paths("/thumb")).items() if n > 1]
    assert len(repeated) <= 3  # those in flight at the kill
    assert data_versions(project, "dc/shards") == data_versions(clean.project, "dc/shards")
