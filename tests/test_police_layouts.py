"""The layouts in which police forces publish times, positions and archives."""

import json
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from pyproj import Transformer

from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.tables.clocks import parse_clocks
from streetnet_platform.sources.tables.parts import Part
from streetnet_platform.sources.tables.reader import load_table, scratch_database

DEGREES = {"latitude": "lat", "longitude": "lon"}
ROWS = "date,kind,lat,lon\n2021-03-14,theft,41.881,-87.631\n2021-03-15,arson,41.882,-87.632\n"


def read(name, columns, zone="America/Chicago", **crimes):
    city = CitySettings(timezone=zone, crimes={"columns": columns} | crimes)
    with read_crimes([Path(name)], city) as table:
        query = "SELECT *, strftime(time, '%Y-%m-%d %H:%M') AS wall FROM crimes ORDER BY file, row"
        return table.database.sql(query).df(), table.summary


def timed(cells, **crimes):
    """`cells` maps a role to its column."""
    pd.DataFrame(cells).assign(kind="theft", lat=41.88, lon=-87.63).to_csv("a.csv", index=False)
    roles = {role: role for role in cells if role.islower()}
    rows, summary = read("a.csv", roles | DEGREES | {"type": "kind"}, **crimes)
    return rows["wall"].tolist(), " ".join(summary.notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("202103041430", "2021-03-04 14:30"),
        ("2021030414", "2021-03-04 14:00"),
        ("20210304143059", "2021-03-04 14:30"),
        ("20210304T203000Z", "2021-03-04 14:30"),
        ("2021:03:04", "2021-03-04 00:00"),
        ("2021 March 4", "2021-03-04 00:00"),
        ("202103", "2021-03-01 00:00"),
        ("2021-03-04 1430", "2021-03-04 14:30"),
        ("2021-03-04 14h30", "2021-03-04 14:30"),
        ("2021-03-04 2:30 PM CST", "2021-03-04 14:30"),
        ("2021-03-04 25:70", "2021-03-04 00:00"),
        ("2021-03-04 unknown", "2021-03-04 00:00"),
        ("04MAR2021:14:30:00", "2021-03-04 14:30"),
        ("15-ene-2021", "2021-01-15 00:00"),
        ("15 de agosto de 2021", "2021-08-15 00:00"),
        ("1er févr. 2021 14:30", "2021-02-01 14:30"),
        ("3. März 2021", "2021-03-03 00:00"),
        ("15/out/21", "2021-10-15 00:00"),
        ("Sept 3, 2021", "2021-09-03 00:00"),
        ("2021-03-04T00:00:00Z", "2021-03-04 00:00"),
        ("1614816000000", "2021-03-04 00:00"),
    ],
)
def test_times_in_one_cell(text, expected):
    assert timed({"time": [text]})[0] == [expected]


def test_months_in_an_unknown_language_stop_the_run_and_do_not_vanish():
    with pytest.raises(InputError, match="'15-lut-2021' is in a language"):
        timed({"time": [f"15-{month}-2021" for month in ("sty", "lut", "mar", "maj", "mar")]})


@pytest.mark.parametrize(
    ("clocks", "expected"),
    [
        (["0", "5", "45", "130", "2359", "2400"], "00:00 00:05 00:45 01:30 23:59 23:59"),
        (["0", "9", "23", "99"], "00:00 09:00 23:00 00:00"),
        (["9.0", "14.0"], "09:00 14:00"),
        (["930.0", "1899-12-30 14:30:00", "0.604166667", "UNKNOWN"], "09:30 14:30 14:30 00:00"),
        (["93000", "143000", "500"], "09:30 14:30 00:05"),
        (["14.30", "9.05", "0.15"], "14:30 09:05 00:15"),
        (["14.75", "9.5"], "14:45 09:30"),
        (["12:05 AM", "2 pm", "14h", None], "00:05 14:00 14:00 00:00"),
    ],
)
@pytest.mark.parametrize("day", ["2021-03-04", "44259", "1614837600000", "2021/03/04 06:00:00+00"])
def test_a_column_of_clocks_never_costs_a_record_its_date(day, clocks, expected):
    times, notes = timed({"time": day, "time_of_day": clocks})
    assert times == [f"2021-03-04 {clock}" for clock in expected.split()]
    assert ("cannot be read" in notes) == bool({"99", "UNKNOWN"} & set(clocks))


@given(st.lists(st.integers(0, 1439), max_size=9))
def test_clocks_without_their_zeros_are_the_same_clocks(minutes):
    minutes = [*minutes, 870]
    bare = [str(100 * (each // 60) + each % 60) for each in minutes]
    assert parse_clocks(bare) == [60 * each for each in minutes]


def test_a_time_in_parts():
    parts = {"year": [2021, 2021.0], "month": ["1", "December"], "day": [9, 30]}
    clock = {"hour": [6, 23], "minute": [30, 5]}
    expected = ["2021-01-09 06:30", "2021-12-30 23:05"]
    assert timed(parts | clock)[0] == expected
    assert timed({"time": ["2021-01-09", "2021-12-30"]} | clock)[0] == expected


def test_a_bare_year_is_refused_beside_its_month_and_otherwise_remarked_on():
    with pytest.raises(InputError, match="year alone, though it has the column 'OCC_MONTH'"):
        timed({"time": [2021], "OCC_MONTH": [3]})
    with pytest.raises(InputError, match="month alone, though it has the column 'DAY'"):
        timed({"year": [2021], "month": [3], "DAY_OF_WEEK": ["Monday"], "DAY": [4]})
    times, notes = timed({"time": [2021]})
    assert times == ["2021-07-02 00:00"]
    assert "only the year" in notes


def test_local_times_that_are_marked_utc():
    cells = {"time": ["2021/03/01 02:15:00+00", "2021/07/04 23:10:00+00"]}
    as_written = ["2021-03-01 02:15", "2021-07-04 23:10"]
    assert timed(cells)[0] == ["2021-02-28 20:15", "2021-07-04 18:10"]
    assert timed(cells, clock="local") == (as_written, "")
    assert timed(cells | {"time_of_day": [215, 2310]})[0] == as_written
    assert timed(cells | {"time_of_day": [2015, 1810]})[0] == timed(cells)[0]


@pytest.mark.parametrize("truly_utc", [False, True])
def test_the_quiet_hours_show_whether_an_offset_is_true(truly_utc):
    rng, busy = np.random.default_rng(0), np.r_[3, 2, 2, 1, 1, 1, 2, [4] * 17]
    minutes = 60 * rng.choice(24, 3000, p=busy / busy.sum()) + rng.integers(0, 60, 3000)
    wall = pd.Timestamp("2021-01-01") + pd.to_timedelta(
        minutes + 1440 * (np.arange(3000) % 50), "m"
    )
    cells = {"time": (wall + pd.Timedelta(hours=6 * truly_utc)).strftime("%Y-%m-%dT%H:%M:00Z")}
    times, notes = timed(cells)
    assert times == wall.strftime("%Y-%m-%d %H:%M").tolist()
    assert ("crimes.clock" in notes) != truly_utc
    assert (timed(cells, clock="stated")[0] == times) == truly_utc


@pytest.mark.parametrize(
    "cell",
    [
        "POINT (-87.631 41.881)",
        "SRID=4326;POINT Z(-87.631 41.881 0)",
        "(41.881, -87.631)",
        "41.881,-87.631",
        "41.881 N, 87.631 W",
        "100.5 MAIN ST, 2.5\nChicago, IL 60601\n(41.881, -87.631)",
        '{"type": "Point", "coordinates": [-87.631, 41.881]}',
        "{'longitude': '-87.631', 'latitude': '41.881'}",
    ],
)
def test_a_position_in_one_column(cell):
    table = pd.DataFrame({"where": [cell, cell, "12 LONG ST\nChicago, IL"]})
    table.assign(date="2021-03-14").to_csv("a.csv")
    rows, summary = read("a.csv", {"time": "date", "position": "where"}, type="theft")
    assert (
        rows[["type", "latitude", "longitude"]].to_numpy().tolist()
        == [["theft", 41.881, -87.631]] * 2
    )
    assert summary.rejected == {"no position": 1}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": "a"}, r"crimes\.type"),
        ({"time": "a", "year": "b", "type": "c"}, "time or year"),
        ({"year": "a", "day": "b", "type": "c"}, "day needs month"),
    ],
)
def test_columns_that_do_not_fit_together(columns, cause):
    with pytest.raises(ValidationError, match=cause):
        CitySettings(timezone="UTC", crimes={"files": "a.csv", "columns": columns})


def placed(latitude, longitude, zone="America/Chicago"):
    pd.DataFrame({"date": "2021-03-14", "lat": latitude, "lon": longitude}).to_csv("a.csv")
    return read("a.csv", DEGREES | {"time": "date"}, zone, type="theft")[1]


def test_with_no_boundary_failed_geocodes_are_still_left_out():
    north = [41.88, 41.881, 41.882, 42.3, 0.00012, 0, 37.5]
    summary = placed(north, [-87.63, -87.631, -87.632, -88.2, -0.00013, -87.631, -120.5])
    assert (summary.kept, summary.rejected) == (4, {"no position": 1})
    assert summary.out_of_scope == {"outside the area": 2}
    assert "boundary" in summary.notes[0]


@pytest.mark.parametrize(
    ("zone", "position", "cause"),
    [
        ("America/Chicago", (41.9, 87.6), "longitudes seem to have the wrong sign"),
        ("US/Pacific", (37.8, 122.3), "longitudes seem to have the wrong sign"),
        ("America/Sao_Paulo", (23.5, -46.6), "latitudes seem to have the wrong sign"),
        ("Europe/London", (-1.1, 52.9), "swapped"),
        ("Australia/Sydney", (-1.3, 36.8), "not in the time zone Australia/Sydney"),
    ],
)
def test_positions_that_cannot_be_in_the_time_zone(zone, position, cause):
    with pytest.raises(InputError, match=cause):
        placed(*np.transpose([position]), zone)


@pytest.mark.parametrize(
    ("zone", "position"),
    [
        ("America/Chicago", (25.9, -97.5)),
        ("Asia/Shanghai", (39.5, 76.0)),
        ("America/Sao_Paulo", (-1.5, -48.5)),
        ("Europe/London", (51.48, 0.0)),
        ("Pacific/Fiji", (-16.8, -179.97)),
        ("UTC", (-33.9, 151.2)),
    ],
)
def test_the_far_ends_of_a_time_zone_are_in_it(zone, position):
    assert placed(*np.transpose([position]), zone).kept == 1


@pytest.mark.parametrize(
    ("x", "crs", "cause"),
    [
        ("north", 2263, "x and y look swapped"),
        ("east", 32118, "outside the area"),
        ("east", 3857, "zone"),
    ],
)
def test_a_wrong_coordinate_system_is_noticed(x, crs, cause):
    east, north = Transformer.from_crs(4326, 2263, always_xy=True).transform(-73.9, 40.7)
    Path("a.csv").write_text(f"date,east,north\n2021-03-14,{east},{north}")
    columns = {"time": "date", "x": x, "y": "north" if x == "east" else "east"}
    with pytest.raises(InputError, match=f"{cause}.*crimes.crs"):
        read("a.csv", columns, "America/New_York", type="theft", crs=crs)


COLUMNS = {"time": "date", "type": "kind"}


def points():
    Path("clean.csv").write_text(ROWS)
    table = pd.read_csv("clean.csv")
    return gpd.GeoDataFrame(
        table[["date", "kind"]], geometry=gpd.points_from_xy(table["lon"], table["lat"]), crs=4326
    )


def zipped(name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_every_layer_with_the_columns_is_read_and_the_others_are_named():
    points()[:1].to_file("a.gpkg", layer="y2020")
    points()[1:].to_file("a.gpkg", layer="y2021")
    points()[1:].to_file("a.gpkg", layer="arson only")
    points()[["geometry"]].to_file("a.gpkg", layer="stations")
    rows, summary = read("a.gpkg", COLUMNS)
    assert sorted(rows["type"]) == ["arson", "theft"]
    assert summary.out_of_scope == {"replaced by another file": 1}
    assert "not read: stations." in summary.notes[0]
    rows, summary = read("a.gpkg", COLUMNS, layer="Y*")
    assert (rows["file"].tolist(), summary.notes) == (["a.gpkg/y2020", "a.gpkg/y2021"], [])
    with pytest.raises(InputError, match=r"crimes\.layer matches none.*y2020, y2021"):
        read("a.gpkg", COLUMNS, layer="2022")


def test_a_zip_gives_what_its_files_would_and_writes_nowhere_else():
    header, *lines = ROWS.splitlines()
    members = {f"0{n}/0{n}-street.csv": f"{header}\n{line}" for n, line in enumerate(lines)}
    others = {"00/outcomes.csv": ROWS.replace("kind", "outcome"), "../../escaped.txt": "Notice"}
    zipped("a.zip", members | others | {"__MACOSX/._x.csv": "junk", "about.pdf": "%PDF"})
    rows, summary = read("a.zip", COLUMNS | DEGREES)
    assert rows["type"].tolist() == ["theft", "arson"]
    assert "00/outcomes.csv, escaped.txt" in summary.notes[0]
    assert read("a.zip", COLUMNS | DEGREES, layer="01-*")[1].by_type == {"arson": 1}
    assert not Path("../../escaped.txt").exists()


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.xls", "a.kml", "a.fgb"])
def test_other_formats(name):
    features, table = points(), pd.read_csv("clean.csv")
    if name == "a.xls":
        table.to_csv(name, sep="\t", encoding="utf-16", decimal=",")
    elif name == "a.json":
        Path(name).write_text(json.dumps(table.to_dict("records")), encoding="utf-8-sig")
    elif name == "a.jsonl":
        table.to_json(name, orient="records", lines=True)
    else:
        features.to_file(name, driver="LIBKML" if name == "a.kml" else None)
    rows, _ = read(name, COLUMNS | ({} if name in ("a.kml", "a.fgb") else DEGREES))
    assert sorted(zip(rows["wall"], rows["type"], rows["latitude"], strict=True)) == [
        ("2021-03-14 00:00", "theft", 41.881),
        ("2021-03-15 00:00", "arson", 41.882),
    ]


def test_a_shapefile_without_its_projection_takes_the_one_in_the_settings():
    points().to_crs(3435).to_file("a.shp")
    Path("a.prj").unlink()
    with pytest.raises(InputError, match=r"not in degrees.*crimes\.crs"):
        read("a.shp", COLUMNS)
    assert read("a.shp", COLUMNS, crs=3435)[0]["latitude"].round(6).tolist() == [41.881, 41.882]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "When,What\n2021-03-14,theft", "no column 'date'.*'kind'.*are: When, What"),
        ("a.xls", "<html><table><tr><td>date", "is a web page"),
    ],
)
def test_a_file_without_any_of_the_columns(name, content, cause):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(name, COLUMNS | DEGREES)


def test_any_cell_loses_the_spaces_around_it_and_blanks_become_null(tmp_path):
    blanks, spaces = ["", "NA", "#N/A", "null", "(null)", "nan", "None"], " \t\r\n\u00a0"
    words = [*blanks, "-73.9", "PETIT LARCENY", "NOISE", "n", "nuisance", "vol armé", "盗窃", "(a)"]
    cells = [a + word + b for word in words for a in ["", *spaces] for b in ["", *spaces]]
    pd.DataFrame({"id": range(len(cells)), "kind": cells}).to_parquet(path := tmp_path / "cells")
    with scratch_database("UTC") as database:
        load_table(database, Part(path, path, "parquet"), {"id": ["id"], "type": ["kind"]})
        read = [cell for (cell,) in database.sql("SELECT type FROM raw").fetchall()]
    assert read == [None if (bare := cell.strip(spaces)) in blanks else bare for cell in cells]
