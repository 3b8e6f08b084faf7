"""Records that would take over the labels: false dates, false positions, and too few days."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from support import DATA, degrees, needs_data, photo_city

STATION = {name: round(float(value[0]), 5) for name, value in degrees([400, 400]).items()}
SPOT = f"[[{STATION['latitude']}, {STATION['longitude']}]]"


@pytest.fixture
def city(tmp_path):
    return photo_city(tmp_path)


def add(count, **columns):
    rows = pd.read_csv("crimes.csv").head(count).assign(id=np.arange(count) + 10**6, **columns)
    rows.to_csv("crimes-2.csv", index=False)


def summary(city):
    return city("crimes", *sorted(city.folder.glob("crimes*.csv")), "--city", "town", "--json").json


def labels(city):
    said = city("run", "--until", "labels")
    assert said.code == 0, said.err
    return pd.read_parquet(city.asset("town-300/labels") / "labels.parquet"), said.err


@pytest.mark.parametrize(
    ("day", "reason"),
    [
        ("2099-12-31", "date in the future"),
        (str(date.today()), "placeholder date"),
        ("1900-01-01", "placeholder date"),
    ],
)
def test_placeholder_dates_are_set_aside(city, day, reason):
    city.edit("radii_ft", 'label_window = "latest"\nradii_ft')
    clean, _ = labels(city)
    add(180, time=day, kind="fraud")
    assert summary(city)["rejected"] == {reason: 180}
    found, said = labels(city)
    assert found.equals(clean)
    assert "Warning: town: 180 records are dated" in said


def test_a_lone_month_of_monthly_records_is_no_placeholder(city):
    records = pd.read_csv("crimes.csv")
    records.assign(time=records["time"].str[:7]).to_csv("crimes.csv", index=False)
    add(250, time="2018-03")
    assert summary(city)["rejected"] == {}


def test_a_police_station_stays_out_of_the_labels_unless_the_user_says_otherwise(city):
    clean, _ = labels(city)
    add(2000, **STATION)  # of every type, as the rest of the town
    found, said = labels(city)
    assert found.equals(clean)
    assert "2,000 records share one position" in said
    assert summary(city)["kept"] == 8000
    city.edit("radii_ft", f"crimes.real_places = {SPOT}\nradii_ft")
    assert labels(city)[0]["n_crimes"].max() > 500


def test_a_shopping_centre_stays_in_unless_the_user_says_otherwise(city):
    add(2000, kind=np.where(np.arange(2000) % 5, "theft", "robbery"), **STATION)
    found, said = labels(city)
    assert found["n_crimes"].max() > 500
    assert "as at a shopping centre" in said
    city.edit("radii_ft", f"crimes.false_places = {SPOT}\nradii_ft")
    assert labels(city)[0]["n_crimes"].max() < 100


@needs_data
def test_bostons_pile_ups_are_found_and_dcs_shops_are_not(city):
    columns = 'time = "OCCURRED_ON_DATE", type = "OFFENSE_DESCRIPTION"'
    columns += ', latitude = "Lat", longitude = "Long"'
    city.add(f'[cities.boston]\ntimezone = "America/New_York"\ncrimes.columns = {{ {columns} }}')
    boston = city("crimes", *DATA.glob("crime/boston/*.csv"), "--city", "boston", "--json").json
    assert [(p["records"], p["set_aside"]) for p in boston["pile_ups"][:2]] == [
        (252, True),
        (128, True),
    ]
    dc = city("crimes", DATA / "crime/dc/dc_2019_shapefile.zip", "--preset", "dc", "--json").json
    assert dc["pile_ups"] == []


def test_thin_cover_and_gaps_are_said_wherever_the_figures_are(tmp_path):
    city = photo_city(tmp_path, striped=True)
    records = pd.read_csv("crimes.csv")
    records[~records["time"].between("2020-04", "2020-09")].to_csv("crimes.csv", index=False)
    city.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    city.add('[galleries.town]\ncity = "town"\nfeatures = "im2gps"\n[geolocation]\nlocators = []')
    run, cover = city("run"), "The records cover 58% of the"
    gap = "Records are missing from 2020-04-01 to 2020-08-31."
    report = (city.asset("report") / "report.html").read_text()
    for page in (run.err, report, city("rank", "photos/0.jpg", "--locate").out):
        assert cover in page
        assert gap in page
    assert cover in run.out
    assert cover in city("rank", "photos/0.jpg").err
