import json
from unittest.mock import Mock, patch

import numpy as np
import pytest
from blocks import SETTINGS, town, write_photos
from streetnet_platform.assets.definitions import build_definitions

from streetnet_platform.common.compute import Compute
from streetnet_platform.evaluation.scores import AblationScore
from streetnet_platform.experiments.studies import ablations, novel
from streetnet_platform.geolocation.locators import paper
from streetnet_platform.pipeline.home import Home
from streetnet_platform.reports.gallery_studies import ablation_table
from streetnet_platform.settings.geolocation import GeolocationSettings
from streetnet_platform.settings.project import load_settings

pytestmark = pytest.mark.usefixtures("narrow_features")

STUDIES = """locators = "geoprior-paper"
clusters = 8

[galleries.other]
folder = "other"
features = "im2gps"

[studies]
ablations = { galleries = "town" }
novel_places = { trials = 2 }
"""
OPTIONS = GeolocationSettings(atoms=[24, 12], non_zeros=3, clusters=16, dimensions=4)


@pytest.fixture(scope="module", autouse=True)
def _small_svms():
    with patch.object(paper, "SVM_VECTORS", 5000), patch.object(ablations, "SVM_VECTORS", 5000):
        yield


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = town(tmp_path_factory.mktemp("studies"))
    write_photos(project.folder / "other", per_block=3, seed=5)
    project.config.write_text(SETTINGS + STUDIES)
    project.made = project.run()
    return project


def study(project, name):
    return json.loads((project.asset(f"studies/{name}") / "study.json").read_text())


def test_the_ablations_start_from_the_papers_locator_and_are_one_job(project):
    rows = {row["variant"]: row for row in study(project, "ablations")}
    (scored,) = [r for r in project("results", "--json").json[:2] if r["model"] == "geoprior-paper"]
    assert rows["full method"]["within_km"] == pytest.approx(scored["within_km"], abs=0.05)
    assert len(rows) == 18
    assert rows["5 samples a path"]["change"] == 0
    assert rows["no prior"]["change_low"] <= rows["no prior"]["change"] < 0
    assert rows["per-location"]["score"] > 0.8
    definitions = build_definitions(load_settings(project.config), Home(project.home))
    job = definitions.resolve_job_def("ablations").asset_layer.executable_asset_keys
    assert {"galleries/town/shards", "studies/ablations"} <= {key.to_user_string() for key in job}
    assert not any("other" in key.path for key in job)
    parent = project.made["galleries/town/studies/ablations-im2gps"]["mlflow_run_id"]
    client = Home(project.home).tracker().client
    experiment = [client.get_run(parent).info.experiment_id]
    assert len(client.search_runs(experiment, f"tags.mlflow.parentRunId = '{parent}'")) == 18


def test_novel_places_within_and_across_galleries_are_in_the_report(project):
    rows = study(project, "novel-places")
    cases = {"half of town": 2, "half of other": 2, "town, for other": 1, "other, for town": 1}
    assert {row["subject"]: row["trials"] for row in rows} == cases
    assert {row["variant"] for row in rows} == set(novel.METHODS)
    page = (project.asset("report") / "report.html").read_text()
    assert "geodesic only" in page
    assert "town, for other" in page


def patchwork(count=600):
    rng = np.random.default_rng(0)
    cells = np.indices((4, 4)).reshape(2, -1).T[cell := np.arange(count) % 16]
    features = rng.normal(size=(16, 24))[cell] + 0.1 * rng.normal(size=(count, 24))
    return features.astype(np.float32), cells + rng.uniform(0, 0.1, (count, 2))


def test_variants_share_their_stages(monkeypatch):
    features, positions = patchwork()
    cuts, ends = (Mock(wraps=f) for f in (ablations.normalised_cuts, ablations.path_ends))
    monkeypatch.setattr(ablations, "normalised_cuts", cuts)
    monkeypatch.setattr(ablations, "path_ends", ends)
    _, sizes = ablations.ablate(features[99:], features[:99], positions[99:], OPTIONS, Compute())
    assert sorted(call.args[1] for call in cuts.call_args_list) == [
        4,
        16,
        16,
        64,
    ]  # 16 again for another seed
    assert ends.call_count == 1 + len({size.rpartition(",")[0] for size in sizes.values()})


def test_unseen_cells_are_grouped_far_above_chance():
    features, positions = patchwork(640)
    found = novel.halved(novel.Places.of(features, positions, np.arange(640), OPTIONS), OPTIONS, 0)
    assert found["raw features"][0] == 1
    assert found["similarity vectors"][0] > 0.6 > 0.3 > found["chance"][0]
    assert np.median(found["similarity vectors"][1]) < 15 < 100 < np.median(found["chance"][1])
    assert novel.clustering_accuracy([0, 0, 0, 1, 1], [7, 7, 3, 7, 7]) == 0.6


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.2, -0.1, "holds in 1 of 1"), (-0.1, 0.1, "holds in 0 of 1"), (0.1, 0.2, "reversed in 1")],
)
def test_a_claim_holds_only_where_its_interval_says_so(low, high, verdict):
    about = {"size": "", "score": 0.5, "n_test": 1, "within_km": {}}
    change = {"change": (low + high) / 2, "change_low": low, "change_high": high}
    full, without = {"variant": "full method"}, change | {"variant": "no prior"}
    rows = [AblationScore(**about | own) for own in (full, without)]
    (line,) = [line for line in ablation_table(rows)[2] if line[0] == "no prior"]
    assert line[1] == "-14"
    assert line[2].endswith(verdict)
