"""`Project`, and comparing and exporting what it holds."""

import json
import re
import tomllib
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from blocks import SETTINGS, write_photos
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support import ROOT, photo_city, streetnet

import streetnet_platform
from streetnet_platform import Project
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.pipeline.home import Home
from streetnet_platform.reports.files import latex, write_csv
from streetnet_platform.reports.tables import DisplayTable

pytestmark = [pytest.mark.figures, pytest.mark.usefixtures("narrow_features")]


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    project = photo_city(folder := tmp_path_factory.mktemp("api"), striped=True)
    project.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16\nseed = 3')
    write_photos(folder / "fronts", per_block=4, seed=0)
    project.add(
        SETTINGS.replace('"photos"', '"fronts"\nkeypoints = false') + 'locators = "retrieval"'
    )
    project.add("[studies]\nradius_sweep = { radii_ft = [200, 300] }")
    project.run()
    return project


@pytest.fixture
def project(cli):
    return Project(cli.config, cli.home)


def test_the_tables_line_up(project):
    labels, folds = project.labels(), project.folds()
    assert (len(project.crimes()), len(project.places()), len(project.images())) == (6000, 100, 100)
    assert labels.crs == "EPSG:4326"
    assert list(labels["image_id"]) == list(folds["image_id"])
    assert len(project.features("hog")) == len(project.features("im2gps")) == len(labels)
    spatial = project.predictions("rls-hog").query("split == 'spatial'")
    for number, tested in spatial.groupby("fold")["image_id"]:
        assert set(tested) == set(folds["image_id"][folds[f"spatial_{number}"] == "test"])
    scores = project.scores()
    assert set(scores["task"]) == {"ranking", "geolocation"}
    assert set(scores.dropna(subset="gain")["model"]) == {"rls-hog"}


def test_a_locators_answers_have_names_and_positions(project, cli):
    answers = project.answers("retrieval")
    listed = pd.read_csv(cli.folder / "fronts/photos.csv", index_col="file")
    for prefix in ("", "match_"):
        found = listed.loc[answers[f"{prefix}file"], "latitude"]
        assert list(found) == pytest.approx(list(answers[f"{prefix}latitude"]))
    assert set(answers["file"]).isdisjoint(answers["match_file"])


def test_an_estimator_meets_the_same_folds_as_a_hand_written_loop(project, cli):
    result = project.evaluate(Ridge(alpha=0.1), "hog", name="mine")
    features, labels, folds = project.features("hog"), project.labels(), project.folds()
    train, test = (folds["spatial_2"] == role for role in ("train", "test"))
    fitted = Ridge(alpha=0.1).fit(features[train], labels.filter(like="share_")[train])
    ours = result.predictions.query("split == 'spatial' and fold == 2").filter(like="predicted_")
    assert ours.to_numpy() == pytest.approx(fitted.predict(features[test]), abs=0.02)
    row = result.scores.query("model == 'mine' and split == 'spatial'").iloc[0]
    assert row["photo_helps"]
    assert project.compare(result, "city-prior")["difference"] == pytest.approx(row["skill"])
    given_rows = project.evaluate(Ridge(alpha=0.1), features, name="given")
    assert project.compare(result, given_rows)["difference"] == 0
    declared = project.evaluate(Ridge(alpha=0.1), features, name="declared", from_photos=True)
    claims = [
        evaluation.scores.set_index(["model", "split"]).loc[evaluation.name, "spatial"]
        for evaluation in (given_rows, declared)
    ]
    assert [(c["uses_photo"], c["photo_helps"]) for c in claims] == [(False, None), (True, True)]
    assert "mine" not in cli("results").out
    assert Home(cli.home).tracker().client.get_run(row["mlflow_run_id"]).data.tags["seed"] == "3"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.labels("elsewhere"), "Choose from: town-300"),
        (lambda p: p.predictions("streetnet"), "rls-hog"),
        (lambda p: p.features("smell"), "choose from backbone"),
        (lambda p: p.evaluate(Ridge(), np.ones((3, 2))), "in 100 rows"),
        (lambda p: p.evaluate(object(), "hog"), "neither a scikit-learn regressor"),
        (lambda p: p.evaluate(Ridge(), "hog", name="rls-hog"), "Give another name"),
        (lambda p: Project(p.config, "empty").labels(), "Call run"),
    ],
)
def test_bad_calls(project, call, cause):
    with pytest.raises(InputError, match=cause):
        call(project)


def test_a_stale_table_comes_with_a_warning(tmp_path):
    cli = photo_city(tmp_path)
    (project := Project(tmp_path)).run("labels")
    cli.edit("radii_ft", "min_crimes = 30\nradii_ft")
    with pytest.warns(UserWarning, match="out of date"):
        project.labels()
    Path("crimes.csv").unlink()
    assert len(project.crimes()) == 6000  # a home can be read without its sources


def test_compare_and_the_column_against_the_best_agree(cli):
    rows = {r["model"]: r for r in cli("results", "--json").json if r["split"] != "random"}
    found = cli("compare", "city-prior", "rls-hog", "--json").json
    assert found.items() >= rows["city-prior"]["against_best"].items()
    assert found["difference"] == pytest.approx(-rows["rls-hog"]["skill"])
    assert found["high"] == pytest.approx(-rows["rls-hog"]["skill_low"])
    assert "rls-hog is better" in cli("compare", "city-prior", "rls-hog").out
    assert re.search(r"rls-hog +spatial .* best ", cli("results").out)
    located = cli("compare", "retrieval", "nearest-neighbour", "--json").json
    ours, theirs = (rows[m]["within_km"].values() for m in ("retrieval", "nearest-neighbour"))
    assert located["difference"] == pytest.approx((sum(ours) - sum(theirs)) / 3)
    assert "It has: city-prior" in cli("compare", "rls-hog", "vgg16").error
    assert "These have some" in cli("compare", "rls-hog", "rls-hog", "--dataset", "x").error


def test_scores_of_other_data_are_not_compared(tmp_path):
    project = photo_city(tmp_path)
    project.edit("models = []", 'models = "rls-hog"')
    project.run()
    project.edit('models = "rls-hog"', "models = []")
    project.edit("radii_ft", "window_days = 100\nradii_ft")
    project.run()
    project.edit("models = []", 'models = "rls-hog"')
    assert "not scored on the same data" in project("compare", "rls-hog", "city-prior").error


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=9), st.floats(0.001, 0.1))
def test_errors_that_two_models_share_cancel(parts, lead):
    first, second = (Contributions(value=value, parts=parts, data="") for value in (lead, 0))
    assert first.minus(second) == pytest.approx([lead] * 3, abs=1e-8)


def test_an_export_has_everything_and_its_model_ranks_elsewhere(cli, tmp_path):
    files = set(cli("export", "out", "--json").json["files"])
    tables = ("town-300", "town-gallery", "town-radius-sweep")
    assert {f"tables/{name}.{end}" for name in tables for end in ("csv", "tex")} <= files
    figures = ("town-crimes", "town-300-folds", "town-radius-sweep", "town-gallery-curves")
    assert {f"figures/{name}.{end}" for name in figures for end in ("svg", "pdf")} <= files
    skills = [r["skill"] for r in cli("results", "--json").json if r["task"] == "ranking"]
    assert list(pd.read_csv("out/tables/town-300.csv")["skill"]) == pytest.approx(skills)
    places = gpd.read_file("out/town.gpkg", layer="places")
    assert (len(places), places["predicted_theft"].corr(places["share_theft"]) > 0.8) == (100, True)
    photo = cli.folder / "photos/0.jpg"
    assert (
        streetnet_platform.rank(photo, model="out/models/town-300")
        == cli("rank", photo, "--json").json
    )
    assert not Path("streetnet-home").exists()

    Path("out/notes.txt").write_text("mine")
    assert cli("export", "out").code == 0
    Path("out/tables/town-300.tex").write_text("edited")
    assert "has been edited since" in cli("export", "out").error
    assert [Path("out", name).read_text() for name in ("notes.txt", "tables/town-300.tex")] == [
        "mine",
        "edited",
    ]


def test_rank_takes_a_version_in_mlflow_and_names_a_bad_model(cli):
    rank = "rank", cli.folder / "photos/0.jpg", "--json"
    for uri in ("models:/town-300/1", "models:/town-300@champion"):
        assert cli(*rank, "--model", uri).json == cli(*rank).json
    assert "holds no model" in cli(*rank, "--model", "models:/town-300/9").error
    assert "no crime ranker" in cli(*rank, "--model", "models:/town.locator@champion").error
    Path("broken").mkdir()
    Path("broken/state.npz").touch()
    Path("broken/model.json").write_text("{}")
    assert "damaged" in cli(*rank, "--model", "broken").error


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg"])
def test_locate_writes_a_file(cli, suffix):
    (answer,) = cli("locate", cli.folder / "fronts/0.jpg", "--out", f"a.{suffix}", "--json").json
    table = pd.read_csv("a.csv") if suffix == "csv" else gpd.read_file(f"a.{suffix}")
    latitude = table["latitude"] if suffix == "csv" else table.geometry.y
    assert latitude[0] == pytest.approx(answer["latitude"])
    assert table["best_match"][0] == answer["matches"][0]["file"]


def test_a_geopackage_keeps_its_other_layers(cli):
    for command, folder in (("locate", "fronts"), ("rank", "photos")):
        assert cli(command, cli.folder / folder / "0.jpg", "--out", "both.gpkg").code == 0
    assert set(gpd.list_layers("both.gpkg")["name"]) == {"locations", "rankings"}


def test_users_text_stays_text():
    assert r"a\_b \& \textbackslash{}input\{x\}" in latex(
        DisplayTable("", [""], [[r"a_b & \input{x}"]], [])
    )
    write_csv(pd.DataFrame({"name": ["=1+1"], "figure": [-1.5]}), Path("a.csv"))
    assert Path("a.csv").read_text("utf-8-sig").split() == ["name,figure", "'=1+1,-1.5"]


def test_every_run_and_the_report_say_what_they_rest_on(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert streetnet("--version").out.split() == ["streetnet-platform", version]
    assert streetnet_platform.__version__ == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    client, period = Home(cli.home).tracker().client, "town: 2019-01-01 to 2020-12-30"
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert len(runs) > 10
    for tags in (run.data.tags for run in runs):
        assert tags["streetnet_version"] == version
        located = "fronts" in tags["sources"]
        assert (tags["seed"], tags["record_period"]) == (
            ("0", "none") if located else ("3", period)
        )
        assert located or "town records: crimes.csv" in tags["sources"]
    report = (cli.asset("report") / "report.html").read_text()
    assert all(fact in report for fact in (version, period, "crimes.csv", "3274895.3274975"))
    assert str(cli.folder) not in report + json.dumps([run.data.tags["sources"] for run in runs])
