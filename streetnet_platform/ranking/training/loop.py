"""The Lightning loop. One of its "epochs" is the steps between two validations."""

import itertools
import logging
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning.callbacks import EarlyStopping, WeightAveraging
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from streetnet_platform.common.arrays import Ints
from streetnet_platform.common.files import atomic_write, replace_durably, write_json
from streetnet_platform.common.hardware import best_device, fastest_dtype, keep_freed_memory
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.errors import InputError
from streetnet_platform.ranking.training.batches import BatchPlan
from streetnet_platform.ranking.training.curves import CURVES_FILE
from streetnet_platform.ranking.training.job import PREDICTION_BATCH, Batch, TrainingJob, as_input

VALIDATIONS = 12
AVERAGING_DECAY = 0.95
MAX_SHIFT = 1 / 16
# Checkpoints are skipped where writing them would take more than this share of the time.
CHECKPOINT_SHARE = 0.03
CHECKPOINT_FILE = "last.ckpt"
GPU_READERS = 4
PRECISIONS: dict[torch.dtype, Any] = {
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
    torch.float32: "32-true",
}


for _name in ("pytorch_lightning", "lightning_fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)


def train(job: TrainingJob, distributed: bool = False) -> None:
    """Go on from the job's checkpoint, if it has one, and write its result."""
    keep_freed_memory()
    device, checkpoint = best_device(), job.folder / CHECKPOINT_FILE
    ranks, ranks_here = (
        (int(os.environ[name]) if distributed else 1) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE")
    )
    if device.type != "cpu" and ranks_here > (found := torch.accelerator.device_count()):
        raise InputError(f"{ranks_here} training processes need a GPU each, and there are {found}.")
    interval = max(1, job.steps // VALIDATIONS)
    # One step's weights are too noisy to stop early on, so their moving average is validated.
    averaging = WeightAveraging(multi_avg_fn=_moving_average)
    stopping = [EarlyStopping("validation_rmse", patience=job.patience)] if job.patience else []
    host = TorchElasticEnvironment if distributed else LightningEnvironment
    with progress_bar("Training", job.steps) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.index and not distributed else ranks_here,
            num_nodes=ranks // ranks_here,
            strategy="ddp" if distributed else "auto",
            plugins=[host()],
            use_distributed_sampler=False,
            precision=PRECISIONS[fastest_dtype(device)],
            max_epochs=job.steps // interval,
            callbacks=[averaging, *stopping],
            num_sanity_val_steps=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        task = _RankingTask(job, interval, advance)
        trainer.fit(task, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    if trainer.is_global_zero:
        with atomic_write(job.result) as temporary:
            torch.save((task.network.state_dict(), job.named(task.curves)), temporary)
        checkpoint.unlink(missing_ok=True)


def _moving_average(averaged: list[Tensor], latest: list[Tensor], count: Tensor) -> None:
    """Exponential, with a decay that warms up so that the random start fades."""
    decay = min(AVERAGING_DECAY, int(count) / (int(count) + 8))
    get_ema_multi_avg_fn(decay)(averaged, latest, count)


class _RankingTask(pl.LightningModule):
    def __init__(self, job: TrainingJob, interval: int, advance: Callable[[int], None]) -> None:
        super().__init__()
        self.job, self.interval, self.advance = job, interval, advance
        torch.manual_seed(job.seed)
        self.network = job.build_network()
        self.curves: dict[str, list[tuple[int, float]]] = {"train_rmse": [], "validation_rmse": []}
        self.losses: list[Tensor] = []
        self.errors: list[Tensor] = []
        self.next_checkpoint_s = 0.0

    @property
    def steps_validated(self) -> int:
        return len(self.curves["validation_rmse"]) * self.interval

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.job.build_optimizer(self.network)

    def train_dataloader(self) -> DataLoader[Batch]:
        job, rows = self.job, self.job.fold.train
        ranks = self.global_rank, self.trainer.world_size
        plan = BatchPlan(rows, job.features.part[rows], job.batch_size, job.seed, *ranks)
        return self._loader(_BatchesToNextValidation(plan, self))

    def val_dataloader(self) -> DataLoader[Batch]:
        rows = self.job.fold.test
        return self._loader(np.array_split(rows, -(-len(rows) // PREDICTION_BATCH)))

    def _loader(self, batches: Any) -> DataLoader[Batch]:
        """A GPU is kept fed by readers that work ahead. On a CPU they would only take its cores."""
        on_gpu = self.device.type == "cuda"
        # A Dask worker under its nanny is a daemon, which may start no process.
        readers = GPU_READERS if on_gpu and not multiprocessing.current_process().daemon else 0
        return DataLoader(
            self.job,
            batch_size=None,
            sampler=batches,
            num_workers=readers,
            persistent_workers=bool(readers),
            # Any other start would import PyTorch, and the user's script, again in each reader.
            multiprocessing_context="fork" if readers else None,
            pin_memory=on_gpu,
            generator=torch.Generator(),  # or it would draw from the one that training uses
        )

    def on_train_epoch_start(self) -> None:
        entropy = [self.job.seed, self.steps_validated, self.global_rank]
        torch.manual_seed(int(np.random.default_rng(entropy).integers(2**63)))

    def training_step(self, batch: Batch) -> Tensor:
        inputs, targets = batch
        scores = self.network(as_input(augmented(inputs))).float()
        loss = (nn.functional.mse_loss(scores, targets) + 1e-12).sqrt()
        self.losses.append(loss.detach())
        self.advance(1)
        return loss

    def validation_step(self, batch: Batch) -> None:
        inputs, targets = batch
        self.errors.append(self.network(as_input(inputs)).float() - targets)

    def on_validation_epoch_end(self) -> None:
        own = [torch.cat(self.errors).square().mean().sqrt(), torch.stack(self.losses).mean()]
        means = self.trainer.strategy.reduce(torch.stack(own))
        rmse, train_rmse = (self.job.spread * means).tolist()
        self.losses, self.errors = [], []
        self.log("validation_rmse", rmse)
        self.curves["validation_rmse"].append((self.global_step, rmse))
        self.curves["train_rmse"].append((self.global_step, train_rmse))
        if self.job.resumable and self.trainer.is_global_zero:
            write_json(self.job.folder / CURVES_FILE, self.job.named(self.curves))

    def on_train_epoch_end(self) -> None:
        trainer, started_s = self.trainer, time.monotonic()
        due = started_s >= self.next_checkpoint_s and not trainer.should_stop
        if self.job.resumable and trainer.strategy.broadcast(due):
            # Lightning moves its file in from another disk, which a kill can cut short.
            trainer.save_checkpoint(written := self.job.folder / f".{os.getpid()}.ckpt", False)
            if trainer.is_global_zero:
                replace_durably(written, self.job.folder / CHECKPOINT_FILE)
            self.next_checkpoint_s = started_s + (time.monotonic() - started_s) / CHECKPOINT_SHARE

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = self.curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves = checkpoint["curves"]
        self.advance(self.steps_validated)


@dataclass(frozen=True)
class _BatchesToNextValidation:
    plan: BatchPlan
    task: _RankingTask

    def __len__(self) -> int:
        return self.task.interval

    def __iter__(self) -> Iterator[Ints]:
        return itertools.islice(self.plan.from_step(self.task.steps_validated), len(self))


def augmented(inputs: Tensor) -> Tensor:
    """Mirror half of a batch of images, and slide them all a little sideways, on their device."""
    if inputs.ndim != 4:
        return inputs
    half, reach = len(inputs) // 2, int(inputs.shape[2] * MAX_SHIFT)
    mirrored = torch.cat([inputs[:half].flip(2), inputs[half:]])
    return mirrored.roll(int(torch.randint(-reach, reach + 1, ())), dims=2)
