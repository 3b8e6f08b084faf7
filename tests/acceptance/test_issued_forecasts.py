"""Issued forecasts stay, and are scored again as the records and the roads change."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from daily_records import LINES, generate_records
from support import Project, degrees

SETTINGS = """
[cities.town]
timezone = "UTC"
crimes.files = ["crimes-*.csv"]
crimes.columns = { time = "time", type = "type", latitude = "latitude", longitude = "longitude" }
roads.files = ["roads.geojson"]
imagery.provider = "none"
viewpoints.spacing_m = 500
"""
RECORDS = generate_records("2023-01-01", "2024-04-01")
IN_PERIOD = RECORDS["time"].between("2024-01-01", "2024-04-01")


def write_roads(lines):
    shapes = [shapely.linestrings(*reversed(degrees(line).values())) for line in lines]
    gpd.GeoDataFrame(geometry=shapes, crs=4326).to_file("roads.geojson")


def write_records(name, records):
    records.to_csv(f"crimes-{name}.csv", index=False)


@pytest.fixture
def project(tmp_path):
    """A town that has issued its forecast for the first quarter of 2024."""
    (tmp_path / "streetnet.toml").write_text(SETTINGS)
    write_roads(LINES)
    write_records("2023", RECORDS[RECORDS["time"] < "2024-01-01"])
    project = Project(tmp_path)
    project.run()
    return project


def read_outcomes(project):
    return json.loads((project.asset("town/forecast") / "issued-scores.json").read_text())


def read_archive(project):
    return {path.name: path.read_bytes() for path in project.home.glob("forecasts/town/issued_*")}


def test_an_issued_forecast_is_kept_and_scored_again_through_every_change(project):
    issued = pd.read_parquet(project.asset("town/forecast") / "forecast.parquet")
    assert issued["error_theft"].isna().all()
    first_archive = read_archive(project)
    assert list(first_archive) == ["issued_2024-01-01_2024-03-31.parquet"]

    project.add("[forecast]\nperiod_days = 28")
    project.run()
    later = RECORDS[RECORDS["time"] >= "2024-01-01"]
    is_late = (later["time"].dt.month == 2) | (later.index % 5 == 0)
    write_records("first", later[~is_late])
    project.run()
    month, quarter = read_outcomes(project)
    assert (month["until"], quarter["until"]) == ("2024-01-28", "2024-03-31")
    assert quarter["covered_share"] == pytest.approx(62 / 91)
    assert quarter["n_test"] == (IN_PERIOD & RECORDS.index.isin(later.index[~is_late])).sum()

    write_records("late", later[is_late])
    # A new edition: everything lies 2 m off, so no id stays, and a new road splits 16 streets.
    write_roads(np.array([*LINES, [(730, 0), (730, 1500)]]) + 2)
    shutil.rmtree(project.home / "assets")
    project.run()
    quarter = read_outcomes(project)[1]
    assert (quarter["covered_share"], quarter["n_test"]) == (1, IN_PERIOD.sum())
    assert quarter["n_expected"] == pytest.approx(issued["forecast_theft"].sum())
    assert quarter["deviance_explained"] > 0.7
    assert first_archive.items() <= read_archive(project).items()

    assert project("export", "results").code == 0
    streets = gpd.read_file("results/town.gpkg", layer="streets")
    assert not streets["street_id"].isin(issued["street_id"]).any()
    dates = streets.filter(regex="^(since|until)").drop_duplicates().iloc[0].to_dict()
    assert dates == {
        "since": "2024-04-02",
        "until": "2024-04-29",
        "since_recorded": "2023-04-03",
        "until_recorded": "2024-04-01",
        "since_error": "2024-01-01",
        "until_error": "2024-03-31",
        "since_backtest_error": "2024-03-05",
        "until_backtest_error": "2024-04-01",
    }
    assert streets["recorded_theft"].sum() == (RECORDS["time"] >= "2023-04-03").sum()
    total_error = issued["forecast_theft"].sum() - IN_PERIOD.sum()
    assert streets["error_theft"].sum() == pytest.approx(total_error, abs=0.01)
    table = pd.read_csv("results/tables/town-issued-forecasts.csv").query("until == '2024-03-31'")
    assert table["recorded"].tolist() == [IN_PERIOD.sum()] * 2


def test_what_release_0_2_0_issued_and_scored_survives_the_upgrade_and_new_roads(project):
    (path,) = project.home.glob("forecasts/town/issued_*")
    issued = pd.read_parquet(path)
    issued.attrs = {}
    issued.to_parquet(project.asset("town/forecast") / path.name)
    final_score = {"since": "2023-10-02", "until": "2023-12-31", "n_test": 7, "n_expected": 8.0}
    final_score |= {
        "deviance_explained": 0.5,
        "hit_rate": None,
        "ranges_held": 1,
        "ranges_held_busy": 1,
    }
    (project.asset("town/forecast") / "outcomes.json").write_text(json.dumps([final_score]))
    shutil.rmtree(project.home / "forecasts")

    write_roads(np.array(LINES) + 2)
    write_records("2024", RECORDS[RECORDS["time"] >= "2024-01-01"])
    project.run()
    first, second = read_outcomes(project)
    assert first == final_score
    assert second["n_test"] == IN_PERIOD.sum()
    assert second["n_expected"] == pytest.approx(issued["forecast_theft"].sum())
    assert "2023-10-02 to 2023-12-31" in (project.asset("report") / "report.html").read_text()
