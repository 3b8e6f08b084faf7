"""StreetNet (the paper's section 4.1). The layer sizes are ours; docs/models.md lists them."""

import torch
from torch import nn

from streetnet_platform.features.pooling import GridAverage
from streetnet_platform.ranking.models.network import NetworkRanker

CHANNELS = (16, 32, 64, 64)
POOLED_SIDE = 4
HIDDEN_UNITS = (256, 64)
RHO = 0.9


class StreetNet(NetworkRanker):
    def build_network(self, n_types: int) -> nn.Module:
        layers: list[nn.Module] = []
        for inputs, outputs in zip((3, *CHANNELS), CHANNELS, strict=False):
            # Pooling first leaves a quarter of the work for the normalisation and the ReLU.
            layers += [
                nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
                nn.MaxPool2d(2),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            ]
        layers += [GridAverage(POOLED_SIDE), nn.Flatten(), nn.Dropout(0.25)]
        widths = (CHANNELS[-1] * POOLED_SIDE**2, *HIDDEN_UNITS)
        for inputs, outputs in zip(widths, HIDDEN_UNITS, strict=False):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        network = nn.Sequential(*layers, nn.Linear(widths[-1], n_types))
        return network.to(memory_format=torch.channels_last)

    def build_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adadelta(network.parameters(), self.options.learning_rate, RHO)
