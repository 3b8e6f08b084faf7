"""An answer for every street, through the command line."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from fakes.city import live_city
from support import Project, degrees, photo_city

import streetnet_platform
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import load_settings

DESCRIBED = """
[cities.town]
timezone = "America/Chicago"
radii_ft = [300]
label_window = "latest"
crimes.files = ["crimes.csv"]
crimes.columns = { time = "time", type = "kind", latitude = "latitude", longitude = "longitude" }
imagery = { provider = "table", file = "views.csv", id = "point" }
roads.files = ["roads.gpkg"]
zones = "wards.gpkg"

[cities.unrecorded]
timezone = "America/Chicago"
estimate_with = "town-300"
imagery = { provider = "table", file = "elsewhere.parquet" }
roads.files = ["roads.gpkg"]
"""


def write_described(folder):
    """Ten avenues, with crime where the views show shops. No view shows the second town's fog."""
    rng = np.random.default_rng(0)
    xy_m = np.indices((10, 10)).reshape(2, -1).T * 200.0 + (0, 100)
    shops, fog = rng.random(100), rng.random(100) / 10
    views = pd.DataFrame({"point": range(100), **degrees(xy_m), "shops": shops, "fog": fog})
    views.to_csv(folder / "views.csv", index=False)
    other = views.drop(columns="point").assign(fog=np.where(xy_m[:, 0] > 1700, 50, fog))
    other.iloc[:, ::-1].to_parquet(folder / "elsewhere.parquet")
    owner = rng.choice(100, 9000, p=(shops + 0.1) / (shops + 0.1).sum())
    times = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 730, 9000), "D")
    kinds = rng.choice(["theft", "burglary"], 9000)
    positions = degrees(xy_m[owner] + rng.normal(0, 9, (9000, 2)))
    pd.DataFrame({"time": times, "kind": kinds, **positions}).to_csv(folder / "crimes.csv")

    def shapes(kind, corners):
        text = (
            ", ".join(map("{} {}".format, *[*degrees(c).values()][::-1], strict=True))
            for c in corners
        )
        return gpd.GeoSeries.from_wkt([kind.format(each) for each in text], crs=4326)

    lines = [[(x, 0), (x, 2000)] for x in range(0, 1801, 200)]
    lines += [[(-10, y), (1810, y)] for y in range(200, 1801, 200)]
    names = {"name": [f"Avenue {number}" for number in range(len(lines))]}
    roads = gpd.GeoDataFrame(names, geometry=shapes("LINESTRING ({})", lines))
    roads.to_file(folder / "roads.gpkg")
    halves = shapes("LINESTRING ({})", [[(-99, -99), (950, 2099)], [(950, -99), (1999, 2099)]])
    wards = gpd.GeoDataFrame({"name": ["West", "East"]}, geometry=halves.envelope)
    wards.to_file(folder / "wards.gpkg")
    (folder / "streetnet.toml").write_text(DESCRIBED)
    return Project(folder), views


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    project, _ = write_described(tmp_path_factory.mktemp("described"))
    project.made = project.run()
    assert project("export", project.folder / "out").code == 0
    return project


def test_a_table_of_views_is_scored_on_counts_and_on_what_it_adds(described):
    rows = described("results", "--json").json
    counts = {row["model"]: row for row in rows if row["task"] == "counts"}
    assert set(counts) >= {"city-prior", "roads", "streetnet-area"}
    assert "streetnet" not in {row["model"] for row in rows}
    assert (counts["streetnet-area"]["n_test"], counts["roads"]["photo_helps"]) == (100, None)
    assert counts["streetnet-area"]["gain"] > 0.6
    assert "ndcg_5" not in counts["streetnet-area"]
    assert "On top of roads, photos add a skill of " in described("results").out
    assert "reads no photo" in described("rank", described.folder / "views.csv").err


def test_the_forecast_has_its_rows_its_run_and_its_layer(described):
    rows = [row for row in described("results", "--json").json if row["task"] == "forecast"]
    assert {row["model"] for row in rows} >= {"last-year", "kernel-density", "street-history"}
    for row in rows:
        assert row["deviance_explained_low"] < row["deviance_explained"]
        assert row["hit_rate_low"] < row["hit_rate"] < row["hit_rate_high"]
    run = Home(described.home).tracker().client.get_run(rows[0]["mlflow_run_id"])
    assert run.data.params["period_days"] == "91"

    streets = gpd.read_file(described.folder / "out/town.gpkg", layer="streets")
    assert streets["name"].str.startswith("Avenue").all()
    assert streets["forecast_theft"].sum() == pytest.approx(4500 * 91 / 730, rel=0.15)
    assert (streets["low_theft"] <= streets["high_theft"]).all()
    assert streets["recorded_theft"].corr(streets["estimate_theft"]) > 0.7
    zones = pd.read_parquet(described.asset("town/street-zones") / "street-zones.parquet")
    assert zones["forecast_theft"].sum() == pytest.approx(streets["forecast_theft"].sum())
    assert zones["part_of_flagged"].sum() == pytest.approx(1)
    top = pd.read_csv(next((described.folder / "out/tables").glob("town*top-streets.csv")))
    best = streets.loc[streets["forecast_theft"].idxmax(), "street_id"]
    assert top[top["type"] == "theft"]["street_id"].iloc[0] == best


def test_a_city_with_no_records_gets_estimates_with_the_unfamiliar_marked(described):
    there, here = (
        gpd.read_file(described.folder / f"out/{name}.gpkg", layer="streets")
        for name in ("unrecorded", "town")
    )
    seen, foggy = there["n_views"].notna(), there["longitude"] > degrees([1700, 0])["longitude"][0]
    assert there["unfamiliar"][seen & foggy].all()
    assert there["unfamiliar"][seen & ~foggy].mean() < 0.15
    clear = seen & ~foggy
    assert there["estimate_theft"][clear].tolist() == here["estimate_theft"][clear].tolist()
    report = (described.asset("report") / "report.html").read_text()
    assert "unrecorded has no records to check these against" in report


@pytest.mark.parametrize(
    "save",
    [
        lambda views, path: views.to_csv(path, index=False),
        lambda views, path: views.iloc[::-1, ::-1].to_csv(path, index=False, sep=";", decimal=","),
        lambda views, path: views.assign(note="a, b").to_csv(path, index=False, encoding="utf-16"),
    ],
)
def test_a_table_gives_the_same_features_however_it_is_saved(save, tmp_path):
    project, views = write_described(tmp_path)
    save(views, tmp_path / "views.csv")
    city = load_settings(project.config).cities["town"]
    provider = create_provider("town", city, Home(project.home))
    images = provider.as_images(provider.read().rows).images
    expected = views.loc[images["reference"].astype(int), ["fog", "shops"]]
    assert provider.features(images["image_id"]).to_numpy() == pytest.approx(expected.to_numpy())


def test_with_no_token_the_forecast_comes_before_the_message(tmp_path, monkeypatch):
    monkeypatch.delenv("MAPILLARY_TOKEN", raising=False)
    with live_city(tmp_path) as city:
        city.project.edit("enabled = false", "period_days = 21")
        result = city.project("run")
        report_path = city.project.asset("report") / "report.html"
        report_path.unlink()
        with pytest.raises(InputError, match="MAPILLARY_TOKEN"):
            streetnet_platform.Project(city.project.config, city.project.home).run()
    assert city.project("export", tmp_path / "out").code == 0
    (layers_path,) = (tmp_path / "out").glob("*.gpkg")
    assert gpd.read_file(layers_path, layer="streets").filter(like="forecast_").sum(axis=None) > 0
    assert "MAPILLARY_TOKEN" in result.error
    assert "street-history" in result.out
    assert "street-history" in report_path.read_text()


def test_rank_gives_counts_where_they_beat_the_average_and_a_grid_stands_in_for_roads(tmp_path):
    project = photo_city(tmp_path, striped=True)
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    project.edit("counts = false", "")
    project.edit("enabled = false", "")
    assert "cells" in project.run()["town/forecast"]["summary"]
    red, blue = (
        {each["type"]: each for each in answer["counts"]["types"]}
        for answer in project("rank", Path("photos/0.jpg"), Path("photos/10.jpg"), "--json").json
    )
    assert red["theft"]["expected"] > red["theft"]["city_mean"] > blue["theft"]["expected"]
    assert red["theft"]["low"] < 60 * 0.7 / 2 < red["theft"]["high"]
