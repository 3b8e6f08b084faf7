"""All that a process needs to train a network."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.training.curves import Curves

Batch = tuple[Tensor, Tensor]
PREDICTION_BATCH = 64


@dataclass(frozen=True)
class TrainingJob(Dataset[Batch]):
    build_network: Callable[[], nn.Module]
    build_optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    features: FeatureRows
    targets: Floats  # in units of `spread`
    spread: float
    fold: Fold  # its test rows are for validation
    steps: int
    batch_size: int
    patience: int | None  # of early stopping, if there is any
    seed: int
    folder: Path
    resumable: bool

    @property
    def result(self) -> Path:
        return self.folder / "trained.pt"

    def named(self, curves: Curves) -> Curves:
        """A refit has no real validation, and its training curve is told from the trial's."""
        return curves if self.patience else {"refit_rmse": curves["train_rmse"]}

    def __deepcopy__(self, memo: object) -> Self:
        """Weight averaging copies the Lightning module, which must not copy the data."""
        return self

    def __getitem__(self, rows: Ints) -> Batch:
        inputs = self.features.take(rows).load()
        return torch.from_numpy(inputs), torch.from_numpy(self.targets[rows])


def as_input(inputs: Tensor) -> Tensor:
    """Bytes (n, h, w, 3) become a channels-last float image in [0, 1]; vectors become floats."""
    return inputs.permute(0, 3, 1, 2).float() / 255 if inputs.ndim == 4 else inputs.float()
