"""Galleries, through the command line. Each block of this town has its own street front."""

import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import skimage.data
from blocks import SETTINGS, block_at, error_m, photo_of, town, write_photos
from PIL import ExifTags, Image
from support import Project, degrees

import streetnet_platform
from streetnet_platform.features.im2gps import filter_energy, geometric_layout
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.evaluation import answers_of, measures
from streetnet_platform.geolocation.locators.nearest import NearestNeighbour
from streetnet_platform.geolocation.locators.retrieval import Retrieval
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.catalogue import LOCATORS

pytestmark = pytest.mark.usefixtures("narrow_features")

PHOTO_LOCATORS = [name for name, entry in LOCATORS.items() if not (entry.multimodal or entry.names)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = town(tmp_path_factory.mktemp("gallery"))
    project.made = project.run()
    return project


def test_every_locator_is_scored_on_held_out_groups(project):
    rows = project("results", "--json").json
    assert [row["model"] for row in rows] == PHOTO_LOCATORS
    for row in rows:
        assert (row["task"], row["dataset"], row["n_test"]) == ("geolocation", "town", 82)
        assert (row["synthetic"], row["not_run"]) == (False, None)
        assert list(row["within_km"]) == ["0.025", "0.1", "1"]
        assert 0.3 < row["within_km"]["0.1"] <= row["within_km_high"]["0.1"]  # chance is 0.03
        assert row["within_km_apart"]["0.1"] == 0  # a block's photos are all within 15 m
        assert row["recall_at"]["1"] == row["within_km"]["0.1"] <= row["recall_at"]["10"]
    assert "town gallery" in project("results").out
    assert "Examples, drawn by lot" in (project.asset("report") / "report.html").read_text()
    assert project.run() == {}
    assert not [key for key, made in project.made.items() if "not_run" in made]  # no idle asset


def test_a_small_gallery_tests_every_photo_in_a_fold_that_never_met_its_group(project, tmp_path):
    shutil.copytree(project.folder / "photos", "photos")
    (own := Project(tmp_path)).config.write_text(SETTINGS + 'locators = "geoprior-paper"')
    own.edit("folds = 1\n", "")
    rows = own("run", "--json").json
    assert [(row["n_test"], row["n_folds"]) for row in rows] == [(300, 5)] * 2
    assert rows[1]["against_best"]["low"] is not None
    answers = pd.read_parquet(own.asset("galleries/town/locators/geoprior-paper/answers.parquet"))
    assert (answers["photo"] == np.arange(300)).all()
    assert (answers["fold"].to_numpy()[answers["match"]] != answers["fold"]).all()
    first = pd.read_parquet(project.asset("galleries/town/locators/geoprior-paper/answers.parquet"))
    assert answers.loc[answers["fold"] == 0, "match"].tolist() == first["match"].tolist()
    priors = [np.load(path)["centre_"] for path in own.asset("galleries/town/prior").glob("*.npz")]
    assert len(np.unique(priors, axis=0)) == 5


def test_locate_goes_by_pixels_and_not_by_the_gps_tag(project):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (41, 54, 0), 3: "W", 4: (87, 42, 0)}  # block 0
    photo_of(17, np.random.default_rng(9)).save("query.jpg", exif=exif)
    (answer,) = project("locate", "query.jpg", "--json").json
    assert error_m(answer, 17) < 10
    assert answer["confidence"] > 0.5
    assert answer["matches"][0]["file"] in {f"{number}.jpg" for number in range(170, 180)}
    assert streetnet_platform.locate("query.jpg", home=project.home) == [answer]
    assert "sure to be within 100 m" in project("locate", "query.jpg").out

    mlflow.set_tracking_uri(Home(project.home).tracker().uri)
    model = mlflow.pyfunc.load_model("models:/town.locator@champion")
    (served,) = model.predict(pd.DataFrame({"image": [Path("query.jpg").read_bytes()]})).to_dict(
        "records"
    )
    assert served == {key: answer[key] for key in ("latitude", "longitude", "confidence")}


@pytest.mark.parametrize("model", PHOTO_LOCATORS)
def test_a_photo_from_elsewhere_gets_a_low_confidence(project, model):
    Image.fromarray(skimage.data.chelsea()).save("cat.jpg")
    Image.new("RGB", (50, 50)).save("black.png")
    answers = project("locate", ".", "--model", model, "--json").json
    assert [answer["model"] for answer in answers] == [model] * 2
    assert all(0 <= answer["confidence"] < 0.1 for answer in answers)


def test_a_rough_position_keeps_the_search_to_its_cells(project):
    photo_of(0, np.random.default_rng(9)).save("query.jpg")
    far = [values[0] for values in degrees(block_at(29)).values()]
    (answer,) = project("locate", "query.jpg", "--near", *far, "--json").json
    assert error_m(answer, 0) > 300


def test_bad_requests(project):
    Path("bad.jpg").write_text("no")
    assert "bad.jpg: not an image" in project("locate", "bad.jpg").error
    assert "--gallery from: town" in project("locate", "bad.jpg", "--gallery", "x").error
    assert "geoprior-paper" in project("locate", "bad.jpg", "--model", "x").error
    assert "not a latitude" in project("locate", "bad.jpg", "--near", "95", "0").error
    assert "no champion" in project("rank", "bad.jpg").error


def test_a_query_folder_and_sift_words(project, tmp_path):
    shutil.copytree(project.folder / "photos", "photos")
    write_photos(Path("queries"), per_block=1, seed=1)
    (own := Project(tmp_path)).config.write_text(SETTINGS + 'locators = "retrieval"')
    own.edit('"im2gps"', '"sift"\nqueries = "queries"')
    assert own.run()["galleries/town/vectors"]["summary"] == "300 to learn from, 30 to test on"
    assert own("results", "--json").json[1]["within_km"]["0.1"] > 0.5
    assert len(own("locate", "queries", "--json").json) == 30


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(latitude=41.9, longitude=-87.7), "one spot"),
        (lambda t: t[:20], "form 10 groups"),
        (lambda t: t.assign(latitude=None), "no position"),
        (lambda t: t.assign(latitude=400), "impossible position"),
        (lambda t: t.drop(columns="walk"), "no column 'walk'"),
    ],
)
def test_bad_galleries(project, tmp_path, change, cause):
    shutil.copytree(project.folder / "photos", "photos")
    change(pd.read_csv("photos/photos.csv")).to_csv("photos/photos.csv", index=False)
    (own := Project(tmp_path)).config.write_text(SETTINGS)
    error = own("run").error
    assert cause in error
    assert "photos" in error


def test_retrieval_learns_to_ignore_what_varies_at_one_place_and_is_calibrated():
    rng = np.random.default_rng(0)
    place = rng.integers(0, 300, 3000)
    noise = rng.normal(size=(3000, 24)) * np.repeat([6, 0.8], [4, 20])  # as light and weather do
    photos = Entries.of_photos((rng.normal(size=(300, 24))[place] + noise).astype(np.float32))
    positions, groups = rng.uniform(0, 1, (300, 2))[place], np.arange(3000)
    train, test = np.arange(2400), np.arange(2400, 3000)
    shares = []
    for kind in (NearestNeighbour, Retrieval):
        locator = kind([0.1], 0.1, n_cells=8).fit(
            photos.take(train), positions[train], groups[train]
        )
        answers = answers_of(locator, photos.take(test), positions[test], 0)
        scores = measures(locator, "image", answers, positions[test], groups[test], 0)
        shares.append(scores.within_km["0.1"])
        assert scores.mean_confidence == pytest.approx(shares[-1], abs=0.08)
        assert scores.precision[0] > scores.precision[-1] == pytest.approx(shares[-1])
    assert shares[1] > 2 * shares[0]


def test_the_layout_stand_in_finds_sky_walls_and_ground():
    image = np.zeros((64, 64, 3), np.uint8)
    image[:20], image[20:44], image[44:] = (140, 180, 240), (150, 80, 60), (90, 90, 90)
    image[20:44, ::6] = 10
    layout = geometric_layout(image, filter_energy(image)[0]).argmax(axis=2)
    assert (layout[1] == 2).all()
    assert (layout[4] == 1).all()
    assert (layout[7] == 0).all()
