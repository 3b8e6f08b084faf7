"""StreetNet on the real Cambridge photos and labels, beside a plain Lightning loop.

The peer has our network, optimiser, augmentation, precision and memory layout.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.harness import DATA, Comparison, Scratch, scratch, timed
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.hardware import best_device, fastest_dtype
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.store import FeatureRows, compute_features
from streetnet_platform.imagery.shards import INDEX_FILE
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.streetnet import RHO, StreetNet
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.ranking.training.job import as_input
from streetnet_platform.ranking.training.loop import PRECISIONS, VALIDATIONS, augmented
from streetnet_platform.settings.ranking import StreetNetSettings

EXAMPLE = Path(__file__).parents[1] / "docs/examples/cambridge.toml"


def cambridge_settings() -> str:
    """The example's city, without its models and studies."""
    return EXAMPLE.read_text().replace("../../../shared/data", str(DATA)).split("[ranking]")[0]


def run() -> Iterator[Comparison]:
    with scratch(cambridge_settings()) as project:
        project.seconds("run", "--until", "labels")
        labels = LabelSet.read_labelled(project.home.asset("cambridge-300/labels"))
        (fold,) = labels.splitter(0, seed=0).folds("random")
        yield _compare(
            project, labels, fold, StreetNetSettings(max_steps=600, patience=VALIDATIONS)
        )


def _compare(
    project: Scratch, labels: LabelSet, fold: Fold, options: StreetNetSettings
) -> Comparison:
    """Both sides start from decoded pixels. Each is timed to its first validation at the goal."""
    shards, folder = project.home.asset("cambridge/shards"), project.folder / "pixels"
    folder.mkdir()
    index, _ = compute_features(options.feature(), shards, folder, "", Compute())
    index.to_parquet(folder / INDEX_FILE)
    features = FeatureRows.read(folder, labels.images["image_id"])
    views = Views(*np.zeros((3, len(features))), features)

    def ours() -> list[float]:
        network = create_ranker(StreetNet, options)
        _, curves = network.train_once(views, labels.counts, fold, options.max_steps, True)
        return [rmse for _, rmse in curves["validation_rmse"]]

    pixels = torch.from_numpy(features.load())
    # First, since our training changes how the whole process allocates memory.
    peer_s, peer_rmses = timed(lambda: _plain(pixels, labels, fold, options), 1)
    ours_s, our_rmses = timed(ours, 1)
    goal = max(min(peer_rmses), min(our_rmses))
    ours_share, peer_share = (
        (np.argmax(np.array(each) <= goal) + 1) / len(each) for each in (our_rmses, peer_rmses)
    )
    work = f"Train StreetNet to a validation RMSE of {goal:.4f} ({peer_s / ours_s:.2f}× a step)"
    return Comparison(work, "Lightning", ours_share * ours_s, peer_share * peer_s, 2)


class _Plain(pl.LightningModule):
    def __init__(self, options: StreetNetSettings, n_types: int) -> None:
        super().__init__()
        self.network = create_ranker(StreetNet, options).build_network(n_types)
        self.rate, self.errors, self.rmses = options.learning_rate, [], []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adadelta(self.parameters(), self.rate, RHO)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.mse_loss(
            self.network(as_input(augmented(batch[0]))).float(), batch[1]
        ).sqrt()

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.errors.append(self.network(as_input(batch[0])) - batch[1])

    def on_validation_epoch_end(self) -> None:
        self.rmses.append(float(torch.cat(self.errors).square().mean().sqrt()))
        self.errors = []


def _plain(
    pixels: torch.Tensor, labels: LabelSet, fold: Fold, options: StreetNetSettings
) -> list[float]:
    torch.manual_seed(0)
    departures = torch.tensor(labels.shares - labels.shares.mean(axis=0), dtype=torch.float32)
    spread = float(departures.std())
    training, validation = (
        DataLoader(
            TensorDataset(pixels[rows], departures[rows] / spread), options.batch_size, shuffle
        )
        for rows, shuffle in ((fold.train, True), (fold.test, False))
    )
    with warnings.catch_warnings(action="ignore"):
        trainer = pl.Trainer(
            accelerator=best_device().type,
            devices=1,
            precision=PRECISIONS[fastest_dtype(best_device())],
            max_steps=options.max_steps,
            val_check_interval=options.max_steps // VALIDATIONS,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            barebones=True,
        )
        trainer.fit(task := _Plain(options, len(labels.types)), training, validation)
    return [spread * rmse for rmse in task.rmses]
