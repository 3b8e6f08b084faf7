import base64
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fakes.imagery import (
    GREY_CARD,
    TOKEN,
    CyclomediaServer,
    GoogleServer,
    MapillaryServer,
    PanoramaxServer,
    Shot,
    direction_at,
)
from pydantic import ValidationError
from support import degrees, jpeg

from streetnet_platform.errors import InputError
from streetnet_platform.imagery.provider import IMAGE_SCHEMA, create_provider
from streetnet_platform.imagery.providers.captures import angle_between_deg
from streetnet_platform.imagery.shards import pack, read_jpegs
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.web import ServiceError

SERVERS = {
    "mapillary": MapillaryServer,
    "panoramax": PanoramaxServer,
    "cyclomedia": CyclomediaServer,
    "google": GoogleServer,
}
VARIABLES = {
    "mapillary": "MAPILLARY_TOKEN",
    "cyclomedia": "CYCLOMEDIA_API_KEY",
    "google": "GOOGLE_MAPS_API_KEY",
}
SHARDS = Path("shards")


@pytest.fixture(autouse=True)
def _credentials(monkeypatch):
    monkeypatch.setenv("CYCLOMEDIA_USERNAME", "ada")
    for variable in (*VARIABLES.values(), "CYCLOMEDIA_PASSWORD"):
        monkeypatch.setenv(variable, f"{TOKEN}\n")


def shot(name, x=0, y=0, **details):
    return Shot(name, *(values[0] for values in degrees([(x, y)]).values()), **details)


def views(*xs, headings=(0.0,), road_deg=90.0):
    rows = [(x, heading) for x in xs for heading in headings]
    table = pd.DataFrame({"place": [str(x) for x, _ in rows], **degrees([(x, 0) for x, _ in rows])})
    return table.assign(heading_deg=[heading for _, heading in rows], road_deg=road_deg)


@contextmanager
def service(name, shots, network=(), **imagery):
    with SERVERS[name](shots) as fake:
        imagery |= {"provider": name, "url": fake.url, "size_px": 64, "google_permission": True}
        network = {"first_wait_s": 0.001, "requests_per_second": 5000} | dict(network)
        city = CitySettings(timezone="UTC", imagery=imagery, network=network)
        yield fake, lambda: create_provider("x", city, Home.at())


def packed(provider, viewpoints):
    return pack(provider().find(viewpoints, None).images, provider(), SHARDS)


@pytest.mark.parametrize("name", SERVERS)
def test_views_face_the_wanted_heading_and_keep_their_real_position(name):
    real = shot("a", 4, 3, compass_deg=137)
    headings = [0.0, 77.5, 180.0, 317.0]  # the last looks across the panorama's seam
    with service(name, [shot("farther", 9, 9), real]) as (_, provider):
        index = packed(provider, views(0, 500, headings=headings)).index
    assert index["heading_deg"].tolist() == headings
    painted = [direction_at(picture)[0] for picture in read_jpegs(SHARDS, index)]
    assert angle_between_deg(np.array(painted), np.array(headings)).max() < 1.5
    image = index.iloc[0]
    assert (image["latitude"], image["longitude"]) == pytest.approx(
        (real.latitude, real.longitude), abs=1e-9
    )
    assert (str(image["captured"].date()), image["source"], image["place"]) == (
        "2020-06-15",
        name,
        "a",
    )
    assert "ada" in image["credit"] or "CycloMedia" in image["credit"]


@pytest.mark.parametrize("roll_deg", [None, 25])
def test_the_cut_is_a_level_true_perspective(roll_deg):
    with service("mapillary", [shot("a", compass_deg=200, roll_deg=roll_deg)]) as (_, provider):
        (picture,) = read_jpegs(SHARDS, packed(provider, views(0, headings=[100.0])).index)
    # Halfway to the edge of a 90° view lies at atan(0.5), not at 22.5°.
    assert direction_at(picture, 0.75, 0.5) == pytest.approx((126.6, 0), abs=1.5)
    assert direction_at(picture, 0.5, 0.25) == pytest.approx((100, 26.6), abs=1.5)
    assert direction_at(picture, 0.25, 0.75) == pytest.approx((73.4, -24.1), abs=1.5)


@pytest.mark.parametrize("name", ["mapillary", "panoramax"])
def test_the_nearest_suitable_capture_wins(name):
    shots = [
        shot("looks away", 1, panorama=False, compass_deg=90),
        shot("too old", 2, day="2014-01-01"),
        shot("too new", 2, day="2024-01-01"),
        shot("no heading", 2, changes={"compass_angle": None, "view:azimuth": None}),
        shot("right", 5, panorama=False, compass_deg=350),
        shot("farther", 9),
        shot("out of reach", 520),
        shot("of 1970", 1, day="1970-01-02"),
        shot("of no year", 1, changes={"captured_at": 10**18, "datetime": "soon"}),
    ]
    with service(name, shots, since=date(2018, 1, 1), until=date(2022, 1, 1)) as (_, provider):
        found = provider().find(views(0, 500, road_deg=180.0), None)
    assert found.images[["place", "heading_deg"]].to_numpy().tolist() == [["right", 350]]
    assert found.skipped == {"no suitable capture": 1}


def test_cyclomedia_drops_a_recording_that_turns_out_to_be_too_far():
    with service("cyclomedia", [shot("a"), shot("b", 100), shot("c", 240)]) as (_, provider):
        assert packed(provider, views(0, 100, 200)).skipped == {"too far from its viewpoint": 1}


@pytest.mark.parametrize("name", SERVERS)
def test_an_area_with_no_images_gives_an_empty_table(name):
    with service(name, []) as (_, provider):
        images = provider().find(views(0), None).images
    assert images.empty
    assert images.dtypes.astype(str).to_dict() == IMAGE_SCHEMA


@pytest.mark.parametrize("name", ["mapillary", "panoramax"])
def test_a_full_reply_is_split_until_nothing_is_cut_off(name):
    # The nearest is the one that the first reply leaves out.
    crowd = np.random.default_rng(0).uniform(2, 10, (2000, 2))
    shots = [shot("nearest"), *(shot(str(n), x, y) for n, (x, y) in enumerate(crowd))]
    with service(name, shots) as (_, provider):
        assert provider().find(views(0), None).images["place"].tolist() == ["nearest"]
        with (searcher := provider()).session():
            assert len(searcher.search(views(0)).captures) == 2001


@pytest.mark.parametrize("cut_rows", [1935, 700])
def test_a_reply_that_is_cut_below_the_limit_loses_no_place(cut_rows):
    crowd = np.random.default_rng(0).uniform((-10, 4), (10, 12), (2500, 2))
    shots = [shot("a"), shot("b", 60), *(shot(str(n), x, y) for n, (x, y) in enumerate(crowd))]
    with service("mapillary", shots) as (fake, provider):
        fake.cut_rows = cut_rows
        assert provider().find(views(0, 60), None).images["place"].tolist() == ["a", "b"]


BOX_FAULTS = [(500, b"Oops"), (504, b"<html>"), MapillaryServer.box_fault, "time-out"]


@pytest.mark.parametrize("fault", BOX_FAULTS, ids=["500", "504", "too much", "time-out"])
def test_a_box_that_keeps_failing_is_split_or_skipped_and_tried_again_next_time(fault):
    crowd = np.random.default_rng(0).uniform((80, -20), (120, 20), (60, 2))
    shots = [shot("a"), shot("b", 100), shot("c", 200, 2)]
    shots += [shot(str(n), x, y) for n, (x, y) in enumerate(crowd)]
    with service("mapillary", shots, {"timeout_s": 0.7, "attempts": 2}) as (fake, provider):
        fake.box_fault, fake.failing_rows = fault, 40
        fake.failing_spots = [(shots[2].latitude, shots[2].longitude)]
        found = provider().find(views(0, 100, 200), None)
        assert found.images["place"].tolist() == ["a", "b"]
        assert (found.skipped, found.provisional) == ({"the search failed": 1}, True)
        fake.failing_spots = []
        assert provider().find(views(0, 100, 200), None).images["place"].tolist() == list("abc")


@pytest.mark.parametrize("answer", [(503, b"Down"), (403, {"error": {"code": 4}})])
def test_an_outage_stops_the_run_and_is_not_taken_for_many_bad_boxes(answer):
    with service("mapillary", [], {"attempts": 4, "connections": 2}) as (fake, provider):
        fake.answer = lambda _: answer
        with pytest.raises(ServiceError, match="still fails"):
            provider().find(views(*range(0, 9000, 30)), None)
        assert len(fake.requests) < 50


BAD_PICTURES = {
    "400": {"thumbnail_fault": (400, b"Bad")},
    "500": {"thumbnail_fault": (500, b"Oops")},
    "bare 404": {"lookup_fault": (404, b"Not found")},
    "404 with no subcode": {"lookup_fault": (404, {"error": {"code": 100}})},
    "500 on lookup": {"lookup_fault": (500, {"error": {"code": 2}})},
    "placeholder": {"jpeg": jpeg(GREY_CARD, (256, 128))},
}


@pytest.mark.parametrize("fault", BAD_PICTURES)
def test_a_bad_picture_is_counted_and_the_next_capture_taken_once(fault):
    shots = [shot(str(n), 100 * n) for n in range(2, 10)]
    shots += [shot(name, x, **BAD_PICTURES[fault]) for name, x in (("a", 0), ("b", 3), ("c", 100))]
    viewpoints = views(*range(0, 1000, 100), headings=(0.0, 180.0))
    with service("mapillary", [*shots, shot("next", 6)], {"attempts": 2}) as (fake, provider):
        images = provider().find(viewpoints, None).images
        result = pack(images, provider(), SHARDS)
        assert result.index["place"].unique().tolist() == ["next", *map(str, range(2, 10))]
        assert (sum(result.replaced.values()), sum(result.skipped.values())) == (2, 2)
        assert result.provisional == fault.startswith("500")
        provider().forget_fetched(result.index["image_id"])
        fake.requests.clear()
        for listed in (images, provider().find(viewpoints, None).images):
            again = pack(listed, provider(), SHARDS)
            pd.testing.assert_frame_equal(again.index, result.index)
        assert not fake.paths("/thumb/next")


def test_a_flat_photo_serves_only_a_view_along_the_road():
    crossing = shot("crossing street", 1, panorama=False, compass_deg=0)
    shots = [crossing, shot("flat", 2, panorama=False, compass_deg=95), shot("panorama", 12)]
    with service("mapillary", shots) as (_, provider):
        for heading, expected in ((0.0, "panorama"), (90.0, "flat")):
            found = provider().find(views(0, headings=[heading]), None)
            assert found.images["place"].tolist() == [expected]


def test_a_negative_computed_heading_is_west_of_north():
    turned = shot(
        "a", compass_deg=330, changes={"computed_compass_angle": -30, "compass_angle": -1}
    )
    with service("mapillary", [turned]) as (_, provider):
        (picture,) = read_jpegs(SHARDS, packed(provider, views(0)).index)
    assert angle_between_deg(direction_at(picture)[0], 0) < 1.5


def test_placeholders_duplicates_and_missing_pictures_are_counted():
    shots = [shot(str(n), 100 * n) for n in range(12)]
    shots[0].jpeg = jpeg(GREY_CARD, (256, 128))
    shots[1].jpeg = shots[2].picture()
    shots[3].changes = {"thumb_1024_url": None, "creator": None}
    shots[4].jpeg = shots[5].picture()[:900]
    with service("mapillary", shots) as (fake, provider):
        found = provider().find(views(*range(0, 1200, 100), 1105), None)
        del fake.shots["6"]
        result = pack(found.images, provider(), SHARDS)
        assert found.skipped == {"duplicate": 1}
        assert result.skipped == {
            "placeholder": 1,
            "duplicate": 1,
            "no picture offered": 1,
            "damaged image": 1,
            "deleted, or hidden from this token": 1,
        }
        provider().forget_fetched(result.index["image_id"])
        fake.requests.clear()
        assert pack(found.images, provider(), SHARDS).skipped == result.skipped
    assert set(fake.paths()) == {"/3", "/4", "/thumb/4", "/6"}


def test_an_expired_link_is_asked_for_again():
    with service("mapillary", [shot("a")]) as (fake, provider):
        fake.expire_first_links = True
        assert len(packed(provider, views(0)).index) == 1


@pytest.mark.parametrize("name", VARIABLES)
def test_a_bad_token_stops_at_once_and_marks_nothing_as_missing(name, monkeypatch):
    shots, viewpoints = [shot(str(n), 30 * n) for n in range(60)], views(*range(0, 1800, 30))
    with service(name, shots) as (fake, provider):
        images = provider().find(viewpoints, None).images
        monkeypatch.setenv(VARIABLES[name], "wrong|t0ken")
        fake.requests.clear()
        for attempt in (lambda: pack(images, provider(), SHARDS), lambda: provider().probe(1, 1)):
            with pytest.raises(ServiceError, match="refused") as raised:
                attempt()
            assert "t0ken" not in str(raised.value)
        assert len(fake.requests) <= 24 + 1
        monkeypatch.setenv(VARIABLES[name], TOKEN)
        assert len(pack(images, provider(), SHARDS).index) == 60


def test_a_token_that_sees_no_image_stops_the_run():
    with service("mapillary", [shot("a")]) as (fake, provider):
        images = provider().find(views(0), None).images
        fake.shots.clear()
        with pytest.raises(InputError, match=r"1 of 1 .*hidden from this token"):
            pack(images, provider(), SHARDS)


def test_an_interrupted_download_resumes_without_repeating_a_request():
    shots, viewpoints = [shot(str(n), 30 * n, 5) for n in range(40)], views(*range(0, 1200, 30))
    with service("mapillary", shots) as (fake, provider):
        images = provider().find(viewpoints, None).images
        fetching = provider().fetch(images)
        next(fetching)
        fetching.close()
        searches = len(fake.paths("/images"))
        assert len(packed(provider, viewpoints).index) == 40
        assert sorted(fake.paths("/thumb")) == sorted(f"/thumb/{n}" for n in range(40))
        assert len(fake.paths("/images")) == searches


def test_google_needs_stated_permission_and_signs_its_requests(monkeypatch):
    with pytest.raises(ValidationError, match="separate permission"):
        CitySettings(timezone="UTC", imagery={"provider": "google"})
    with service("google", [shot("a")]) as (fake, provider):
        fake.signing_key = b"\xfb\xff signing key"
        monkeypatch.setenv(
            "GOOGLE_MAPS_SIGNING_SECRET", base64.urlsafe_b64encode(fake.signing_key).decode()
        )
        assert len(packed(provider, views(0)).index) == 1
