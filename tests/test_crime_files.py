"""One file, however it was saved, gives the same records."""

import gzip
import zipfile
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
from pyproj import Transformer

from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import CitySettings

COLUMNS = {"id": "Case", "time": "When", "type": "Kind", "latitude": "Lat", "longitude": "Lon"}
CLEAN = """Case,When,Kind,Lat,Lon
1,2020-03-14 15:09:00,Vol à l'étalage,41.9,-87.7
2,2020-07-04 00:30:00,Arson,41.91,-87.71
3,2020-11-02 12:00:00,Arson,41.92,-87.72
"""
EXPECTED = [
    ("1", "2020-03-14 15:09:00-05", "Vol à l'étalage", 41.9, -87.7),
    ("2", "2020-07-04 00:30:00-05", "Arson", 41.91, -87.71),
    ("3", "2020-11-02 12:00:00-06", "Arson", 41.92, -87.72),
]
QUERY = """SELECT id, time::VARCHAR, type, round(latitude, 6), round(longitude, 6)
    FROM crimes ORDER BY file, row"""


def city(**crimes):
    return CitySettings(timezone="America/Chicago", crimes={"columns": COLUMNS} | crimes)


def records(content, name="crimes.csv", **crimes):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    with read_crimes([Path(name)], city(**crimes)) as table:
        return table.database.sql(QUERY).fetchall()


def clean_frame():
    Path("clean.csv").write_text(CLEAN)
    return pd.read_csv("clean.csv", parse_dates=["When"])


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "typographic minus": CLEAN.replace("-87", "−87"),
    "pipes": CLEAN.replace(",", "|"),
    "title rows": "Police export, 2020\n\n" + CLEAN,
    "title rows with CRLF": ("Police export,,,,\n\n" + CLEAN).replace("\n", "\r\n"),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n2", "\n\n,,,,\n2") + ",,,,\n\n",
    "header case and spaces": CLEAN.replace("Case,When,Kind", " CASE ,when, Kind"),
    "padded cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "type in another case": CLEAN.replace("0,Arson,41.92", "0,arson,41.92"),
    "line break in a header": CLEAN.replace("Case,", 'Case,"Two\nlines",').replace(
        ",2020", ",x,2020"
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_forms(form):
    assert records(SAVED[form]) == EXPECTED


def test_gzip_and_an_awkward_name():
    assert records(gzip.compress(CLEAN.encode("cp1252")), "é [2020] o'clock.csv.gz") == EXPECTED
    assert records(gzip.compress(CLEAN.encode()), "é [2021] o'clock.csv.gz") == EXPECTED


def test_parquet():
    clean_frame().to_parquet("crimes.parquet")
    assert records(None, "crimes.parquet") == EXPECTED


def test_workbook_with_a_cover_sheet_a_title_and_two_sheets_of_records():
    with pd.ExcelWriter("crimes.xlsx") as workbook:
        pd.DataFrame({"About": ["An export"]}).to_excel(workbook, sheet_name="cover")
        clean_frame()[:2].to_excel(workbook, sheet_name="early", startrow=2, index=False)
        clean_frame()[2:].to_excel(workbook, sheet_name="late", index=False)
    assert records(None, "crimes.xlsx") == EXPECTED


@pytest.mark.parametrize("name", ["crimes.geojson", "crimes.zip", "crimes.parquet"])
def test_position_from_geometry(name):
    frame = clean_frame().astype({"When": str})
    points = gpd.points_from_xy(frame.pop("Lon"), frame.pop("Lat"), crs=4326)
    features = gpd.GeoDataFrame(frame, geometry=points).to_crs(3435)
    if name.endswith("zip"):
        Path("export").mkdir()
        features.to_file("export/crimes.shp")
        with zipfile.ZipFile(name, "w") as archive:
            for part in Path("export").iterdir():
                archive.write(part)
    elif name.endswith("parquet"):
        features.to_parquet(name)
    else:
        features.to_file(name)
    assert records(None, name, columns={"id": "Case", "time": "When", "type": "Kind"}) == EXPECTED


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_projected_coordinates_with_grouped_thousands(marks):
    frame = clean_frame()
    x, y = Transformer.from_crs(4326, 3435, always_xy=True).transform(frame["Lon"], frame["Lat"])
    for name, values in (("Lon", x), ("Lat", y)):
        frame[name] = [f"{value:,.3f}".translate(str.maketrans(",.", marks)) for value in values]
    columns = {"id": "Case", "time": "When", "type": "Kind", "x": "Lon", "y": "Lat"}
    assert records(frame.to_csv(index=False), columns=columns, crs="EPSG:3435") == EXPECTED


def dated(*texts):
    return "Case;When;Kind;Lat;Lon\n" + "".join(f"1;{text};x;41.9;-87.7\n" for text in texts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2020-03-14T20:09:00.000Z", "2020-03-14 15:09:00"),
        ("2020/03/14 20:09:00+00", "2020-03-14 15:09:00"),
        ("2020-03-14T21:09:00+01:00", "2020-03-14 15:09:00"),
        ("2020-03-14 20:09:00 UTC", "2020-03-14 15:09:00"),
        ("3/14/2020 3:09:00 PM", "2020-03-14 15:09:00"),
        ("3/14/20 12:09 AM", "2020-03-14 00:09:00"),
        ("3/14/20 12:09 pm", "2020-03-14 12:09:00"),
        ("14/03/2020 15:09", "2020-03-14 15:09:00"),
        ("04.03.2020", "2020-03-04 00:00:00"),
        ("14-Mar-20", "2020-03-14 00:00:00"),
        ("Saturday, March 14th, 2020", "2020-03-14 00:00:00"),
        ("Mar 14, 2020 3:09 PM", "2020-03-14 15:09:00"),
        ("20200314", "2020-03-14 00:00:00"),
        ("2020-03", "2020-03-01 00:00:00"),
        ("Mar-20", "2020-03-01 00:00:00"),
        ("1584216540000", "2020-03-14 15:09:00"),
        ("43904.63125", "2020-03-14 15:09:00"),
        ("3/14/68", "1968-03-14 00:00:00"),
    ],
)
def test_date_spellings(text, expected):
    assert records(dated(text))[0][1].startswith(expected)


def test_another_row_or_the_setting_settles_day_and_month():
    assert records(dated("03/04/2020", "13/04/2020"))[0][1].startswith("2020-04-03")
    assert records(dated("03/04/2020", "04/13/2020"))[0][1].startswith("2020-03-04")
    assert records(dated("03/04/2020"), date_order="dmy")[0][1].startswith("2020-04-03")


@pytest.mark.parametrize("text", ["03/04/2020", "19-09-23"])
def test_an_ambiguous_date_is_not_guessed(text):
    with pytest.raises(InputError, match=f"crimes.csv: the date {text} .*crimes.date_order"):
        records(dated(text))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("Kind", "Sort"), "no column 'Kind'.*Case, When, Sort"),
        (CLEAN.replace("Lat,Lon", "Lon,Lat"), "swapped"),
        (CLEAN.replace("2020-", "year "), "3 of 3 rows.*unreadable time.*year 03-14"),
        (CLEAN.replace("41.9", "1900000.").replace("-87.7", "1150000."), "unreadable position"),
        (CLEAN.replace("Vol", '"Vol'), "line 2 opens a quotation mark"),
        (bytes(range(256)) * 4, "not text|no column|cannot be read"),
    ],
)
def test_bad_files_name_the_file_and_the_cause(content, cause):
    with pytest.raises(InputError, match=rf"crimes\.csv: .*({cause})"):
        records(content)


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "xlsx", "zip", "geojson"])
def test_a_damaged_file_of_any_format(suffix):
    with pytest.raises(InputError, match=f"crimes.{suffix}: cannot be read"):
        records("not what it claims", f"crimes.{suffix}")
