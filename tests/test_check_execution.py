"""Executing a check alone, as its button in Dagster does, never changes the asset."""

import os

import dagster as dg
import pandas as pd
from streetnet_platform.assets.definitions import build_definitions
from support import photo_city

from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import load_settings


def execute_checks(project, asset_key):
    """Return check name -> whether it passed, and assert that no asset file was written."""

    def read_asset_files():
        return {path: path.read_bytes() for path in project.asset("").rglob("*") if path.is_file()}

    definitions = build_definitions(load_settings(project.config), Home(project.home))
    selection = dg.AssetSelection.checks_for_assets(asset_key.split("/"))
    definitions = dg.Definitions.merge(
        definitions, dg.Definitions(jobs=[dg.define_asset_job("checks", selection)])
    )
    files_before = read_asset_files()
    result = definitions.resolve_job_def("checks").execute_in_process()
    assert read_asset_files() == files_before
    assert not result.get_asset_materialization_events()
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


def test_checks_report_on_a_current_asset_and_skip_a_stale_or_missing_one(tmp_path):
    project = photo_city(tmp_path, side=6)
    assert execute_checks(project, "town/crimes") == {}
    project.run("--until", "labels")
    assert execute_checks(project, "town/crimes")["records"]
    assert execute_checks(project, "town-300/labels")["label_coverage"]

    pd.read_csv("crimes.csv").iloc[100:].to_csv("crimes.csv", index=False)
    assert execute_checks(project, "town/crimes") == {}
    os.utime("crimes.csv", (0, 0))  # or the sensor waits for the file to be complete
    definitions = build_definitions(load_settings(project.config), Home(project.home))
    sensor = definitions.resolve_sensor_def("crime_files_changed")
    with (
        project.instance() as instance,
        dg.build_sensor_context(
            instance,
            sensor_name=sensor.name,
            definitions=definitions,
            resources=definitions.resources,
        ) as context,
    ):
        (request,) = sensor.evaluate_tick(context).run_requests
    assert dg.AssetKey(["town", "crimes"]) in request.asset_selection
