"""The `dc` preset from portals and Mapillary to a champion, against local fakes."""

import json

import pandas as pd
import pytest
from fakes.city import crimes, data_versions, live_city
from fakes.imagery import TOKEN
from fakes.server import FAULTS

TABLES = ("dc/downloads/records", "dc/crimes", "dc/roads", "dc/viewpoints", "dc/shards")


@pytest.fixture
def city(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with live_city(tmp_path) as city:
        yield city


def files_holding(project, text):
    files = [path for path in project.home.rglob("*") if path.is_file()]
    return [path for path in files if text.encode() in path.read_bytes()]


def test_without_a_token_the_run_goes_as_far_as_it_can_and_says_what_to_set(city, monkeypatch):
    monkeypatch.delenv("MAPILLARY_TOKEN")
    error = city.project("run").error
    assert "MAPILLARY_TOKEN" in error
    assert "mapillary.com/dashboard" in error
    assert len(pd.read_parquet(city.project.asset("dc/viewpoints") / "viewpoints.parquet")) == 160
    assert "FAIL dc mapillary imagery: Set the" in city.project("doctor").out

    monkeypatch.setenv("MAPILLARY_TOKEN", "MLY|wr0ng-t0ken")
    result = city.project("run")
    assert "MAPILLARY_TOKEN is not accepted" in result.error
    assert "wr0ng-t0ken" not in result.err
    assert files_holding(city.project, "wr0ng-t0ken") == []


def test_a_dry_run_forecasts_the_real_one_and_downloads_no_image(city):
    (forecast,) = city.project("run", "--dry-run", "--json").json
    assert set(city.mapillary.paths()) == {"/images"}
    assert forecast["viewpoints"] == 160
    assert forecast["share_with_imagery"] > 0.9
    assert forecast["capture_years"] == {"2020": forecast["images"]}
    assert (forecast["first_record"], forecast["images_with_records_of_their_time"]) == (
        "2024-01-01",
        0,
    )
    assert "viewpoints have imagery" in city.project("run", "--dry-run").out
    city.mapillary.requests.clear()
    city.project.run("--until", "images")
    assert len(city.mapillary.requests) == forecast["requests"]


@pytest.mark.parametrize("every", [5, 10**6])
def test_a_dry_run_offers_views_along_the_road_where_panoramas_are_scarce(city, every):
    for number, shot in enumerate(city.mapillary.listed, 1):
        shot.panorama, shot.compass_deg = number % every == 0, 90 + 180 * (number % 2)
    (forecast,) = city.project("run", "--dry-run", "--json").json
    yields = forecast["yield_by_headings"]
    assert yields["perpendicular"] < 0.45 < 0.6 < yields["along"]
    assert 'viewpoints.headings = "along"' in city.project("run", "--dry-run").out
    city.project.edit("label_window", 'viewpoints.headings = "along"\nlabel_window')
    made = city.project.run("--until", "images")
    assert made["dc/shards"]["dagster/row_count"] == pytest.approx(160 * yields["along"], abs=3)


def test_doctor_does_a_piece_of_each_job_and_fails_where_a_run_would(city):
    def failures():
        found = json.loads(city.project("doctor", "--json").out)
        return {each["source"]: each["detail"] for each in found if not each["ok"]}

    assert failures() == {}
    assert city.mapillary.paths("/thumb")
    assert any(request.query.get("resultOffset", "0") != "0" for request in city.portal.requests)
    assert not city.project.home.exists()
    for shot in city.mapillary.listed:
        shot.thumbnail_fault = 403, b"No"
    assert "HTTP 403" in failures()["mapillary imagery"]
    city.mapillary.failing_rows = 0
    assert "search fails" in failures()["mapillary imagery"].replace(
        "searches fail", "search fails"
    )
    city.portal.lose_a_row = True
    assert "but sent" in failures()["crime portal"]


def test_new_records_redo_only_what_they_affect(city):
    first = city.project.run()
    assert first["dc/crimes"]["kept"] == 2700
    assert set(city.project.run()) == {"dc/downloads/records"}
    shard = city.project.asset("dc/shards") / "shard-000000.tar"
    written, fetched = shard.stat().st_mtime_ns, set(city.mapillary.paths("/thumb"))

    city.publish(crimes("2024-04", 900, 4))
    city.mapillary.requests.clear()
    made = city.project.run()
    assert "dc/roads" not in made
    assert made["dc/viewpoints"]["dagster/row_count"] == 180
    assert 0 < made["dc/shards"]["fetched"] == made["dc/features/hog-16"]["computed"] <= 20
    assert not fetched & set(city.mapillary.paths("/thumb"))
    assert shard.stat().st_mtime_ns == written
    assert made["dc-250/champion"]["version"] == "2"
    assert list(made["dc-250/champion"]["earlier_skills"]) == ["1"]
    assert files_holding(city.project, TOKEN) == []


def test_a_failed_pull_keeps_the_records(city):
    city.project.run("--until", "crimes")
    before = data_versions(city.project, *TABLES[:2])
    city.publish(crimes("2024-04", 9, 4))
    city.portal.lose_a_row = True
    assert "but sent 8" in city.project("run").error
    assert data_versions(city.project, *TABLES[:2]) == before


def test_with_a_fifth_of_requests_failing_the_bytes_are_those_of_a_clean_run(city, tmp_path):
    city.project.run("--until", "labels")
    with live_city(tmp_path / "troubled") as troubled:
        troubled.portal.failure_rate = troubled.mapillary.failure_rate = 0.2
        troubled.project.edit("timeout_s = 60", "timeout_s = 0.8")
        troubled.project.edit("attempts = 12", "attempts = 20")
        troubled.project.run("--until", "labels")
    assert set(troubled.mapillary.faults) == set(FAULTS)
    assert troubled.portal.faults
    keys = (*TABLES, "dc-250/labels")
    assert data_versions(troubled.project, *keys) == data_versions(city.project, *keys)
