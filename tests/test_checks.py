"""Each blocking check can fail, and one that had nothing to inspect does not pass."""

from dataclasses import replace

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from blocks import town
from support import Project, photo_city

from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.evaluation.stored_splits import StoredSplits
from streetnet_platform.galleries import gallery, multimodal
from streetnet_platform.streets import viewpoints


def checks(project):
    """(asset, check) -> whether it passed, in the latest run."""
    with project.instance() as instance:
        events = instance.all_logs(
            instance.get_run_ids()[0], dg.DagsterEventType.ASSET_CHECK_EVALUATION
        )
    found = (event.dagster_event.event_specific_data for event in events)
    return {(each.asset_key.path[-1], each.check_name): each.passed for each in found}


def test_perpendicular(tmp_path, monkeypatch):
    (project := Project(tmp_path)).config.write_text('[cities.town]\npreset = "demo"')
    monkeypatch.setitem(viewpoints.TURNS_DEG, "perpendicular", (-90, 88))
    assert "800 headings are askew" in project("run").error
    assert checks(project)["viewpoints", "perpendicular"] is False


def test_label_coverage_and_window_covered(tmp_path):
    project = photo_city(tmp_path)
    project.edit("2020-07-01", "2021-02-01")
    project.edit("radii_ft", "min_crimes = 5\nradii_ft")
    project.run("--until", "labels")
    assert checks(project)["labels", "window_covered"] is False
    project.edit("2021-02-01", "2024-02-01")
    assert "miss every photo's window" in project("run").error
    assert checks(project)["labels", "label_coverage"] is False


def test_no_leakage_between_places(tmp_path, monkeypatch):
    project = photo_city(tmp_path)
    project.edit("[300]", "[400]")
    monkeypatch.setattr(Splitter, "buffered", Splitter._against_rest)
    assert "may share crimes" in project("run").error
    assert checks(project)["splits", "no_leakage"] is False


def test_models_use_the_folds_that_were_checked(tmp_path, monkeypatch):
    project, made = photo_city(tmp_path), StoredSplits.of

    def without_a_fold(*arguments):
        splits = made(*arguments)
        return replace(splits, table=splits.table.drop(columns="spatial_4"))

    monkeypatch.setattr(StoredSplits, "of", without_a_fold)
    rows = project("run", "--json").json
    roles = pd.read_parquet(project.asset("town-300/splits") / "splits.parquet")
    assert rows[0]["n_test"] == (roles.filter(like="spatial") == "test").to_numpy().sum() < 100


@pytest.mark.parametrize(
    ("module", "name", "asset"),
    [(gallery, "folds_of", "vectors"), (multimodal, "_folds", "modalities")],
)
def test_no_leakage_between_groups(tmp_path, monkeypatch, module, name, asset):
    project = town(tmp_path)
    project.add('locators = "tfidf"\ntopics = 8')
    pd.read_csv("photos/photos.csv").assign(tags="a b").to_csv("photos/photos.csv", index=False)
    monkeypatch.setattr(module, name, lambda rows, *_: -np.sign(np.arange(len(rows)) % 5))
    assert "groups are on both sides" in project("run").error
    assert checks(project)[asset, "no_leakage"] is False


def test_nothing_to_inspect_is_no_pass(tmp_path):
    project = photo_city(tmp_path, side=6)
    project.edit("[300]", "[1500]")
    project.add('[galleries.town]\nfolder = "photos"\nfeatures = "im2gps"')
    project.add('[geolocation]\nlocators = "tfidf"')
    pd.read_csv("photos/photos.csv").assign(tags="").to_csv("photos/photos.csv", index=False)
    made = project.run()
    assert "not run" in made["galleries/town/modalities"]["summary"]
    assert "no spatial split" in made["town-1500/splits"]["summary"]
    assert {asset for asset, check in checks(project) if check == "no_leakage"} == {"vectors"}
