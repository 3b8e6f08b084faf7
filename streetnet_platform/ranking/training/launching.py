"""Trains a network in this process, or in processes of its own with Lightning's DDP."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from streetnet_platform.common.compute import Compute
from streetnet_platform.errors import InputError
from streetnet_platform.features.weights import Weights
from streetnet_platform.ranking.training.job import TrainingJob
from streetnet_platform.ranking.training.loop import train

FAILURE_FILE = "failure.txt"


def trained(job: TrainingJob, compute: Compute) -> tuple[Weights, Any]:
    """The averaged weights and the curves. A job that has finished before is not done again."""
    job.folder.mkdir(parents=True, exist_ok=True)
    if not job.result.exists():
        if launcher := _launcher(compute):
            _launch(job, launcher)
        else:
            train(job)
    weights, curves = torch.load(job.result, "cpu", weights_only=True)
    return weights, curves


def _launcher(compute: Compute) -> list[str]:
    if compute.training_launcher or compute.training_processes == 1:
        return compute.training_launcher
    return [
        *(sys.executable, "-m", "torch.distributed.run", "--standalone"),
        *("--local-addr=127.0.0.1", f"--nproc-per-node={compute.training_processes}"),
    ]


def _launch(job: TrainingJob, launcher: list[str]) -> None:
    """Lightning's own launcher would run the whole Dagster step again on every rank."""
    order, log = job.folder / "job.pickle", job.folder / "ranks.log"
    (failure := job.folder / FAILURE_FILE).unlink(missing_ok=True)
    order.write_bytes(pickle.dumps(job))
    command = [*launcher, "-m", __name__, str(order)]
    with (
        log.open("wb") as stream,
        subprocess.Popen(command, stdout=stream, stderr=subprocess.STDOUT) as process,
    ):
        try:
            process.wait()
        finally:
            process.terminate()
    if not job.result.exists():
        cause = failure.read_text() if failure.exists() else f"exit status {process.returncode}."
        raise InputError(f"Training failed: {cause} See {log}")


if __name__ == "__main__":
    try:
        train(pickle.loads(Path(sys.argv[1]).read_bytes()), distributed=True)
    except Exception as error:
        Path(sys.argv[1]).with_name(FAILURE_FILE).write_text(str(error))
        raise
