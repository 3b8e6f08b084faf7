"""Odd names, odd values and refusals give a result or one plain message."""

import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import pandas as pd
import pytest
import timm
from safetensors.torch import save_file
from support import photo_city

from streetnet_platform.features.backbone import Backbone
from streetnet_platform.settings.features import Feature


@pytest.fixture
def city(tmp_path):
    return photo_city(tmp_path, striped=True)


pytestmark = pytest.mark.figures


def test_odd_names_of_photos_and_offences_stay_text(city, recwarn):
    latin = Path(os.fsdecode(b"photos/caf\xe9.jpg"))
    Path("photos/0.jpg").rename(latin)
    pd.read_csv("photos/photos.csv").replace("0.jpg", "café.jpg").to_csv("photos/photos.csv")
    names = {"theft": "盗窃", "burglary": "A\x1b[2J\x9b31m"}
    pd.read_csv("crimes.csv").replace(names).to_csv("crimes.csv", index=False)
    city.edit("models = []", 'models = "rls-hog"\nrls-hog.image_px = 16')
    assert city.run()["town/shards"]["dagster/row_count"] == 100
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
    for said in (
        city("crimes", "crimes.csv", "--city", "town"),
        city("rank", latin, "--out", "o.csv"),
    ):
        assert "盗窃" in said.out
        assert not {"\x1b", "\x9b"} & set(said.out.encode().decode())
    assert pd.read_csv("o.csv").dropna()["file"].tolist() == ["photos/café.jpg"]


def test_a_crime_file_whose_name_is_not_utf8_is_named(city):
    Path("crimes.csv").rename(os.fsdecode(b"crimes-d\xe9c.csv"))
    assert "c.csv: rename it" in city("run").error


@pytest.mark.parametrize(
    "key",
    [
        "cities.town.viewpoints.samples_per_crime",
        "cities.town.viewpoints.sigma_m",
        "cities.town.radii_ft",
        "cities.town.network.timeout_s",
        "ranking.rls-sift.words",
        "ranking.streetnet.learning_rate",
        "geolocation.samples_per_path",
        "compute.training_processes",
    ],
)
def test_an_absurd_value_is_refused_by_name(city, key):
    preset = 'cities.town.preset = "demo"'
    city.config.write_text(f"{preset}\n{key} = 1000000000000")
    assert key.rpartition(".")[2] in city("run").error


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_from_mlflow_names_the_variables_to_set(city, status):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        city.add(f'[tracking]\nurl = "http://127.0.0.1:{server.server_port}"')
        errors = [city(*command).error for command in (["run"], ["rank", "photos/0.jpg"])]
        server.shutdown()
    assert all("MLFLOW_TRACKING_PASSWORD" in error for error in errors)


def test_cached_weights_are_used_without_asking_the_hub(monkeypatch):
    name, cache = "test_convnext.r160_in1k", Path("hub").resolve()
    (snapshot := cache / f"models--timm--{name}/snapshots/{'a' * 40}").mkdir(parents=True)
    (refs := snapshot.parents[1] / "refs").mkdir()
    (refs / "main").write_text(snapshot.name)
    save_file(timm.create_model(name).state_dict(), snapshot / "model.safetensors")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a request was made"))
    assert Backbone(Feature("backbone", 32, name)).network
