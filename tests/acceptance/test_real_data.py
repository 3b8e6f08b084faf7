import geopandas as gpd
import pandas as pd
from fakes.city import live_city
from fakes.imagery import TOKEN
from support import DATA, Project, needs_data

pytestmark = needs_data


def test_the_dc_preset_against_fakes_that_serve_the_real_records_and_roads(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    layers = {
        163: (
            "Roadway Block",
            gpd.read_file(DATA / "roads/dc/tl_2018_11001_roads.zip").to_crs(4326),
        ),
        10: ("Boundary", gpd.read_file(DATA / "roads/dc/dc_boundary.geojson")[["geometry"]]),
    }
    for number, year in ((38, 2017), (0, 2018), (1, 2019)):
        rows = pd.DataFrame(gpd.read_file(DATA / f"crime/dc/dc_{year}_shapefile.zip"))
        times = pd.to_datetime(rows["REPORT_DAT"]).dt.tz_localize("America/New_York")
        rows = rows[["CCN", "OFFENSE", "LATITUDE", "LONGITUDE"]]
        rows = rows.assign(REPORT_DAT=times.dt.as_unit("ms").astype("int64"))
        layers[number] = f"Crime Incidents - {year}", rows
    settings = {"since": "2017-01-01", "until": "2020-01-31", "max_images": 2000}
    with live_city(tmp_path, layers, radii_ft=[1000, 2000], **settings) as city:
        made = city.project.run()
    assert (made["dc/crimes"]["rows"], made["dc/crimes"]["kept"]) == (100_889, 100_888)
    assert made["dc/shards"]["dagster/row_count"] > 1900
    rows = city.project("results", "--json").json
    rows = [row for row in rows if (row["model"], row["split"]) == ("rls-hog", "spatial")]
    assert [row["dataset"] for row in rows] == ["dc-1k", "dc-2k"]
    assert all(abs(row["gain"]) < 0.05 for row in rows)  # a painted compass knows nothing of crime


def test_cambridge_runs_on_real_photos(tmp_path):
    project = Project(tmp_path)
    example = (DATA.parent / "examples/cambridge.toml").read_text().replace("../data", str(DATA))
    project.config.write_text(
        f"{example}\n[ranking]\nmodels = 'streetnet'\nstreetnet = {{max_steps=24, image_px=32}}"
    )
    assert project.run()["cambridge/shards"]["dagster/row_count"] == 4060
    rows = {
        (r["model"], r["split"]): r
        for r in project("results", "--json").json
        if r["task"] == "ranking"
    }
    assert rows["streetnet", "spatial"]["n_test"] == 2912
    assert (
        rows["nearby-labels", "random"]["skill"]
        > 0.9
        > 0.3
        > rows["nearby-labels", "spatial"]["skill"]
    )
    assert not rows["streetnet", "spatial"]["synthetic"]
