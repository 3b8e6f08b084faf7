"""The champion, and everything that shows its rankings."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import geopandas as gpd
import mlflow
import numpy as np
import pandas as pd
import pillow_heif
import pytest
import shapely
import skimage.data
from PIL import ExifTags, Image
from support import Project, ranking_score

import streetnet_platform
from streetnet_platform.common.files import digest
from streetnet_platform.demo.districts import DISTRICTS
from streetnet_platform.demo.fronts import paint_front
from streetnet_platform.demo.town import Town
from streetnet_platform.evaluation.verdict import best_ranker
from streetnet_platform.imagery.panorama import looks_like_panorama
from streetnet_platform.imagery.photos import photo_size
from streetnet_platform.pipeline.home import Home
from streetnet_platform.ranking.saved import SavedRanker

MARKUP = "<script>alert(1)</script> $\\x$"
SETTINGS = f"""
[cities.town]
preset = "demo"
zones = "wards.geojson"
imagery = {{ max_images = 600 }}
[cities.town.crimes.offences]
theft = "theft"
burglary = "burglary"
robbery = '={MARKUP}'

[forecast]
enabled = false

[ranking]
counts = false
models = ["rls-hog"]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("champion"))
    project.config.write_text(SETTINGS)
    halves = [shapely.box(-9000, -9000, 0, 9000), shapely.box(0, -9000, 9000, 9000)]
    wards = gpd.GeoDataFrame({"name": [MARKUP, "East"]}, geometry=halves)
    wards.set_crs(Town("town").frame.projection.crs).to_crs(4326).to_file(
        project.folder / "wards.geojson"
    )
    project.made = project.run()
    return project


def shares(result):
    return {entry["type"]: entry["share"] for entry in result["ranking"]}


def test_rank_follows_the_look_of_the_street(project):
    for district in ("downtown", "suburb"):
        paint_front(district, 128, 1).save(f"{district}.jpg")
    downtown, suburb = project("rank", ".", "--json").json
    assert shares(suburb)["burglary"] > shares(downtown)["burglary"] + 0.2
    assert list(shares(suburb).values()) == sorted(shares(suburb).values(), reverse=True)
    assert sum(entry["city_share"] for entry in suburb["ranking"]) == pytest.approx(1)
    assert (suburb["photo_helps"], suburb["synthetic"]) == (True, True)
    assert streetnet_platform.rank("suburb.jpg", home=project.home)[0]["ranking"] == [
        pytest.approx(entry) for entry in suburb["ranking"]
    ]
    assert "synthetic" in project("rank", "suburb.jpg").out


def test_every_format_of_one_photo_ranks_alike(project):
    front = paint_front("suburb", 128, 1)
    front.save("a.png")
    front.save("b.webp", lossless=True)
    front.convert("L").save("c.png")
    front.convert("RGBA").save("d.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    front.transpose(Image.Transpose.ROTATE_90).save("e.JPG", exif=exif, quality=100)
    pillow_heif.from_pillow(front).save("f.heic", quality=100)
    first, *others = project("rank", ".", "--json").json
    assert len(others) == 5
    for other in others:
        assert shares(other) == pytest.approx(shares(first), abs=0.06), other["file"]


def test_a_cat_and_a_page_are_unfamiliar(project):
    Image.fromarray(skimage.data.chelsea()).save("cat.jpg")
    Image.fromarray(skimage.data.page()).save("page.png")
    assert [result["unfamiliar"] for result in project("rank", ".", "--json").json] == [True, True]
    assert "Unfamiliar" in project("rank", "cat.jpg").out


def test_few_new_pictures_of_the_town_are_unfamiliar(project):
    for seed, district in enumerate([*DISTRICTS] * 20):
        paint_front(district, 128, seed, paving=f"#{digest(seed)[:6]}").save(f"{seed}.png")
    assert sum(result["unfamiliar"] for result in project("rank", ".", "--json").json) <= 10


def test_a_panorama_is_told_from_a_wide_photo_and_cut_into_four(project):
    wide = Image.fromarray(skimage.data.chelsea()).resize((512, 256))
    wrapped = Image.fromarray(np.hstack([wide, np.fliplr(wide)])).resize((512, 256))
    assert looks_like_panorama(wrapped)
    assert not looks_like_panorama(wide)
    wrapped.save("pano.jpg")
    uri = project.made["town-500/champion"]["model_uri"]
    saved = SavedRanker.load(Home(project.home).tracker().files(uri))
    assert [photo_size(view) for view in saved.views_of(Path("pano.jpg"))] == [(128, 128)] * 4
    assert len(project("rank", "pano.jpg", "--json").json) == 1


def test_bad_requests(project):
    Path("bad.jpg").write_text("no")
    assert "bad.jpg: not an image" in project("rank", "bad.jpg").error
    assert "no such file" in project("rank", "absent.jpg").error
    assert "town-500" in project("rank", "bad.jpg", "--dataset", "dc-1k").error
    assert "no champion" in Project(Path())("rank", "bad.jpg", "--dataset", "x").error
    paint_front("suburb", 128, 1).save("good.jpg")
    mixed = project("rank", ".", "--json")
    assert [result["file"] for result in mixed.json] == ["good.jpg"]
    assert "Skipped bad.jpg" in mixed.err


def test_geotagged_photos_can_be_mapped(project):
    for name in ("=1+1.jpg", "b.jpg"):
        paint_front("suburb", 128, 1).save(name)
    assert "no photo has a position" in project("rank", ".", "--out", "out.geojson").error
    Path("photos.csv").write_text("file,latitude,longitude\n=1+1.jpg,52.2,0.1\nb.jpg,,")
    assert project("rank", ".", "--out", "out.geojson").code == 0
    mapped = gpd.read_file("out.geojson")
    assert mapped.geometry.tolist() == [shapely.Point(0.1, 52.2)]
    assert mapped[["top_type", "photo_helps"]].to_numpy().tolist() == [["burglary", True]]
    assert project("rank", ".", "--out", "out.csv").code == 0
    assert pd.read_csv("out.csv")["file"].tolist() == ["'=1+1.jpg", "b.jpg"]


def test_mlflow_loads_the_champion_by_alias(project):
    tracker = Home(project.home).tracker()
    mlflow.set_tracking_uri(tracker.uri)
    paint_front("suburb", 128, 1).save("a.jpg")
    model = mlflow.pyfunc.load_model("models:/town-500@champion")
    answer = model.predict(pd.DataFrame({"image": [Path("a.jpg").read_bytes()]})).iloc[0].to_dict()
    (ranked,) = project("rank", "a.jpg", "--json").json
    flags = {name: ranked[name] for name in ("unfamiliar", "photo_helps", "synthetic")}
    assert answer == pytest.approx(shares(ranked) | flags)


def test_the_audit_area_is_about_a_tenth_and_buffered(project):
    roles = pd.read_parquet(project.asset("town-500/splits") / "splits.parquet")["audit"]
    assert 0.06 < (roles == "test").mean() < 0.14
    assert (roles == "buffer").any()


def test_zones_and_predictions_open_as_geoparquet(project):
    zones = gpd.read_parquet(project.asset("town-500/zones") / "zones.parquet")
    zones = zones[zones["model"] == "rls-hog"]
    assert zones.filter(like="recorded_").to_numpy().sum() == project.made["town/crimes"]["kept"]
    predictions = gpd.read_parquet(project.asset("town-500/models/rls-hog") / "predictions.parquet")
    predictions = predictions[predictions["split"] == "spatial"]
    east = predictions[predictions.within(zones.geometry.iloc[1])]
    assert zones["predicted_theft"].iloc[1] == pytest.approx(east["predicted_theft"].mean())
    assert gpd.read_parquet(project.asset("town-500/labels") / "labels.parquet").crs == "EPSG:4326"


def test_the_report_stands_alone_and_keeps_text_as_text(project):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    path = project("run").out.splitlines()[-1].removeprefix("Report: ")
    parser.feed(Path(path).read_text())
    assert MARKUP in text
    assert f"={MARKUP}" in text
    assert "no\nmeasure of danger" in "".join(text)
    assert [attributes for tag, attributes in tags if tag in ("script", "link")] == [
        {"type": "application/octet-stream"},
        {},
    ]
    sources = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(sources) == 3 + 2 * 6
    assert all(source.startswith("data:image/") for source in sources)


def test_the_best_model_is_judged_on_one_photo_and_on_the_spatial_split():
    def row(model, skill, split="spatial", **more):
        return ranking_score(model=model, skill=skill, split=split, **more)

    rows = [
        row("blind", 0.9, uses_photo=False),
        row("pooling", 0.5, one_view={"skill": 0.1}),
        row("plain", 0.2),
        row("memorising", 0.8, "random"),
        row("unrun", None),
    ]
    assert best_ranker(rows).model == "plain"
    assert best_ranker(rows[3:]) is None


def test_a_worse_model_is_registered_but_not_promoted_until_rolled_to(tmp_path):
    project = Project(tmp_path)
    project.config.write_text(SETTINGS.replace('zones = "wards.geojson"', ""))
    project.run()
    project.edit('["rls-hog"]', '["streetnet"]\nstreetnet = { max_steps = 1, image_px = 16 }')
    decision = project.run()["town-500/champion"]
    assert (decision["version"], decision["promoted"]) == ("2", False)
    assert decision["audit_skill"] < decision["earlier_skills"]["1"] - 0.02
    tracker = Home(project.home).tracker()
    logged = Path(tracker.client.download_artifacts(decision["mlflow_run_id"], "promotion.json"))
    assert json.loads(logged.read_text())["mix_shift"]["theft"] == 0

    paint_front("suburb", 128, 1).save("a.jpg")
    assert project("rank", "a.jpg", "--json").json[0]["model"] == "rls-hog"
    tracker.client.set_registered_model_alias("town-500", "champion", "2")
    assert not project("rank", "a.jpg", "--json").json[0]["photo_helps"]
    assert "not shown to help" in project("rank", "a.jpg").out


def test_a_home_that_was_moved_still_ranks_serves_and_retrains(project, tmp_path):
    moved = Project(Path(shutil.copytree(project.folder, tmp_path / "étude 2")))
    before = sorted((project.home / "mlflow").rglob("*"))
    assert moved.run() == {}
    mlflow.set_tracking_uri(Home(moved.home).tracker().uri)
    assert "%C3%A9tude" in mlflow.MlflowClient().get_model_version_download_uri("town-500", "1")
    moved.edit('["rls-hog"]', '["rls-hog"]\nseed = 1')
    assert list(moved.run()["town-500/champion"]["earlier_skills"]) == ["1"]
    assert sorted((project.home / "mlflow").rglob("*")) == before
    assert mlflow.pyfunc.load_model("models:/town-500/1").metadata.signature
