import os
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import skimage.feature
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from streetnet_platform.demo.fronts import paint_front
from streetnet_platform.errors import NoWeightsError
from streetnet_platform.features.checkpoints import read_weights
from streetnet_platform.features.classic import load_classic
from streetnet_platform.features.extractor import create_extractor
from streetnet_platform.features.hog import hog
from streetnet_platform.features.keypoints import shared_keypoints
from streetnet_platform.features.sift import bag_of_words
from streetnet_platform.settings.features import Feature


@given(st.integers(0, 10_000), st.sampled_from([2, 256]), st.sampled_from([(16, 16), (37, 26)]))
def test_hog_equals_scikit_images(seed, levels, shape):
    image = np.random.default_rng(seed).integers(0, levels, shape, dtype=np.uint8)
    expected = skimage.feature.hog(image, cells_per_block=(2, 2))
    assert hog(image[None])[0] == pytest.approx(expected, abs=1e-5)


def test_a_bag_of_words_counts_nearest_words_and_skips_padding():
    vocabulary = np.array([np.full(128, 10), np.full(128, 100)], np.float32)
    descriptors = np.zeros((2, 5, 128), np.uint8)
    descriptors[0, :4] = np.array([12, 90, 95, 60])[:, None]
    assert bag_of_words(descriptors, vocabulary) ** 2 == pytest.approx(
        np.array([[0.25, 0.75], [0, 0]])
    )


def layout_of(build):
    """A state dict of the real shapes. Each tensor repeats its own number, so the file is tiny."""
    with torch.device("meta"):
        shapes = build().state_dict()
    return {key: torch.tensor(float(n)).expand(shapes[key].shape) for n, key in enumerate(shapes)}


def places_checkpoint():
    state = layout_of(lambda: torchvision.models.alexnet(num_classes=365))
    state = {key.replace("features.", "features.module."): value for key, value in state.items()}
    return {"state_dict": state, "epoch": 90, "arch": "alexnet", "best_prec1": 47.5}


@pytest.mark.parametrize(
    ("network", "checkpoint", "fc7_position"),
    [
        ("alexnet", lambda: layout_of(torchvision.models.alexnet), 12),
        ("placesnet", places_checkpoint, 12),
        ("vgg16", lambda: layout_of(torchvision.models.vgg16), 28),
        ("vgg16", lambda: layout_of(lambda: timm.create_model("vgg16")), 28),
    ],
)
def test_checkpoints_of_the_real_layouts_load(network, checkpoint, fc7_position):
    torch.save(checkpoint(), "weights.pth.tar", _use_new_zipfile_serialization=network == "vgg16")
    lower, fc7 = load_classic(network, Path("weights.pth.tar"))
    assert [float(p.detach().flatten()[-1]) for p in lower.parameters()] == list(
        range(fc7_position)
    )
    assert fc7.weight.shape == (4096, 4096)
    assert (fc7.weight == fc7_position).all()


def test_an_old_checkpoint_gives_its_tensors_unless_it_is_cut_off():
    shared, path = torch.arange(24.0).view(4, 6), Path("old.pth")
    state = torch.nn.BatchNorm1d(3).state_dict() | {
        "turned": shared.T,
        "part": shared[1:, ::2],
        "half": torch.nn.Parameter(shared.half()),
    }
    torch.save(state, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_weights(path), dict(state), rtol=0, atol=0)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut off"):
        read_weights(path)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("checkpoint", "cause"),
    [
        (places_checkpoint, "Error"),
        (lambda: {"state_dict": Trap()}, "other than tensors"),
        (None, "No such file"),
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_wrong_weights_never_become_random_ones_or_run_code(checkpoint, cause, zipped):
    if checkpoint:
        torch.save(checkpoint(), "weights.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(NoWeightsError, match=rf"weights\.pth.*{cause}"):
        load_classic("alexnet", Path("weights.pth"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["test_vit", "test_convnext"])
def test_a_backbone_from_a_file_agrees_with_plain_timm(name):
    model = timm.create_model(name).eval()
    save_file(model.state_dict(), "weights.safetensors")
    fronts = [paint_front("suburb", 160, seed) for seed in range(2)]
    found = create_extractor(Feature("backbone", 160, name, Path("weights.safetensors"))).describe(
        np.stack(fronts)
    )
    normalise = torchvision.transforms.Normalize
    images = torch.tensor(np.stack(fronts)).permute(0, 3, 1, 2) / 255
    images = normalise(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])(images)
    expected = model.forward_head(model.forward_features(images), pre_logits=True).detach().numpy()
    assert found[:, : expected.shape[1]] == pytest.approx(expected, abs=0.08)


def test_keypoints_tell_the_same_wall_from_another_and_from_nothing():
    scene = skimage.data.astronaut()
    views = [
        scene[:224, 100:324],
        scene[30:254, 140:364],
        scene[280:504, :224],
        0 * scene[:224, :224],
    ]
    first, *others = create_extractor(Feature("keypoints", 224)).describe(np.stack(views))
    same, another, blank = (shared_keypoints(first, other) for other in others)
    assert same > 40
    assert another <= 3
    assert blank == shared_keypoints(others[2], first) == 0
