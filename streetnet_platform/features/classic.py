"""The paper's three pretrained networks, cut after their first fully connected layer."""

from pathlib import Path

import torch
import torchvision
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from streetnet_platform.features.backbone import FrozenNetwork, Normalise
from streetnet_platform.features.checkpoints import Weights, read_weights, validate_keys
from streetnet_platform.features.pooling import GridAverage
from streetnet_platform.features.weights import loading, weights_file
from streetnet_platform.settings.features import Feature

N_CLASSES = {"alexnet": 1000, "placesnet": 365, "vgg16": 1000}
FC_UNITS = 4096
# timm stores VGG's fully connected layers as convolutions, under other names.
TIMM_NAMES = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


def load_classic(network: str, weights: Path | None) -> tuple[nn.Sequential, nn.Linear]:
    """The layers from an image in [0, 1] to fc6's activations, and the layer fc7.

    Loading is strict: no layer is ever left with random weights.
    """
    build = torchvision.models.vgg16 if network == "vgg16" else torchvision.models.alexnet
    with torch.device("meta"):
        model = build(num_classes=N_CLASSES[network])
    path = weights_file(Feature("fc6", 0, network, weights))
    with loading(network, path):
        state = _as_torchvision(read_weights(path))
        validate_keys(*model.load_state_dict(state, strict=False, assign=True))
    fc6, fc7, _ = (layer for layer in model.classifier if isinstance(layer, nn.Linear))
    normalise = Normalise(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    return nn.Sequential(
        normalise,
        model.features,
        GridAverage(model.avgpool.output_size[0]),
        nn.Flatten(),
        fc6,
        nn.ReLU(),
    ), fc7


def _as_torchvision(state: Weights) -> Weights:
    converted = {}
    for key, tensor in state.items():
        # Places365 was trained with `features` alone inside a DataParallel.
        layer, _, part = key.replace(".module.", ".").rpartition(".")
        if layer in TIMM_NAMES:
            layer, tensor = TIMM_NAMES[layer], tensor.flatten(1) if tensor.ndim == 4 else tensor
        converted[f"{layer}.{part}"] = tensor.float().contiguous()
    return converted


class Fc6(FrozenNetwork):
    cpu_batch_pixels = 16 * 224**2  # each batch reads all of fc6's weights

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature, load_classic(feature.network, feature.weights)[0])
