"""Nothing that was downloaded is fetched twice, or deleted unasked."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from fakes.city import crimes, live_city
from fakes.imagery import TOKEN

from streetnet_platform.common.files import file_digest
from streetnet_platform.imagery.shards import held_images


@pytest.fixture
def city(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with live_city(tmp_path, max_images=100) as city:
        city.project.run("--until", "images")
        yield city


def places(city):
    return set(pd.read_parquet(city.project.asset("dc/viewpoints") / "viewpoints.parquet")["place"])


def used(city):
    return set(pd.read_parquet(city.project.asset("dc/shards") / "index.parquet")["image_id"])


def held(city):
    return set(held_images(city.project.asset("dc/shards"))["image_id"])


def run_counting(city):
    """The paths that the imagery service was asked for."""
    city.mapillary.requests.clear()
    city.portal.requests.clear()
    city.project.run("--until", "images")
    return city.mapillary.paths()


def test_changes_fetch_only_what_is_new_and_going_back_costs_nothing(city):
    city.publish(crimes("2024-04", 900, 4))
    run_counting(city)
    first_places, first_used, text = places(city), used(city), city.project.config.read_text()
    assert len(first_places) == 60  # it has outgrown its cap
    for old, new, kept in [
        ("max_images = 100", "max_images = 140", 60),
        ("max_images = 100", "max_images = 40", 20),
        ("[forecast]", "viewpoints = { seed = 1, sigma_m = 20 }\n[forecast]", 60),
        ("[forecast]", 'viewpoints.headings = "compass"\n[forecast]', 25),
        ("[forecast]", 'viewpoints.placement = "even"\n[forecast]', 0),
        ("size_px = 32", 'provider = "synthetic"', 60),
    ]:
        before = held(city)
        city.project.edit(old, new)
        run_counting(city)
        stamp = json.loads((city.project.asset("dc/shards") / ".stamp.json").read_text())
        assert len(places(city) & first_places) == kept, new
        assert stamp["work"]["fetched"] == len(used(city) - before)
        assert held(city) >= before
        city.project.config.write_text(text)
        assert run_counting(city) == []
        assert (places(city), used(city)) == (first_places, first_used)

    with tarfile.open(max(city.project.asset("dc/shards").glob("*.tar"))) as shard:
        assert {name.removesuffix(".jpg") for name in shard.getnames()} <= first_used
    everything = held(city)
    city.project("clean")
    assert held(city) == everything > first_used
    city.project("clean", "--downloads")
    assert (held(city), run_counting(city)) == (first_used, [])


def test_other_roads_keep_the_places_on_those_that_stay_and_the_first_roads_are_kept_too(city):
    name, roads = city.portal.layers[163]
    redrawn = roads[1:].set_geometry(roads[1:].translate(yoff=2e-5))  # by two metres
    city.portal.layers[164], first_places = (name, redrawn), places(city)
    off_the_first = {p for p in first_places if float(p.split(",")[0]) > 38.9005}
    city.project.edit("/163", "/164")
    run_counting(city)
    assert places(city) & first_places == off_the_first != first_places
    city.project.edit("/164", "/163")
    assert run_counting(city) == []
    assert not any("/163" in path for path in city.portal.paths())
    assert places(city) == first_places


def test_months_outside_a_narrower_range_are_not_pulled_again(city):
    city.project.edit("since = 2024-01-01", "since = 2024-03-01")
    assert city.project.run("--until", "crimes")["dc/crimes"]["kept"] == 900
    city.project.edit("since = 2024-03-01", "since = 2024-01-01")
    made = city.project.run("--until", "crimes")
    assert (made["dc/downloads/records"]["months_pulled"], made["dc/crimes"]["kept"]) == (0, 2700)


def test_a_dry_run_changes_no_asset(city):
    def contents():
        files = (path for path in city.project.home.rglob("*") if path.is_file())
        return {
            path: file_digest(path) for path in files if not {"cache", ".locks"} & {*path.parts}
        }

    before = contents()
    city.publish(crimes("2024-04", 900, 4))
    city.project.edit("max_images = 100", "max_images = 200")
    (forecast,) = city.project("run", "--dry-run", "--json").json
    assert (forecast["viewpoints"], forecast["images_to_fetch"]) == (
        200,
        forecast["images"] - len(used(city)),
    )
    assert contents() == before


def test_a_lost_manifest_or_a_smaller_cap_fetches_and_describes_nothing_again(city):
    city.project.run("--until", "features")
    Path(city.project.asset("dc/shards") / "shard-000000.parquet").unlink()
    assert run_counting(city) == []
    city.project.edit("max_images = 100", "max_images = 90")
    assert city.project.run("--until", "features")["dc/features/hog-16"]["computed"] == 0
