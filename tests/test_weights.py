"""Weights load strictly, download completely, and are found again after a project is moved."""

import hashlib
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from fakes.server import Fake
from safetensors.torch import load_file, save, save_file
from test_features import layout_of
from towers import write_clip, write_dinov2

from streetnet_platform.errors import NoWeightsError
from streetnet_platform.features import towers, weights
from streetnet_platform.features.backbone import Backbone
from streetnet_platform.features.classic import load_classic
from streetnet_platform.features.relocation import hash_weights_file, relocate_weights
from streetnet_platform.settings.features import CLIP, DINOV2, Feature
from streetnet_platform.settings.geolocation import GeolocationSettings
from streetnet_platform.settings.ranking import RankingSettings

PATH = Path("weights.pth")
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)


def add_prefix(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


def remove_keys(state, prefix):
    return {key: tensor for key, tensor in state.items() if not key.startswith(prefix)}


def load_backbone(name, checkpoint, size_px=160):
    torch.save(checkpoint, PATH)
    return Backbone(Feature("backbone", size_px, name, PATH))


@pytest.mark.parametrize(
    ("name", "wrap_state"),
    [
        ("legacy_seresnet18", lambda state: state),
        ("test_resnet", lambda state: add_prefix(state, "model.")),
        ("test_resnet", lambda state: {"model": add_prefix(state, "module."), "epoch": 3}),
        ("test_resnet", lambda state: {"model_state_dict": add_prefix(state, "_orig_mod.")}),
        (
            "test_vit",
            lambda state: {"state_dict": add_prefix(state, "model.") | {"loss.w": torch.ones(1)}},
        ),
    ],
)
def test_wrapped_checkpoint_sets_every_tensor(name, wrap_state):
    state = timm.create_model(name).state_dict()
    state = {key: tensor + 1 for key, tensor in state.items()}  # unlike any initial value
    loaded_state = load_backbone(name, wrap_state(state)).network[1].model.state_dict()
    for key, tensor in loaded_state.items():
        assert torch.equal(tensor, state[key].to(tensor)), key


@pytest.mark.parametrize(
    ("name", "change_state", "message"),
    [
        ("test_resnet", lambda s: add_prefix(s, "net."), r"missing keys: conv1\.0\.weight.* more"),
        ("test_resnet", lambda s: remove_keys(s, "bn1.running_var"), r"keys: bn1\.running_var\)"),
        ("test_vit", lambda s: remove_keys(s, "blocks.2.norm1.bias"), r"blocks\.2\.norm1\.bias"),
        ("test_vit", lambda s: s | {"blocks.9.w": torch.ones(1)}, r"unexpected keys: blocks\.9"),
        ("test_vit", lambda s: s | {"norm.bias": torch.ones(1)}, r"size mismatch for norm\.bias"),
        ("test_vit", lambda s: {}, "no tensors"),
    ],
)
def test_mismatched_checkpoint_is_refused_by_file_and_key(name, change_state, message):
    with pytest.raises(NoWeightsError, match=rf"weights\.pth.*{message}"):
        load_backbone(name, change_state(timm.create_model(name).state_dict()))


def test_checkpoint_may_lack_layers_that_features_do_not_use():
    state = timm.create_model("test_vit3").state_dict()
    expected = load_backbone("test_vit3", state).describe(np.zeros((1, 160, 160, 3), np.uint8))
    backbone = load_backbone("test_vit3", remove_keys(state, ("attn_pool.", "head.")))
    assert np.array_equal(backbone.describe(np.zeros((1, 160, 160, 3), np.uint8)), expected)


def run_int8_encoder(encoder):
    if encoder == "text":
        return towers.clip_text(Feature("backbone", 64, CLIP, PATH))(["a photo"]).numpy()
    return towers.Int8Backbone(Feature("backbone", 64, encoder, PATH)).describe(PIXELS)


@pytest.mark.parametrize(
    ("encoder", "removed_prefixes"),
    [
        (DINOV2, ["blocks.0.", "blocks.1.", "blocks.1.ls2.gamma", "norm.bias"]),
        (CLIP, ["visual.transformer.resblocks.0.mlp.c_fc.", "visual.ln_pre.weight"]),
        ("text", ["transformer.", "ln_final.", "text_projection", "visual.proj"]),
    ],
)
def test_int8_encoders_unwrap_and_load_strictly(encoder, removed_prefixes, monkeypatch):
    (write_dinov2 if encoder == DINOV2 else write_clip)(Path("source.safetensors"))
    state = load_file("source.safetensors")
    monkeypatch.setitem(towers.PUBLISHED_DEPTHS, 128, 2 if encoder == DINOV2 else 1)
    torch.save(state, PATH)
    expected = run_int8_encoder(encoder)
    torch.save({"state_dict": add_prefix(state, "model.module.")}, PATH)
    assert np.array_equal(run_int8_encoder(encoder), expected)
    for prefix in removed_prefixes:
        torch.save(remove_keys(state, prefix), PATH)
        with pytest.raises(NoWeightsError, match=rf"weights\.pth \(missing keys?: '?{prefix}"):
            run_int8_encoder(encoder)


def test_fc6_network_unwraps_and_loads_strictly():
    state = layout_of(torchvision.models.alexnet)
    torch.save(add_prefix(state, "model."), PATH)
    assert (load_classic("alexnet", PATH)[1].bias == 13).all()
    torch.save(remove_keys(state, "features.3.bias"), PATH)
    with pytest.raises(NoWeightsError, match=r"weights\.pth \(missing keys: features\.3\.bias\)"):
        load_classic("alexnet", PATH)


class WeightsServer(Fake):
    """Serves `content` at any path, with the headers of the Hugging Face hub."""

    def __init__(self, content):
        self.content, self.is_truncating = content, False

    def __enter__(self):
        super().__enter__()
        handler_class = self.server.RequestHandlerClass
        handler_class.do_HEAD = handler_class.do_GET
        return self

    def _serve(self, handler):
        self.requests.append(handler.command)
        handler.send_response(200)
        handler.send_header("Content-Length", len(self.content))
        handler.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        handler.send_header("X-Repo-Commit", "a" * 40)
        handler.end_headers()
        if handler.command == "GET":
            handler.wfile.write(self.content[:-100] if self.is_truncating else self.content)
        handler.close_connection = True


@pytest.fixture
def local_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)


def assert_truncated_cache_is_replaced(feature, server):
    path = weights.weights_file(feature)
    assert path.read_bytes() == server.content
    path.write_bytes(server.content[:-100])
    assert weights.weights_file(feature).read_bytes() == server.content
    server.requests.clear()
    assert weights.weights_file(feature) == path
    assert not server.requests


@pytest.mark.usefixtures("local_caches")
@pytest.mark.parametrize("is_zip", [True, False])
def test_truncated_web_download_is_never_kept(is_zip, monkeypatch):
    torch.save(
        {"w": torch.ones(999)}, stream := io.BytesIO(), _use_new_zipfile_serialization=is_zip
    )
    feature = Feature("fc6", 224, "alexnet")
    with WeightsServer(stream.getvalue()) as server:
        monkeypatch.setitem(weights.SOURCES, "alexnet", f"{server.url}/alexnet.pth")
        server.is_truncating = True
        with pytest.raises(NoWeightsError, match="truncated"):
            weights.weights_file(feature)
        assert not list(Path("torch/hub/checkpoints").iterdir())
        server.is_truncating = False
        assert_truncated_cache_is_replaced(feature, server)


@pytest.mark.usefixtures("local_caches")
def test_truncated_file_in_the_hub_cache_is_downloaded_again(monkeypatch):
    with WeightsServer(save({"w": torch.ones(999)})) as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        assert_truncated_cache_is_replaced(Feature("backbone", 224, DINOV2), server)


@pytest.mark.parametrize("path", ["nets/a.pth", "../shared/a.pth", "/data/a.pth"])
def test_cache_keys_do_not_depend_on_the_project_directory(path):
    def compute_keys(directory, weights_path):
        context, table = {"folder": Path(directory).resolve()}, {"weights": weights_path}
        ranking = RankingSettings.model_validate({"streetnet_plus": table}, context=context)
        copied = RankingSettings.model_validate(ranking.model_dump(), context=context)
        gallery = GeolocationSettings.model_validate(table, context=context)
        features = [r.options("streetnet-plus").feature() for r in (ranking, copied)]
        (name,) = {feature.name for feature in [*features, gallery.feature("backbone")]}
        return name, str(ranking.recipe("streetnet-plus"))

    assert compute_keys("old", path) == compute_keys("deeper/new", path)
    assert compute_keys("old", path)[0] != compute_keys("old", "other/a.pth")[0]


def test_stored_card_finds_its_weights_after_a_move_or_a_copy(tmp_path):
    (tmp_path / "old/nets").mkdir(parents=True)
    save_file({"w": torch.ones(1)}, old_path := tmp_path / "old/nets/a.safetensors")
    unhashed_card = {"options": {"weights": str(old_path)}}
    card = unhashed_card | {"weights_hash": hash_weights_file(old_path)}
    new_path = shutil.copytree("old", tmp_path / "new") / "nets/a.safetensors"

    def find_path(card, model_directory):
        return Path(relocate_weights(card, Path(model_directory))["options"]["weights"])

    old_path.write_bytes(b"other weights")
    assert find_path(card, "new/home/model") == new_path
    shutil.rmtree("old")
    assert find_path(unhashed_card, "new/home/model") == new_path
    GeolocationSettings(weights=new_path)
    assert find_path(card, "external-home/model").read_bytes() == new_path.read_bytes()
    assert find_path(card | {"weights_hash": "0" * 20}, "external-home/model") == old_path
