"""A gallery whose rows have every mix of photo, video and tags."""

import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from blocks import SETTINGS, error_m, photo_of, town, write_photos, write_video
from support import Project

import streetnet_platform
from streetnet_platform.geolocation.folds import hold_out
from streetnet_platform.pipeline.home import Home

pytestmark = pytest.mark.usefixtures("narrow_features")


def clip_of(block, path, seed=99):
    rng = np.random.default_rng(seed)
    write_video(path, [photo_of(block, rng) for _ in range(2)])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = town(tmp_path_factory.mktemp("mixed"))
    project.config.write_text(SETTINGS + "topics = 40\nvideo_frames = 2")
    folder = project.folder / "photos"
    rows = pd.read_csv(folder / "photos.csv").assign(video="", tags="")
    for number in rows.index:
        block, kind = number // 10, number % 7 + 1
        if kind & 1:
            clip_of(block, folder / (name := f"{number}.{'mov' if number % 2 else 'mp4'}"), number)
            rows.loc[number, "video"] = name
        if kind & 2:
            rows.loc[number, "tags"] = f"Block{block}Street, holiday, colour{number % 4}"
        if not kind & 4:
            rows.loc[number, "file"] = ""
    (folder / "0.mp4").write_bytes(b"junk")
    rows.loc[2, "video"] = "absent.mp4"
    rows.to_csv(folder / "photos.csv", index=False)
    project.made = project.run()
    return project


def test_every_mix_is_scored_on_the_photos_own_split(project):
    rows = {(r["model"], "+".join(r["modalities"])): r for r in project("results", "--json").json}
    assert len([key for key in rows if key[0].startswith("multimodal")]) == 2 * 7
    for (model, _), row in rows.items():
        assert row["within_km"]["0.1"] > (0.15 if "paper" in model else 0.5)  # chance is 0.03
    assert rows["multimodal", "image"]["n_test"] == rows["retrieval", "image"]["n_test"]
    assert rows["multimodal", "tags"]["within_km"]["0.1"] == 1
    assert "no such video in the folder" in project.made["galleries/town/entries"]["summary"]
    assert "such as 0.mp4" in project.made["galleries/town/videos"]["summary"]
    assert "by modality" in (project.asset("report") / "report.html").read_text()
    assert project.run() == {}


@pytest.mark.parametrize(
    ("arguments", "modalities"),
    [
        (["clip.mp4"], ["video"]),
        (["--tags", "Block17 Street"], ["tags"]),
        (["clip.mp4", "--tags", "block17street sunset"], ["video", "tags"]),
        (["photo.jpg", "--tags", "block17street"], ["image", "tags"]),
        (["photo.jpg", "--tags", "sunset"], ["image"]),
        (["photo.jpg", "--video", "clip.mp4"], ["image", "video"]),
        (["photo.jpg", "--video", "clip.mp4", "--tags", "holiday"], ["image", "video", "tags"]),
        (["--tags", "block17street", "--model", "tfidf"], ["tags"]),
    ],
)
def test_a_query_may_have_any_mix(project, arguments, modalities):
    clip_of(17, "clip.mp4")
    photo_of(17, np.random.default_rng(9)).save("photo.jpg")
    (answer,) = project("locate", *arguments, "--json").json
    assert answer["modalities"] == modalities
    assert error_m(answer, 17) < 10
    assert answer["unknown_tags"] == ["sunset"] * ("sunset" in arguments[-1])


def test_python_mlflow_and_the_papers_method_answer_too(project):
    clip_of(17, "clip.mp4")
    (answer,) = streetnet_platform.locate("clip.mp4", tags=["block17street"], home=project.home)
    mlflow.set_tracking_uri(Home(project.home).tracker().uri)
    query = pd.DataFrame({"video": [Path("clip.mp4").read_bytes()], "tags": "block17street"})
    served = mlflow.pyfunc.load_model("models:/town.multimodal@champion").predict(query)
    assert served.iloc[0].to_dict() == {key: answer[key] for key in served}
    assert "By multimodal-paper" in project("locate", "clip.mp4", "--model", "multimodal-paper").out


def test_a_tag_that_is_used_everywhere_gives_little_confidence(project):
    vague, sharp = (
        project("locate", "--tags", t, "--json").json[0] for t in ("holiday", "block3street")
    )
    assert vague["confidence"] < 0.5 < sharp["confidence"]


def test_bad_queries(project):
    Path("empty.mov").touch()
    Path("corrupt.mp4").write_bytes(b"\0" * 999)
    clip_of(1, "clip.mp4")
    assert "empty.mov: the video is empty" in project("locate", "empty.mov").error
    assert "corrupt.mp4: damaged" in project("locate", "corrupt.mp4", "--tags", "holiday").error
    assert "has any of: zebra quartz" in project("locate", "--tags", "Zebra, quartz").error
    assert "Name a photo" in project("locate").error
    assert "reads only photos" in project("locate", "clip.mp4", "--model", "retrieval").error
    assert "tfidf reads only tags" in project("locate", "clip.mp4", "--model", "tfidf").error


@pytest.mark.parametrize(
    ("kept", "query", "lacking"),
    [("tags", "3.jpg", "image"), ("tags", "2.mp4", "video"), ("video", "--tags=holiday", "tags")],
)
def test_a_gallery_of_one_modality_says_what_it_lacks(project, tmp_path, kept, query, lacking):
    shutil.copytree(project.folder / "photos", "photos")
    rows = pd.read_csv("photos/photos.csv")[["latitude", "longitude", "walk", kept]].dropna()
    rows.to_csv("photos/photos.csv", index=False)
    (own := Project(tmp_path)).config.write_text(SETTINGS + 'locators = "multimodal"')
    assert "no column 'file'" in own("run").error  # or the photos would be ignored unnoticed
    rows["file"] = rows.pop("video") if kept == "video" else ""
    rows.to_csv("photos/photos.csv", index=False)
    assert {tuple(row["modalities"]) for row in own("run", "--json").json} == {(kept,)}
    error = own("locate", query if query[0] == "-" else f"photos/{query}").error
    assert f"has no {lacking} to compare with. It can be searched by {kept}" in error


def test_a_folder_of_queries_with_tags(project, tmp_path):
    shutil.copytree(project.folder / "photos", "photos")
    write_photos(Path("queries"), per_block=1, seed=1)
    queries = pd.read_csv("queries/photos.csv").assign(
        tags=[f"block{n}street new" for n in range(30)]
    )
    queries.to_csv("queries/photos.csv", index=False)
    (own := Project(tmp_path)).config.write_text(SETTINGS + 'locators = "multimodal"')
    own.edit('"im2gps"', '"im2gps"\nqueries = "queries"')
    rows = {
        "+".join(r["modalities"]): r
        for r in own("run", "--json").json
        if r["model"] == "multimodal"
    }
    assert "video" not in rows
    assert (rows["image+tags"]["n_test"], rows["image+tags"]["split"]) == (30, "queries")
    assert rows["image+tags"]["within_km"]["0.1"] > 0.9


def test_a_multimodal_locator_that_has_got_worse_does_not_take_over(project, tmp_path):
    shutil.copytree(project.folder / "photos", "photos")
    (own := Project(tmp_path)).config.write_text(
        SETTINGS + 'locators = "multimodal"\nvideo_frames = 1'
    )
    own.run()
    rows = pd.read_csv("photos/photos.csv")
    training = ~hold_out(rows["walk"].astype(str), 0)
    rows.loc[training, "latitude"] = rows["latitude"][training].to_numpy()[::-1]
    rows.to_csv("photos/photos.csv", index=False)
    decided = own.run()["galleries/town/default-multimodal"]
    assert not decided["promoted"]
    assert decided["earlier_skills"]["1"] > 0.9
