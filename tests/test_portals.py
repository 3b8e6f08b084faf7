import io
import zipfile
from datetime import date
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from fakes.city import crimes
from fakes.portals import ArcGisServer, FileServer, SocrataServer
from fakes.server import Scripted
from support import Project

from streetnet_platform.crimes.pull import pull_records
from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.portals.clients import open_portal
from streetnet_platform.sources.portals.shapes import tiger_file
from streetnet_platform.sources.web import ServiceError

QUICK = {"first_wait_s": 0.001, "requests_per_second": 5000, "attempts": 2}
TODAY = date(2024, 12, 20)


def dc(fake, **portal):
    portal = {"url": f"{fake.url}/MapServer", "since": date(2023, 12, 1)} | portal
    return CitySettings(preset="dc", crimes={"portal": portal}, network=QUICK)


def pull(city, out="first", earlier=None):
    Path(out).mkdir(exist_ok=True)
    return pull_records(
        city, earlier and (Path(earlier), TODAY), Path(out), TODAY, Path(f"{out}-months")
    )


def table(city, folder="first", query="SELECT id, time, type FROM crimes ORDER BY id"):
    with read_crimes(sorted(Path(folder).iterdir()), city) as found:
        return found.database.sql(query).df()


@pytest.fixture
def arcgis():
    layers = {
        41: (
            "Crime Incidents - 2024",
            pd.concat([crimes("2024-01", 25, 1), crimes("2024-11", 25, 2)]),
        ),
        8: ("Crime Incidents - Last 30 Days", crimes("2024-11", 9, 9)),
        7: (
            "Crime Incidents - 2023",
            pd.concat([crimes("2023-06", 5, 3), crimes("2023-12", 5, 4)]),
        ),
    }
    with ArcGisServer(layers) as fake:
        fake.max_rows = 10
        yield fake


def test_layers_are_found_by_name_and_short_pages_are_followed(arcgis):
    arcgis.short_pages = True
    assert pull(dc(arcgis))[0] == 55
    served = arcgis.layers[41][1].iloc[0]
    found = table(dc(arcgis)).set_index("id")
    assert found.loc[served["CCN"], "time"].timestamp() == pytest.approx(
        served["REPORT_DAT"] / 1000
    )


def test_a_republication_with_new_row_numbers_changes_no_byte(arcgis):
    pull(dc(arcgis))
    arcgis.first_object_id = 9000
    arcgis.layers[41] = arcgis.layers[41][0], arcgis.layers[41][1][::-1]
    assert pull(dc(arcgis), "second", earlier="first") == (55, 1)
    for path in Path("first").iterdir():
        assert path.read_bytes() == Path("second", path.name).read_bytes()


def test_late_corrected_and_withdrawn_records_are_picked_up(arcgis):
    pull(dc(arcgis))
    name, rows = arcgis.layers[41]
    rows = pd.concat([rows, crimes("2024-01", 1, 5)])
    rows.loc[rows["CCN"] == "2-3", "OFFENSE"] = "HOMICIDE"
    arcgis.layers[41] = name, rows
    arcgis.layers[7] = arcgis.layers[7][0], arcgis.layers[7][1][:-1]
    pull(dc(arcgis), "second", earlier="first")
    types = table(dc(arcgis), "second").set_index("id")["type"]
    assert types["2-3"] == "homicide"
    assert "5-0" in types
    assert "4-4" not in types


def test_rows_that_do_not_match_the_servers_count_stop_the_pull(arcgis):
    arcgis.lose_a_row = True
    with pytest.raises(ServiceError, match=r"counts \d+ rows in Crime Incidents .* but sent"):
        pull(dc(arcgis))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_the_range_starts_and_ends_at_local_midnight_however_the_server_reads_times(zone):
    times = ["2023-11-30 23:30", "2023-12-01 00:30", "2023-12-31 23:30", "2024-01-01 00:30"]
    times_ms = pd.to_datetime(times).tz_localize("America/New_York").as_unit("ms").astype("int64")
    rows = crimes("2023-12", 4, 1).assign(REPORT_DAT=times_ms)
    with ArcGisServer({7: ("Crime Incidents - 2023", rows)}) as fake:
        fake.zone = zone
        pull(city := dc(fake, until=date(2023, 12, 31)))
    assert table(city)["id"].tolist() == ["1-1", "1-2"]


def test_months_that_an_earlier_pull_cut_at_other_hours_are_sorted_out(arcgis):
    pull(dc(arcgis))
    path = Path("first/crime-incidents-2024.parquet")
    held = pd.read_parquet(path)
    held.assign(pulled_month=held["pulled_month"].to_numpy()[::-1]).to_parquet(path)
    assert pull(dc(arcgis), "second", earlier="first") == (55, 1)
    pd.testing.assert_frame_equal(pd.read_parquet("second" / Path(path.name)), held)


def test_an_error_with_status_200_is_not_an_empty_result():
    error = {"error": {"code": 400, "message": "Invalid URL"}}
    with Scripted(error) as fake, pytest.raises(ServiceError, match="error 400: Invalid URL"):
        pull(dc(fake))


def test_a_server_that_never_stops_paging_is_left():
    endless = {
        "count": 2,
        "features": [{"attributes": {"OBJECTID": 1}}],
        "exceededTransferLimit": 1,
    }
    with Scripted(endless) as fake, pytest.raises(ServiceError, match="counts 2 rows"):
        pull(dc(fake, layers=[], since=date(2024, 12, 1)))


def test_an_unknown_layer_lists_the_choices(arcgis):
    with pytest.raises(ServiceError, match=r"no layer 'Crimes'.*Last 30 Days"):
        pull(dc(arcgis, layers="Crimes"))


def complaints(day, ids, code=109):
    fields = "cmplnt_fr_dt cmplnt_fr_tm ofns_desc pd_cd x_coord_cd y_coord_cd"
    return pd.DataFrame({"cmplnt_num": ids}).assign(
        rpt_dt=f"{day}T00:00:00.000",
        ky_cd=code,
        latitude=40.7,
        longitude=-73.9,
        **dict.fromkeys(fields.split()),
    )


def test_nycs_two_sets_are_paged_in_order_and_joined(monkeypatch):
    monkeypatch.setenv("SOCRATA_APP_TOKEN", "app-token\n")
    sets = {
        "qgea-i56i": complaints("2023-12-31", list("12345")),
        "5uac-w243": complaints("2024-01-01", ["5", "6H"], code=101),
    }
    with SocrataServer(sets) as fake:
        fake.max_rows = 2
        portal = {"url": fake.url, "since": date(2023, 12, 1)}
        pull(city := CitySettings(preset="nyc", crimes={"portal": portal}, network=QUICK))
    assert {request.headers["X-App-Token"] for request in fake.requests} == {"app-token"}
    found = table(city)
    assert found["id"].tolist() == [*"12345", "6H"]
    assert found["type"].tolist() == ["theft"] * 4 + ["homicide"] * 2
    assert str(found["time"].iloc[-1]) == "2024-01-01 00:00:00-05:00"


def test_a_slow_query_does_not_lose_the_months_already_pulled():
    months = [complaints(f"2024-0{month}-09", [f"{month}a", f"{month}b"]) for month in (1, 2, 3)]
    with SocrataServer({"qgea-i56i": pd.concat(months)}) as fake:
        portal = {"url": fake.url, "layers": "qgea-i56i"}
        portal |= {"since": date(2024, 1, 1), "until": date(2024, 3, 31), "lookback_days": 999}
        network = QUICK | {"timeout_s": 1.5}
        city = CitySettings(preset="nyc", crimes={"portal": portal}, network=network)
        fake.slow_for, fake.stall_s = ">= '2024-03", 2
        with pytest.raises(ServiceError, match="Timeout"):
            pull(city)
        fake.slow_for = None
        assert pull(city) == (6, 1)
    assert len(table(city)) == 6


def test_socrata_is_given_minutes_unless_the_settings_say_otherwise():
    for network, expected_s in (({}, 600), ({"timeout_s": 60}, 60)):
        city = CitySettings(preset="nyc", network=network)
        assert open_portal(city.crimes.portal, city.network).web.settings.timeout_s == expected_s


def test_a_census_server_that_turns_programs_away_names_the_way_round():
    with Scripted((403, b"Forbidden")) as fake, pytest.raises(ServiceError, match=r"roads\.files"):
        tiger_file(CitySettings(timezone="UTC", roads={"tiger_url": fake.url}), "ROADS", "17031")


def zipped(features):
    features.to_file("part.shp")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in Path().glob("part.*"):
            archive.write(path)
    return buffer.getvalue()


def test_another_city_needs_only_settings(tmp_path):
    rows = pd.DataFrame(
        {"date": "2024-03-01T10:00:00.000", "primary_type": "ARSON"}, index=range(3)
    )
    rows = rows.assign(latitude=[41.9, 41.9, 42.5], longitude=-87.7)
    road = gpd.GeoDataFrame(
        geometry=[shapely.LineString([(-87.71, 41.9), (-87.69, 41.9)])], crs=4269
    )
    boxes = [shapely.box(-88, 41.6, -87.5, 42.1), shapely.box(-88, 42.1, -87.5, 42.6)]
    counties = gpd.GeoDataFrame({"COUNTYFP": ["031", "097"]}, geometry=boxes, crs=4269)
    files = {
        "/TIGER2024/ROADS/tl_2024_17031_roads.zip": zipped(road),
        "/TIGER2024/COUSUB/tl_2024_17_cousub.zip": zipped(counties),
    }
    project = Project(tmp_path)
    with SocrataServer({"ijzp-q8t2": rows}) as socrata, FileServer(files) as census:
        project.config.write_text(f"""
            [cities.chicago]
            timezone = "America/Chicago"
            network.requests_per_second = 5000
            roads = {{ counties = ["17031"], tiger_url = "{census.url}" }}
            [cities.chicago.crimes]
            quiet_days = 30
            columns = {{time="Date", type="Primary Type", y="Latitude", x="Longitude"}}
            crs = 4326
            portal = {{kind="socrata", url="{socrata.url}", layers="ijzp-q8t2", since=2024-01-01}}
        """)
        made = project.run()
        assert made["chicago/crimes"]["by_type"] == {"ARSON": 2}
        assert made["chicago/crimes"]["out_of_scope"] == {"outside the area": 1}
        assert made["chicago/viewpoints"]["dagster/row_count"] >= 2
        assert "Warning: chicago has gone quiet" in project("run").err
        assert len(census.requests) == 2
        assert [found["ok"] for found in project("doctor", "--json").json] == [True, True]
        project.edit("ijzp-q8t2", "zzzz-zzzz")
        doctor = project("doctor")
    assert doctor.code == 1
    assert "FAIL chicago crime portal" in doctor.out
    assert "404" in doctor.out
