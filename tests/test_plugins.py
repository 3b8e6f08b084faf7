"""A researcher's own models, features, locators and providers, from a file beside the settings."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from blocks import error_m, photo_of, town
from support import ROOT, Project, photo_city

from streetnet_platform.common.plugins import Plugin
from streetnet_platform.pipeline.home import Home

EXAMPLE = (ROOT / "docs/examples/own-models/my_models.py").read_text()
SCALED = """
from sklearn.linear_model import Ridge
from helpers.sizes import PENALTY

class Scaled(Ridge):
    def fit(self, X, y):
        return super().fit(X / PENALTY, y)

    def predict(self, X):
        return super().predict(X / PENALTY)
"""


def city(folder, model, table="", source=EXAMPLE):
    project = photo_city(folder)
    (folder / "my_models.py").write_text(source)
    project.edit("models = []", f'models = "{model}"\n[ranking."{model}"]\n{table}')
    return project


def spatial(project, model):
    rows = project("results", "--json").json
    return next(row for row in rows if (row["model"], row["split"]) == (model, "spatial"))


def remade(project):
    return {key.split("/", 1)[-1] for key, made in project.run().items() if not made["reused"]}


@pytest.mark.parametrize(
    ("model", "table"),
    [
        ("my_models:Forest", "n_estimators = 5"),
        ("my_models:NearestLooks", "neighbours = 5"),
        ("sklearn.svm:SVR", "epsilon = 0.01"),
    ],
)
def test_it_is_scored_tracked_promoted_and_served_without_pickle(tmp_path, model, table):
    project = city(tmp_path, model, f'features = "my_models:Colours"\n{table}')
    made = project.run()
    row = spatial(project, model)
    assert (row["n_test"], row["photo_helps"]) == (spatial(project, "city-prior")["n_test"], True)
    assert made["town-300/champion"]["model"] == model
    (red,) = project("rank", "photos/0.jpg", "--json").json
    assert (red["model"], red["ranking"][0]["type"]) == (model, "theft")
    tracker = Home(project.home).tracker()
    key, value = table.split("\n")[0].split(" = ")
    assert tracker.client.get_run(row["mlflow_run_id"]).data.params[f"parameters.{key}"] == value
    stored = tracker.files(tracker.champion_uris()["town-300"])
    assert {path.suffix for path in stored.iterdir()} == {".json", ".npz", ".py"}
    assert all(dict(np.load(path, allow_pickle=False)) for path in stored.glob("*.npz"))
    mlflow.set_tracking_uri(tracker.uri)
    photo = pd.DataFrame({"image": [Path("photos/0.jpg").read_bytes()]})
    served = mlflow.pyfunc.load_model("models:/town-300@champion").predict(photo)
    assert served["theft"][0] == pytest.approx(red["ranking"][0]["share"])


def test_an_edit_makes_it_stale_and_leaves_the_stored_champion_as_it_was(tmp_path):
    project = city(tmp_path, "mine:Scaled", 'features = "im2gps"')
    Path("helpers").mkdir()
    Path("helpers/sizes.py").write_text("PENALTY = 1.0")
    Path("mine.py").write_text(SCALED)
    project.run()
    before = project("rank", "photos/0.jpg", "--json").json
    Path("my_models.py").write_text("unused = True")
    assert project.run() == {}

    Path("helpers/sizes.py").write_text("PENALTY = 1e4")
    assert project("rank", "photos/0.jpg", "--json").json == before
    assert remade(project) == {"models/mine-Scaled", "champion", "leaderboard", "report"}
    assert spatial(project, "mine:Scaled")["gain"] < 0.01
    assert project("champion", "town-300", "--json").json["champion_version"] == "1"

    Path("mine.py").unlink()
    project.config.unlink()
    command = [sys.executable, "-m", "streetnet_platform", "rank", "photos/0.jpg", "--json"]
    command += ["--home", "home"]
    assert json.loads(subprocess.check_output(command)) == before


def test_an_edited_feature_is_computed_again(tmp_path):
    project = city(tmp_path, "sklearn.linear_model:Ridge", 'features = "my_models:Colours"')
    project.run()
    Path("my_models.py").write_text(EXAMPLE.replace("-1) / 255", "-1) * 0"))
    made = project.run()
    assert made["town/features/my-models-colours-224"]["computed"] == 100
    assert not made["town-300/champion"]["promoted"]
    assert made["town-300/champion"]["earlier_skills"]["1"] > 0.5  # on its own features


def test_an_exported_plugin_runs_only_when_it_is_trusted(tmp_path):
    marked = EXAMPLE + '\nPath("ran").touch()'
    project = city(tmp_path, "my_models:Forest", 'features = "hog"\nn_estimators = 3', marked)
    project.run()
    assert project("export", "out").code == 0
    Path("ran").unlink()
    (colleague := Project(tmp_path / "colleague")).folder.mkdir()
    colleague.config.touch()
    arguments = "rank", "photos/0.jpg", "--model", "out/models/town-300", "--json"
    assert "--trust-code" in colleague(*arguments).error
    assert not Path("ran").exists()
    assert colleague(*arguments, "--trust-code").json == project(*arguments[:2], "--json").json


def ranker(fit="pass", predict="as_shares(np.ones((len(views), 4)))"):
    return f"""import numpy as np
from streetnet_platform import Ranker, as_shares
class Mine(Ranker):
    def fit(self, views, counts, validation):
        {fit}
        return self
    def predict(self, views):
        return {predict}
"""


@pytest.mark.parametrize(
    ("source", "table", "cause"),
    [
        ("class Mine(:", "", "my_models.py, line 1"),
        ("import no_such_library", "", "line 1: ModuleNotFoundError"),
        ("class Other: pass", "", "has nothing called Mine"),
        ("class Mine: pass", "", "neither a scikit-learn regressor nor a Ranker"),
        ("from sklearn.svm import SVC as Mine", "", "neither a scikit-learn regressor"),
        ("from sklearn.svm import SVR as Mine", "see = 1", "unexpected keyword argument 'see'"),
        ("from sklearn.svm import SVR as Mine", "C = -1", "my_models:Mine: The 'C' parameter"),
        ("from streetnet_platform import Ranker\nclass Mine(Ranker): pass", "", "fit and predict"),
        (ranker(fit="1 / 0"), "", "my_models.py, line 5: ZeroDivisionError"),
        (ranker(predict="np.ones(len(views))"), "", "must predict an array of shape"),
        (ranker(predict="np.ones((len(views), 4))"), "", "shares that sum to one"),
        (ranker(predict="as_shares(np.outer(views.latitude, [1] * 4))"), "", "no positions"),
        (
            ranker("self.mean = counts.mean(0)", "as_shares(np.tile(self.mean, (len(views), 1)))"),
            "",
            "does not survive being saved",
        ),
    ],
    ids=lambda value: value[-20:] if "\n" not in value else "code",
)
def test_a_faulty_model_is_named(built, source, table, cause):
    (built.folder / "my_models.py").write_text(source)
    head = built.config.read_text().split("[ranking]")[0]
    tables = '[ranking]\nmodels = "my_models:Mine"\n[ranking."my_models:Mine"]\nfeatures = "hog"'
    built.config.write_text(f"{head}{tables}\n{table}")
    assert cause in built("run").error


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return photo_city(tmp_path_factory.mktemp("faulty"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("my_models.py:Forest/", "with no .py"), ("absent:Forest", "there is no absent.py")],
)
def test_a_bad_name_is_refused(tmp_path, name, cause):
    assert cause in city(tmp_path, name)("results").error


def test_a_misspelt_table_is_refused(tmp_path):
    project = city(tmp_path, "my_models:Forest", 'features = "hog"')
    project.add('[ranking."my_models:forest"]\nn_estimators = 3')
    assert "nothing called forest" in project("run").error


def test_a_name_is_looked_up_without_running_the_code(tmp_path):
    Path("loud.py").write_text("raise SystemExit")
    assert list(Plugin.named("loud:Model", tmp_path).sources) == ["loud.py"]


def test_a_locator_and_its_feature(tmp_path):
    project = town(tmp_path)
    Path("my_models.py").write_text(EXAMPLE)
    project.edit('"im2gps"', '"my_models:Colours"')
    project.add('locators = "my_models:CentredCosine"')
    assert project.run()["galleries/town/default"]["model"] == "my_models:CentredCosine"
    photo_of(17, np.random.default_rng(9)).save("query.jpg")
    (answer,) = project("locate", "query.jpg", "--json").json
    assert (answer["model"], error_m(answer, 17) < 10) == ("my_models:CentredCosine", True)
    Path("my_models.py").write_text(
        EXAMPLE.replace("self.embed(photos) @", "-self.embed(photos) @")
    )
    assert not project.run()["galleries/town/default"]["promoted"]
    assert project("locate", "query.jpg", "--json").json == [answer]


def test_a_provider(tmp_path):
    project = city(tmp_path, "my_models:Forest", 'features = "my_models:Colours"\nn_estimators = 3')
    shutil.move("photos", "archive")
    project.edit('provider = "folder", folder = "photos"', 'provider = "my_models:Archive"')
    assert project.run()["town/shards"]["fetched"] == 100
    assert spatial(project, "my_models:Forest")["photo_helps"]
    Path("my_models.py").write_text(EXAMPLE.replace("image_id=ids,", ""))
    assert "have no image_id" in project("run").error
