"""Adaptive average pooling that runs on any device. Apple's has it only for sizes that divide."""

import torch
from torch import Tensor, nn


class GridAverage(nn.Module):
    """Gives what `nn.AdaptiveAvgPool2d(side)` does, for square maps."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        if (size := maps.shape[-1]) % self.side == 0:
            return maps if size == self.side else nn.functional.avg_pool2d(maps, size // self.side)
        means = nn.functional.adaptive_avg_pool1d(torch.eye(size), self.side)
        grid = maps.reshape(-1, size**2) @ torch.kron(means, means).to(maps)
        return grid.view(*maps.shape[:2], self.side, self.side)
