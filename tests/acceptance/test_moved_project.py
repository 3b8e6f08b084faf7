"""A project with `weights` files is moved, and then its gallery gets another split."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from support import Project, photo_city

from streetnet_platform.galleries.gallery import Gallery

GALLERY_SETTINGS = """
streetnet-plus = { backbone = "test_vit", weights = "nets/net.pth", image_px = 32 }

[galleries.trips]
folder = "photos"
thresholds_km = [0.2, 1]
folds = 1
keypoints = false

[geolocation]
locators = ["geoprior", "multimodal-paper"]
backbone = "test_vit"
weights = "nets/net.pth"
atoms = [16, 8]
non_zeros = 2
topics = 8
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The project after its move, with the answers that it gave before."""
    original = photo_city(tmp_path_factory.mktemp("original"))
    original.edit("models = []", 'models = ["streetnet-plus"]')
    original.add(GALLERY_SETTINGS)
    listing = pd.read_csv(listing_path := original.folder / "photos/photos.csv")
    listing.assign(tags=[f"row{i // 10} column{i % 10}" for i in listing.index]).to_csv(
        listing_path, index=False
    )
    (original.folder / "nets").mkdir()
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), original.folder / "nets/net.pth")
    original.run()
    query_path = shutil.copy(original.folder / "photos/0.jpg", tmp_path_factory.mktemp("query"))
    answers = {name: original(name, query_path, "--json").json for name in ("rank", "locate")}
    moved = Project(original.folder.rename(tmp_path_factory.mktemp("moved") / "project"))
    moved.query_path, moved.answers = query_path, answers
    return moved


def test_moved_project_answers_and_recomputes_nothing(project):
    for command, expected in project.answers.items():
        assert project(command, project.query_path, "--json").json == expected
    assert project.run() == {}
    assert project("export", "exported").code == 0
    model_directory = next(Path("exported/models").glob("town*"))
    assert (model_directory / "weights.pth").is_file()
    (answer,) = project("rank", project.query_path, "--model", model_directory, "--json").json
    assert answer["ranking"] == project.answers["rank"][0]["ranking"]


@pytest.mark.parametrize(
    ("rows_key", "prior_key", "modality"),
    [("vectors", "prior", "image"), ("modalities", "modalities/tags-prior", "tags")],
)
def test_prior_is_fitted_without_validation_rows(project, rows_key, prior_key, modality):
    gallery = Gallery.load(project.asset(f"galleries/trips/{rows_key}"))
    expected = gallery.vectors[modality][gallery.select_encoder_rows(modality, 0)].mean(axis=0)
    with np.load(project.asset(f"galleries/trips/{prior_key}/prior-0.npz")) as prior:
        assert prior["centre_"] == pytest.approx(expected, abs=1e-5)


def test_champions_tie_with_their_own_method_under_another_seed(project):
    project.add("seed = 1")
    materialized = project.run()
    for key in ("galleries/trips/default", "galleries/trips/default-multimodal"):
        assert materialized[key]["promoted"]
        assert "+0.00 [0.00, 0.00] (version 1 was refitted" in materialized[key]["decision"]
