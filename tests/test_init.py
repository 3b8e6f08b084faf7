"""`streetnet init` and `streetnet crimes` on files that no settings describe."""

import io
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import DATA, Project, needs_data, photo_city, streetnet

from streetnet_platform.settings.project import load_settings

CHICAGO = ("--timezone", "America/Chicago")
LAT_LON = {"latitude": "Lat", "longitude": "Lon"}
CELLS = {
    "date": ["03/14/2021", "03/20/2021", "04/01/2021"],
    "later": ["05/14/2021", "06/20/2021", "07/01/2021"],
    "clock": ["1430", "5", "930"],
    "offence": ["THEFT", "BURGLARY", "THEFT"],
    "detail": ["THEFT OF BICYCLE", "BURGLARY OF SHOP", "THEFT FROM SHOP"],
    "case": ["21-001", "21-002", "21-003"],
    "row": [1, 2, 3],
    "lat": [41.88, 41.89, 41.9],
    "lon": [-87.63, -87.64, -87.65],
    "east": [1175000.5, 1175100.5, 1175200.5],
    "north": [1900000.5, 1900100.5, 1900200.5],
    "year": [2021] * 3,
    "small": [3, 4, 5],
    "word": ["red", "green", "red"],
    "point": ["POINT (-87.63 41.88)"] * 3,
}


def written(**columns):
    """Each header is given the cells of one kind."""
    pd.DataFrame({h: CELLS[kind] for h, kind in columns.items()}).to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"ID": "row", "CaseNumber": "case", "UpdatedOn": "later", "Date": "date"}
            | {
                "Descr": "detail",
                "Kind": "offence",
                "X": "east",
                "Y": "north",
                "Lat": "lat",
                "Lon": "lon",
            },
            {"id": "CaseNumber", "time": "Date", "type": "Kind"} | LAT_LON,
        ),
        (
            {"Date Rptd": "later", "Time Rptd": "clock", "DATE OCC": "date", "TIME OCC": "clock"}
            | {"text_gener": "offence", "POINT_X": "lon", "POINT_Y": "lat"},
            {"time": "DATE OCC", "time_of_day": "TIME OCC", "type": "text_gener"}
            | {"latitude": "POINT_Y", "longitude": "POINT_X"},
        ),
        (
            {"TYPE": "word", "YEAR": "year", "MONTH": "small", "DAY": "small", "HOUR": "small"}
            | {"MINUTE": "small", "the_geom": "point"},
            {role: role.upper() for role in ("year", "month", "day", "hour", "minute", "type")}
            | {"position": "the_geom"},
        ),
    ],
)
def test_columns_are_recognised_with_no_settings(columns, expected):
    found = streetnet("crimes", written(**columns), "--json").json
    assert (found["columns"], found["kept"]) == (expected, 3)
    assert (found["timezone"], found["first"][:7]) == ("America/Chicago", "2021-03")


BASE = {"Date": "date", "Offence": "offence", "Lat": "lat", "Lon": "lon"}
QUESTIONS = [
    (BASE | {"Datum": "later"}, "crimes.columns.time", "Date"),
    ({"Date": "date", "Offence": "offence", "X": "east", "Y": "north"}, "crimes.crs", "EPSG:3435"),
    ({"Date": "date", "Lat": "lat", "Lon": "lon"}, "crimes.type", "theft"),
    (BASE | {"Offence": "word", "Category": "word"}, "crimes.columns.type", "Category"),
]


@pytest.mark.parametrize(("columns", "key", "answer"), QUESTIONS)
def test_it_asks_where_it_cannot_tell(columns, key, answer, monkeypatch):
    command = ("init", "--crimes", written(**columns), *CHICAGO)
    assert f"--set {key}=" in streetnet(*command).error
    assert not Path("streetnet.toml").exists()
    assert streetnet(*command, "--set", f"{key}={answer}").code == 0
    assert streetnet("crimes", "--json").json["kept"] == 3

    keyboard = io.StringIO(f"{answer}\n")
    monkeypatch.setattr(keyboard, "isatty", lambda: True, raising=False)
    monkeypatch.setattr(sys, "stdin", keyboard)
    assert streetnet(*command, "--config", "typed.toml").code == 0
    assert Path("typed.toml").read_text() == Path("streetnet.toml").read_text()


def test_text_from_the_file_stays_text_in_the_settings():
    hostile = 'THEFT "x"\\ \x7f\x1b[2J]\u2028[ui]'
    table = pd.read_csv(written(**BASE)).assign(Offence=hostile, **{'a"\n[ui]\nb': "z"})
    table.rename(columns={"Offence": 'Kind "1"'}).to_csv("it's [new].csv", index=False)
    assert streetnet("init", "--crimes", "it's [new].csv", *CHICAGO, "--city", "My Town").code == 0
    text = Path("streetnet.toml").read_text()
    start = text.index("# [cities.my-town.crimes.offences]")
    uncommented = re.sub(r'(?m)^# (?=\[cities.my-town.crimes|")', "", text[start:])
    Path("streetnet.toml").write_text(text[:start] + uncommented)
    assert streetnet("crimes", "--json").json["by_type"] == {"theft_x_2j_ui": 3}


def test_the_settings_run_as_they_stand_from_another_folder():
    photo_city(Path("data"))
    project = Project(Path("work").resolve())
    said = project("init", "--crimes", "data/crimes.csv", *CHICAGO, "--photos", "data/photos").out
    assert "since they have no dates" in said
    assert re.search(r'# "theft" = "theft"  # 2,\d{3}', project.config.read_text())
    project.add("[ranking]\nmodels = []")
    project.run()
    assert all(row["not_run"] is None for row in project("results", "--json").json)


def test_radii_in_metres():
    project = photo_city(Path.cwd())
    project.edit("radii_ft = [300]", "radii_m = [90]")
    project.add("[studies]\nradius_sweep = { radii_m = [60, 90] }")
    assert "town-90m/labels" in project.run()
    assert {(r["dataset"], r["radius_ft"]) for r in project("results", "--json").json} == {
        ("town-90m", 295)
    }
    assert "within 90 m" in (project.asset("report") / "report.html").read_text()
    project.edit("radii_m = [90]", "radii_m = [90]\nradii_ft = [1000]")
    assert [d.name for d in load_settings(project.config).datasets()] == ["town-1k", "town-90m"]


@needs_data
@pytest.mark.parametrize(
    ("files", "zone", "kept", "columns"),
    [
        ("boston/*", "America/New_York", 6729, {"type": "OFFENSE_DESCRIPTION", "latitude": "Lat"}),
        ("cambridge/*", "Europe/London", 37_970, {"id": "Crime ID", "type": "Crime type"}),
        ("oakland/*", "America/Los_Angeles", 8812, {"type": "CRIMETYPE", "position": "Location"}),
        (
            "philadelphia/*",
            "America/New_York",
            22_322,
            {"time": "dispatch_1", "time_of_day": "dispatch_t"},
        ),
    ],
)
def test_real_cities_need_no_help(files, zone, kept, columns):
    paths = sorted(DATA.glob(f"crime/{files}"))
    assert streetnet("init", "--crimes", *paths, "--timezone", zone).code == 0
    found = streetnet("crimes", "--json").json
    # Oakland has records dated in years that may have come by now.
    assert found["kept"] == pytest.approx(kept, abs=7 * files.startswith("oak"))
    assert columns.items() <= found["columns"].items()
