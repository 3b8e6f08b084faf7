"""Places that the gallery lacks. The gazetteer is the real one, and CLIP is a tiny random one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from blocks import photo_of, write_photos
from support import Project
from towers import write_clip, write_dinov2

from streetnet_platform.common.geometry import distance_km
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.names.gazetteer import hashed
from streetnet_platform.geolocation.names.locator import PlaceNames

SETTINGS = """
[galleries.world]
folder = "photos"
group = "walk"
thresholds_km = [25, 200, 750]
keypoints = false
folds = 1

[geolocation]
locators = ["place-names", "multimodal", "multimodal-names"]
weights = "dinov2.safetensors"
clip_weights = "clip.safetensors"
topics = 8
"""
TOWNS = {
    "paris": (48.86, 2.35),
    "tokyo": (35.69, 139.69),
    "chicago": (41.85, -87.65),
    "lima": (-12.04, -77.03),
    "cairo": (30.06, 31.25),
}


def gallery(folder, spread):
    write_photos(folder / "photos", per_block=5, seed=0)
    write_dinov2(folder / "dinov2.safetensors")
    write_clip(folder / "clip.safetensors")
    rows = pd.read_csv(folder / "photos/photos.csv")
    if spread:
        towns = [list(TOWNS)[number // 5 % 5] for number in rows.index]
        rows[["latitude", "longitude"]] = [TOWNS[name] for name in towns]
        rows["tags"] = [f"{name} wedding" for name in towns]
    rows.to_csv(folder / "photos/photos.csv", index=False)
    (project := Project(folder)).config.write_text(SETTINGS)
    project.made = project.run()
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return gallery(tmp_path_factory.mktemp("world"), spread=True)


def error_km(answer, position):
    return distance_km(np.array([answer["latitude"], answer["longitude"]]), np.array(position))


@pytest.mark.parametrize(
    ("tags", "position"),
    [
        ("sydney", (-33.87, 151.21)),
        ("Buenos Aires, zzxq", (-34.61, -58.38)),
        ("München wedding", (48.14, 11.58)),
        ("iceland", (64.14, -21.9)),
        ("tokyo", TOWNS["tokyo"]),
    ],
)
def test_a_tag_names_a_place_that_no_photo_has(project, tags, position):
    (answer,) = project("locate", "--tags", tags, "--json").json
    assert answer["model"] == ("multimodal" if tags == "tokyo" else "multimodal-names")
    assert error_km(answer, position) < 25
    assert answer["unknown_tags"] == ["zzxq"] * ("zzxq" in tags)


def test_a_rough_position_and_a_vague_tag(project):
    (near,) = project("locate", "--tags", "sydney", "--near", *TOWNS["paris"], "--json").json
    assert error_km(near, (-33.87, 151.21)) > 1000
    asking = ("locate", "--model", "multimodal-names", "--json", "--tags")
    vague, sharp = (project(*asking, tag).json[0] for tag in ("wedding", "lima"))
    assert vague["confidence"] < 0.5 < sharp["confidence"]
    assert "has any of: zzxq" in project("locate", "--tags", "zzxq").error


def test_a_photo_is_answered_and_the_gazetteer_is_credited(project):
    photo_of(1, np.random.default_rng(9)).save("query.jpg")
    assert "GeoNames" in project("locate", "query.jpg").out
    assert "GeoNames" in (project.asset("report") / "report.html").read_text()
    assert project.run() == {}


def test_a_gallery_within_one_town_needs_no_clip():
    project = gallery(Path.cwd(), spread=False)
    assert "one region" in project.made["galleries/world/locators/place-names"]["not_run"]
    (clip,) = project.asset("galleries/world/features").glob("*clip*")
    assert not list(clip.glob("*.npy"))
    assert project("locate", "photos/0.jpg", "--json").json[0]["model"] == "nearest-neighbour"


def test_photos_are_placed_in_towns_that_the_gallery_lacks_with_a_fitting_confidence():
    rng, count = np.random.default_rng(0), 400
    places, looks = rng.uniform((-50, -170), (60, 170), (count, 2)), rng.normal(size=(count, 48))
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    town = np.concatenate([rng.integers(0, 300, 500), rng.integers(300, count, 200)])
    vectors = looks[town] + rng.choice([0.1, 0.5], (700, 1)) * rng.normal(size=(700, 48))
    photos, locator = Entries.of_photos(vectors.astype(np.float32)), PlaceNames([25, 750], 25)
    nowhere = {"positions": np.zeros((1, 2)), "region": np.array([-1]), "trust": np.ones(1)}
    locator.gazetteer_ = {
        "names": {"key": hashed(["nowhere"]), **nowhere},
        "places": {
            "positions": places,
            "region": np.arange(count),
            "people": np.full(count, 400_000),
            "town_vectors": looks / 5,
            "region_vectors": np.zeros((1, 48)),
            "region_vector": np.zeros(count, int),
            "projection": np.eye(48),
        },
    }
    locator.fit(photos.take(slice(500)), places[town[:500]], np.arange(500))
    found = locator.search(photos.take(slice(500, None)))
    right = distance_km(found.positions, places[town[500:]]) < 25
    confidence = locator.confidence(found)
    assert right.mean() > 0.3
    assert confidence[right].mean() > 2 * confidence[~right].mean()
