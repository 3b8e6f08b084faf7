"""The 8-bit backbones, beside timm's networks in float32."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch.nn import functional
from towers import WIDTH, write_clip, write_dinov2

from streetnet_platform.demo.fronts import paint_front
from streetnet_platform.errors import NoWeightsError
from streetnet_platform.features.towers import ClipImage, Dinov2, Int8Backbone, clip_text
from streetnet_platform.features.transformer import rotation
from streetnet_platform.settings.features import CLIP, DINOV2, Feature

FILE = Path("weights.safetensors")


@pytest.fixture(params=["with integer kernels", "as on a GPU"])
def _either_kernel(request, monkeypatch):
    if request.param == "as on a GPU":
        monkeypatch.setattr("torch.cpu.get_capabilities", dict)


def fronts(size_px):
    return np.stack([paint_front("suburb", size_px, seed) for seed in range(9)])


def assert_alike(found, model, images, tower):
    normalised = (images / 255 - torch.tensor(tower.MEAN)) / torch.tensor(tower.STD)
    tokens = model.forward_features(normalised.permute(0, 3, 1, 2)).detach()
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
    error = torch.tensor(found[:, : 2 * WIDTH]) - expected
    assert error.norm() < 0.15 * (expected - expected.mean(dim=0)).norm()


@pytest.mark.usefixtures("_either_kernel")
def test_dinov2_agrees_with_timm_on_the_shrunk_patches():
    model, pixels = write_dinov2(FILE), fronts(64)
    found = Int8Backbone(Feature("backbone", 64, DINOV2, FILE)).describe(pixels)
    patches = torch.tensor(pixels).float().view(9, 4, 16, 4, 16, 3).permute(0, 1, 3, 5, 2, 4)
    shrunk = functional.interpolate(patches.flatten(0, 2), 14, mode="bicubic", antialias=True)
    images = shrunk.view(9, 4, 4, 3, 14, 14).permute(0, 1, 4, 2, 5, 3).reshape(9, 56, 56, 3)
    assert_alike(found, model, images, Dinov2)


@pytest.mark.usefixtures("_either_kernel")
def test_clip_agrees_with_timm():
    sizes = {"embed_dim": WIDTH, "num_heads": 2, "depth": 1, "mlp_ratio": 1, "num_classes": 32}
    model = timm.create_model("vit_base_patch32_clip_quickgelu_224", **sizes).eval()
    model.load_state_dict(checkpoint_filter_fn(write_clip(FILE), model))
    found = Int8Backbone(Feature("backbone", 224, CLIP, FILE)).describe(pixels := fronts(224))
    assert_alike(found, model, torch.tensor(pixels), ClipImage)


def test_a_photo_or_a_sentence_is_described_alike_in_any_company():
    write_clip(FILE)
    feature, pixels, threads = (
        Feature("backbone", 224, CLIP, FILE),
        fronts(224),
        torch.get_num_threads(),
    )
    backbone, text = Int8Backbone(feature), clip_text(feature)
    torch.set_num_threads(2)
    together = backbone.describe(pixels)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert backbone.describe(pixels[8:]) == pytest.approx(together[8:], abs=0.02)
    sentences = text(["a photo taken in sydney", "paris", "a photo taken in paris"])
    assert sentences[2].numpy() == pytest.approx(text(["a photo taken in paris"])[0], abs=0.01)
    assert sentences[0] @ sentences[2] < 0.99


def test_the_rotation_commutes_with_a_layer_norm():
    turn, values = rotation(WIDTH), torch.randn(5, WIDTH) + 3
    turned = functional.layer_norm(values @ turn, [WIDTH])
    assert torch.allclose(turned @ turn.T, functional.layer_norm(values, [WIDTH]), atol=1e-4)
    assert turn.abs().max() < 0.5


def test_another_networks_weights_are_refused():
    write_clip(FILE)
    with pytest.raises(NoWeightsError, match="dinov2-int8 could not be loaded"):
        Int8Backbone(Feature("backbone", 64, DINOV2, FILE))
