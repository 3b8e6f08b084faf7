"""Changes to the user's files that must be noticed, and what the schedule and the sensor do."""

import os
import time
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
from streetnet_platform.assets.definitions import build_definitions
from support import photo_city

from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import load_settings


@pytest.fixture
def city(tmp_path):
    return photo_city(tmp_path)


def n_photos(city):
    city.run("--until", "images")
    return len(pd.read_parquet(city.asset("town/shards") / "index.parquet"))


def move_photos(count, to, listed_under):
    listing = pd.read_csv("photos/photos.csv")
    Path(to).mkdir()
    for name in listing["file"][:count]:
        Path("photos", name).rename(Path(to, name))
    listing.loc[: count - 1, "file"] = f"{listed_under}/" + listing["file"]
    listing.to_csv("photos/photos.csv", index=False)


def test_a_renamed_subfolder_is_noticed(city):
    move_photos(30, to="photos/z 2", listed_under="z2")
    assert n_photos(city) == 70
    Path("photos/z 2").rename("photos/z2")
    assert n_photos(city) == 100


def test_a_linked_subfolder_is_read_once_and_missed_when_it_is_gone(city):
    move_photos(30, to="drive", listed_under="2024")
    Path("photos/2024").symlink_to("../drive")
    Path("drive/loop").symlink_to(".")
    Path("drive/back").symlink_to("../photos")
    assert n_photos(city) == 100
    Path("drive").rename("unplugged")
    assert "2024: this link leads nowhere" in city("run").error


def test_new_content_of_the_same_size_and_date_is_read(city):
    city.run("--until", "crimes")
    path = Path("crimes.csv")
    before = path.stat()
    path.write_text(path.read_text().replace("robbery", "assault"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "assault" in city.run("--until", "crimes")["town/crimes"]["by_type"]


def definitions(city):
    return build_definitions(load_settings(city.config), Home.at(city.home))


def test_retraining_leaves_the_studies_be_and_the_report_says_so(city):
    city.edit("radii_ft", "crimes.quiet_days = 9999\nradii_ft")
    city.add("[studies]\nradius_sweep.radii_ft = [300]")
    study, report = city.asset("town/studies/radius-sweep"), city.asset("report") / "report.html"

    def nightly():
        job = definitions(city).resolve_schedule_def("pull_new_records").job_name
        assert definitions(city).resolve_job_def(job).execute_in_process().success

    nightly()
    assert (study.exists(), report.exists()) == (False, True)
    city.run()
    assert "out of date" not in report.read_text()
    stamp = (study / ".stamp.json").read_text()
    pd.read_csv("crimes.csv")[:-50].to_csv("crimes.csv", index=False)
    nightly()
    assert (study / ".stamp.json").read_text() == stamp
    assert "This study is out of date" in report.read_text()
    city.run()
    assert "out of date" not in report.read_text()


def test_the_sensor_tries_a_failed_run_again(city, monkeypatch):
    city.run()
    defs, now = definitions(city), time.time()
    sensor = defs.resolve_sensor_def("crime_files_changed")

    def tick(after_s):
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda: now + after_s)
            with dg.build_sensor_context(
                instance, sensor_name=sensor.name, definitions=defs, resources=defs.resources
            ) as context:
                return sensor.evaluate_tick(context).run_requests

    def launch(request):
        return defs.resolve_job_def(sensor.job_name).execute_in_process(
            instance=instance,
            asset_selection=request.asset_selection,
            tags=request.tags | {"dagster/sensor_name": sensor.name},
            raise_on_error=False,
        )

    with city.instance() as instance:
        assert not tick(100)
        pd.read_csv("crimes.csv")[:-50].to_csv("crimes.csv", index=False)
        (first,) = tick(100)
        with monkeypatch.context() as patched:  # after the files were read
            patched.setattr("streetnet_platform.labels.label_set.count_crimes", None)
            assert not launch(first).success
        assert not tick(59)
        (second,) = tick(200)
        assert second.run_key != first.run_key
        assert launch(second).success
        assert not tick(1000)
    assert city.run() == {}
