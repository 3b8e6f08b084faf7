"""A frozen pretrained network from timm."""

from typing import Any

import torch
from torch import Tensor, nn

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.hardware import best_device, fastest_dtype, readers_for
from streetnet_platform.features.checkpoints import read_weights, validate_keys
from streetnet_platform.features.extractor import Extractor
from streetnet_platform.features.timm_loader import load_timm_model
from streetnet_platform.features.weights import backbone_config, loading, weights_file
from streetnet_platform.settings.features import Feature


class FrozenNetwork(Extractor):
    """Runs `network`, which takes images in [0, 1], in the fastest form that the hardware has."""

    # A larger batch outgrows the caches, and its memory is mapped afresh for every layer.
    cpu_batch_pixels = 4 * 224**2

    def __init__(self, feature: Feature, network: nn.Module) -> None:
        super().__init__(feature)
        self.device = best_device()
        self.dtype = fastest_dtype(self.device)
        self.readers = readers_for(self.device)
        self.network = network.eval().to(self.device, self.dtype)
        self.network.to(memory_format=torch.channels_last)
        if (self.device.type, self.dtype) == ("cpu", torch.bfloat16) and feature.size_px <= 224:
            for layer in network.modules():  # on few tokens, plain products beat the fused kernel
                if hasattr(layer, "fused_attn"):
                    vars(layer)["fused_attn"] = False

    def describe(self, pixels: Array) -> Array:
        on_cpu = self.device.type == "cpu"
        at_once = (
            max(1, self.cpu_batch_pixels // self.feature.size_px**2) if on_cpu else len(pixels)
        )
        with torch.inference_mode():
            rows = [
                self.network((part.permute(0, 3, 1, 2) / 255).to(self.dtype))
                for part in torch.from_numpy(pixels).to(self.device).split(at_once)
            ]
        return torch.cat(rows).float().cpu().numpy()


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class _Pooled(nn.Module):
    """A transformer's class token beside its mean patch; any other network's pooled output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        model: Any = self.model
        tokens = model.forward_features(images)
        if prefix := getattr(model, "num_prefix_tokens", 0):
            return torch.cat([tokens[:, 0].float(), tokens[:, prefix:].float().mean(dim=1)], dim=1)
        return torch.as_tensor(model.forward_head(tokens, pre_logits=True))


class Backbone(FrozenNetwork):
    def __init__(self, feature: Feature) -> None:
        name, config = feature.network, backbone_config(feature.network)
        options: dict[str, Any] = {"img_size": feature.size_px} if config.fixed_input_size else {}
        path = weights_file(feature)
        with loading(name, path):
            model, missing_keys = load_timm_model(name, read_weights(path), **options)
            network = nn.Sequential(Normalise(config.mean, config.std), _Pooled(model)).eval()
            # Missing tensors are NaN. They are acceptable only in layers that `_Pooled` skips.
            image = torch.zeros(1, 3, feature.size_px, feature.size_px)
            if missing_keys and network(image).isnan().any():
                validate_keys(missing_keys)
        super().__init__(feature, network)
