"""What every ranker that is a network shares."""

import hashlib
import math
import tempfile
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.files import digest
from streetnet_platform.common.hardware import best_device, fastest_dtype
from streetnet_platform.common.state import State
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.features.weights import Weights
from streetnet_platform.ranking.ranker import Ranker, Views, as_shares
from streetnet_platform.ranking.training.curves import Curves
from streetnet_platform.ranking.training.job import PREDICTION_BATCH, TrainingJob, as_input

MAX_VALIDATION_IMAGES = 2000


class NetworkRanker(Ranker):
    """Early stopping on the first validation fold finds how many passes to make. The network is
    then trained afresh for as many, on all the rows, as its rivals are.

    The network predicts departures from the mean training label, in units of the labels' spread.
    """

    network: nn.Module

    @abstractmethod
    def build_network(self, n_types: int) -> nn.Module: ...

    @abstractmethod
    def build_optimizer(self, network: nn.Module) -> torch.optim.Optimizer: ...

    def fit(self, views: Views, counts: Ints, validation: Sequence[Fold]) -> Self:
        shuffled = np.random.default_rng(self.seed).permutation(validation[0].test)
        fold = Fold(validation[0].train, np.sort(shuffled[:MAX_VALIDATION_IMAGES]))

        most_steps, share = self.options.steps(len(views)), len(fold.train) / len(views)
        _, trial = self.train_once(
            views, counts, fold, math.ceil(most_steps * share), stops_early=True
        )
        best_step, _ = min(trial["validation_rmse"], key=lambda point: point[1])
        one_pass = math.ceil(1.1 * len(views) / self.options.batch_size)  # the loop rounds down
        steps = min(max(round(best_step / share), one_pass), most_steps)
        # Lightning resumes only from the end of a validation, so one row stands in for that.
        everything = Fold(np.arange(len(views)), np.arange(1))
        weights, final = self.train_once(views, counts, everything, steps, stops_early=False)

        self.curves = trial | final
        self.network = self.build_network(counts.shape[1])
        self.network.load_state_dict(weights)
        return self

    def train_once(
        self, views: Views, counts: Ints, fold: Fold, steps: int, stops_early: bool
    ) -> tuple[Weights, Curves]:
        from streetnet_platform.ranking.training.launching import trained  # Lightning is slow

        shares = as_shares(counts)
        self.mean_ = shares.mean(axis=0)
        self.spread_ = max(float((shares - self.mean_).std()), 1e-6)
        targets = ((shares - self.mean_) / self.spread_).astype(np.float32)
        inputs = (targets, fold.train, views.features.part, views.features.slot)
        name = digest(
            [type(self).__name__, self.options.model_dump(), self.seed, steps],
            [getattr(part, "path", None) for part in views.features.parts],
            [hashlib.sha256(array.tobytes()).hexdigest() for array in inputs],
        )
        with tempfile.TemporaryDirectory() as scratch:
            folder = (self.runtime.checkpoints or Path(scratch)) / name
            job = TrainingJob(
                build_network=partial(self.build_network, counts.shape[1]),
                build_optimizer=self.build_optimizer,
                features=views.features,
                targets=targets,
                spread=self.spread_,
                fold=fold,
                steps=steps,
                batch_size=self.options.batch_size,
                patience=self.options.patience if stops_early else None,
                seed=self.seed,
                folder=folder,
                resumable=bool(self.runtime.checkpoints),
            )
            return trained(job, self.runtime.compute)

    def predict(self, views: Views) -> Floats:
        dtype = fastest_dtype(device := best_device())
        network, outputs = self.network.to(device).eval(), []
        with (
            torch.inference_mode(),
            nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype),
        ):
            for inputs in views.features.batches(PREDICTION_BATCH):
                outputs.append(network(as_input(torch.from_numpy(inputs).to(device))))
        return as_shares(self.mean_ + self.spread_ * torch.cat(outputs).float().cpu().numpy())

    def state(self) -> State:
        weights = self.network.state_dict().items()
        return super().state() | {f"network.{name}": w.cpu().numpy() for name, w in weights}

    def restore(self, state: State) -> Self:
        super().restore({name: value for name, value in state.items() if name[-1] == "_"})
        self.network = self.build_network(len(self.mean_))
        self.network.load_state_dict(
            {name: torch.as_tensor(state[f"network.{name}"]) for name in self.network.state_dict()}
        )
        return self
