"""What is stored in the home: old formats, damage, and cleaning."""

import json
import tarfile
from pathlib import Path

import duckdb
import mlflow
import pandas as pd
import pytest
from support import Project, photo_city

from streetnet_platform.geolocation.saved import SavedLocator
from streetnet_platform.pipeline.home import FORMAT_VERSION, Home
from streetnet_platform.ranking.saved import SavedRanker
from streetnet_platform.settings.catalogue import LOCATORS

QUERY_FILES = {"image": "query.jpg", "video": "query.mp4"}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_home_of_each_format_opens_whole(version, tmp_path):
    """It holds a generated town, its home less the report, and that release's answers."""
    with tarfile.open(Path(__file__).with_name("homes") / f"format-{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    project, then = Project(tmp_path), json.loads(Path("answers.json").read_text())
    assert Home.at(project.home).format_version == version
    for row, stored in zip(project("results", "--json").json, then["results"], strict=True):
        stored.pop("against_best", None)  # it is worked out anew whenever scores are read
        assert row.items() >= stored.items()
        assert version > 1 or not row.get("photo_helps")  # its test did not allow for trends
    (ranked,), (located,) = (project(c, "photos/0.jpg", "--json").json for c in ("rank", "locate"))
    assert ranked["ranking"] == [pytest.approx(e, abs=1e-5) for e in then["rank"][0]["ranking"]]
    assert located["matches"][0]["score"] == pytest.approx(
        then["locate"][0]["matches"][0]["score"], abs=0.01
    )
    with duckdb.connect(project.home / "warehouse.duckdb", read_only=True) as database:
        assert database.sql("SELECT count(*) FROM town.crimes").fetchall() == [(6000,)]

    project.edit("image_px = 16", "image_px = 24")
    made = project.run()
    assert made.get("town/shards", {"fetched": 0})["fetched"] == 0
    assert made["town-300/champion"]["earlier_skills"].keys() == {"1"}
    tracker = Home(project.home).tracker()
    assert (
        SavedRanker.load(tracker.files(tracker.versions("town-300")["1"])).card.model == "rls-hog"
    )


def test_every_kind_of_locator_of_format_1_answers_as_it_did():
    with tarfile.open(Path(__file__).with_name("homes") / "locators-1.tar.xz") as archive:
        archive.extractall(filter="data")
    answers = json.loads(Path("answers.json").read_text())
    assert {then["model"] for then in answers} == {n for n in LOCATORS if not LOCATORS[n].names}
    for then in answers:
        saved, mix = SavedLocator.load(Path(then["model"])), then["modalities"]
        files = (Path(f) if m in mix else None for m, f in QUERY_FILES.items())
        (now,) = saved.locate([saved.query(*files, ["street7", "colour1"] * ("tags" in mix))])
        tolerance = 0.25 if "paper" in then["model"] else 0.02  # rounding can flip a class
        assert now["confidence"] == pytest.approx(then["confidence"], abs=tolerance)
        scores = ([match["score"] for match in each["matches"]] for each in (now, then))
        assert max(next(scores)) == pytest.approx(max(next(scores)), abs=tolerance)


@pytest.fixture
def project(tmp_path):
    project = photo_city(tmp_path)
    project.edit("models = []", 'models = ["rls-hog", "rsvm-hog"]\nrsvm-hog.image_px = 16')
    project.run()
    return project


def test_whatever_is_deleted_or_damaged_is_rebuilt_and_the_champion_stays(project):
    before = project("rank", "photos/0.jpg", "--json").json
    for key, pattern, content in [
        ("town/shards", "*.tar", None),
        ("town/shards", "*.tar", b"junk"),
        ("town/shards", "shard-*.parquet", b""),
        ("town/features/hog-64", "*.npy", b"junk"),
        ("town-300/labels", ".stamp.json", b'{"rec'),
    ]:
        (path,) = project.asset(key).glob(pattern)
        path.unlink() if content is None else path.write_bytes(content)
        assert project("rank", "photos/0.jpg", "--json").json == before
        remade = [key for key, made in project.run().items() if not made["reused"]]
        assert remade[0] == key
    assert project("rank", "photos/0.jpg", "--json").json == before
    (project.home / "warehouse.duckdb").write_bytes(b"junk")
    assert "Delete it to have it rebuilt" in project("run").error


def test_clean_frees_what_is_superseded_and_keeps_every_registered_model(project):
    tracker = Home(project.home).tracker()
    kept = json.loads((project.asset("town-300/models/rsvm-hog") / "scores.json").read_text())[0]
    tracker.register("mine", kept["model_uri"], kept["mlflow_run_id"])
    project.edit("rsvm-hog.image_px = 16", "seed = 1")
    project.run()
    (leftover := project.asset("town/shards") / ".123.shard-000009.tar").write_bytes(bytes(99))
    models, results = set(tracker.store.model_folders()), project("results", "--json").json

    planned = project("clean", "--dry-run", "--json").json
    assert len(planned["by_kind"]) == 3
    assert leftover.exists()
    assert project("clean", "--json").json == planned | {"removed": True}
    assert not leftover.exists()
    assert not project.asset("town/features/hog-16").exists()
    assert len(models - set(tracker.store.model_folders())) == 3  # two priors and rls-hog
    assert project("clean", "--json").json["bytes"] == 0

    assert project.run() == {}
    assert project("results", "--json").json == results
    mlflow.set_tracking_uri(tracker.uri)
    photo = pd.DataFrame({"image": [Path("photos/0.jpg").read_bytes()]})
    for name in ("mine/1", "town-300/1", "town-300/2"):
        assert mlflow.pyfunc.load_model(f"models:/{name}").predict(photo)["theft"][0] > 0


def test_clean_leaves_the_assets_of_other_settings_alone(project):
    project.config.write_text("[cities.other]\npreset = 'demo'")
    assert project("clean", "--json").json["bytes"] == 0
