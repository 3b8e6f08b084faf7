import csv
from pathlib import Path

import pytest
from support import DATA, needs_data, streetnet

from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import CRIME_TYPES

DC_HEADER = "CCN,REPORT_DAT,OFFENSE,LATITUDE,LONGITUDE\n"


def read(preset, query, **files):
    for name, text in files.items():
        Path(f"{name}.csv").write_text(text)
    with read_crimes([Path(f"{name}.csv") for name in files], CitySettings(preset=preset)) as table:
        return table.summary, table.database.sql(query).fetchall()


def test_every_row_is_accounted_for():
    rows = ["1,2020-01-01,ARSON,38.9,-77"] * 6 + [
        "2,2020-01-01,JAYWALKING,38.9,-77",
        "3,2020-01-01,ARSON,39.3,-76.6",
        "4,2020-01-01,ARSON,0,0",
        "5,soon,ARSON,38.9,-77",
        "6,2020-01-01,ARSON,38,9,-77",
    ]
    query = "SELECT status, reason, id FROM crimes_left_out ORDER BY id"
    summary, left_out = read("dc", query, a=DC_HEADER + "\n".join(rows))
    assert (summary.rows, summary.kept) == (11, 6)
    assert left_out == [
        ("out_of_scope", "another offence", "2"),
        ("out_of_scope", "outside the area", "3"),
        ("rejected", "no position", "4"),
        ("rejected", "unreadable time", "5"),
        ("rejected", "wrong number of cells", None),
    ]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_the_newest_rows_of_an_id_replace_its_older_ones(order):
    files = {
        "old": '"1,007",2020-01-01,ROBBERY,38.9,-77\n8,2020-01-01,ARSON,38.9,-77\n'
        "9,2020-01-01,ARSON,38.9,-77\n",
        "new": "01007,2020-01-01,HOMICIDE,38.9,-77\n01007,2020-01-01,HOMICIDE,38.9,-77\n"
        "8.0,2020-02-01,UNFOUNDED,38.9,-77\n",
    }
    query = "SELECT id, type FROM crimes ORDER BY id"
    summary, kept = read("dc", query, **{name: DC_HEADER + files[name] for name in order})
    assert kept == [("01007", "homicide"), ("01007", "homicide"), ("9", "arson")]
    assert summary.out_of_scope == {"replaced by another file": 2, "another offence": 1}


def test_without_ids_a_row_keeps_its_highest_count_in_any_file():
    arson, robbery = ",2020-01-01,ARSON,38.9,-77\n", ",2020-01-01,ROBBERY,38.9,-77\n"
    a, b = DC_HEADER + arson * 3 + robbery, DC_HEADER + arson * 2 + robbery * 2
    assert read("dc", "FROM crimes", a=a, b=b)[0].by_type == {"robbery": 2, "arson": 3}


def test_nyc_codes_and_precinct_positions():
    text = "CMPLNT_FR_DT,CMPLNT_FR_TM,KY_CD,PD_CD,Latitude,Longitude\n" + "".join(
        f"01/02/2020,9:30:00,{codes},40.7,-73.9\n"
        for codes in ("341,321.0", "109,407", "101,(null)", "104,157", "344,101")
    )
    query = "SELECT type, true_position, time::VARCHAR FROM crimes ORDER BY row"
    summary, kept = read("nyc", query, a=text)
    assert [row[:2] for row in kept] == [
        ("theft_from_auto", True),
        ("theft", True),
        ("homicide", True),
        ("sex_abuse", False),
    ]
    assert kept[0][2] == "2020-01-02 09:30:00-05"
    assert not summary.notes


def test_nyc_without_codes_says_what_is_lost():
    text = "cmplnt_fr_dt,ofns_desc,latitude,longitude\n2020-01-02,PETIT LARCENY,40.7,-73.9"
    summary, _ = read("nyc", "FROM crimes", a=text)
    assert summary.by_type == {"theft": 1}
    assert "theft from auto" in summary.notes[0]


@pytest.mark.parametrize(
    ("position", "cause"), [("40.7,-73.9", "another city"), ("-77,38.9", "swapped")]
)
def test_positions_that_cannot_be_the_citys(position, cause):
    Path("a.csv").write_text(f"{DC_HEADER}1,2020-01-01,ARSON,{position}")
    error = streetnet("crimes", "a.csv", "--preset", "dc").error
    assert "a.csv" in error
    assert cause in error


def test_the_command_writes_nothing():
    Path("a.csv").write_text(f"{DC_HEADER}1,2020-01-01,ARSON,38.9,-77")
    assert "1 kept" in streetnet("crimes", "a.csv", "--preset", "dc").out
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def expected_counts():
    path = DATA / "crime" / "expected_counts.tsv"
    rows = csv.DictReader(path.read_text().splitlines(), delimiter="\t") if path.exists() else []
    return [pytest.param(row, id=row["file"]) for row in rows]


@needs_data
@pytest.mark.parametrize("expected", expected_counts())
def test_real_files(expected):
    preset = expected["file"].split("/")[0]
    found = streetnet(
        "crimes", DATA / "crime" / expected["file"], "--preset", preset, "--json"
    ).json
    counts = {
        name: int(expected[name]) for name in CRIME_TYPES if expected[name] not in ("0", "NA")
    }
    assert found["by_type"] == counts
    left_out = sum(found["out_of_scope"].values()) + sum(found["rejected"].values())
    assert found["rows"] == found["kept"] + left_out == int(expected["rows"])


@needs_data
def test_boston_by_column_mapping():
    Path("streetnet.toml").write_text("""
        [cities.boston]
        timezone = "America/New_York"
        [cities.boston.crimes.columns]
        id = "INCIDENT_NUMBER"
        time = "OCCURRED_ON_DATE"
        type = "OFFENSE_DESCRIPTION"
        latitude = "Lat"
        longitude = "Long"
        [cities.boston.crimes.offences]
        "Larceny Shoplifting" = "theft"
        "AUTO THEFT" = "motor_vehicle_theft"
    """)
    path = DATA / "crime/boston/boston_2021_sample.csv"
    with path.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    offences = [row["OFFENSE_DESCRIPTION"] for row in rows if float(row["Lat"])]
    found = streetnet("crimes", path, "--city", "boston", "--json").json
    assert found["rows"] == len(rows)
    assert found["rejected"] == {"no position": 271}
    assert found["by_type"] == {
        "theft": offences.count("LARCENY SHOPLIFTING"),
        "motor_vehicle_theft": offences.count("AUTO THEFT"),
    }
