"""A run's stages at the paper's size and ten times it, on a generated city with small pictures.

The backbone sees 32 px here. `updates.py` has the point at the default 224 px.
The larger city is ten times the area, so an image has as many crimes around it. Linux only.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.harness import (
    STREETNET,
    Comparison,
    Scratch,
    command_s,
    in_own_process,
    peak_gb,
    scratch,
    timed,
)
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.settings.presets import CRIME_TYPES

IMAGES, CRIMES, SIDE_M, BLOCK_M = 44_694, 140_000, 13_000, 180
FRAME = LocalFrame(30, -42)
SETTINGS = """
[cities.city]
timezone = "UTC"
crimes.files = "crimes-*.csv"
crimes.columns = {{ time = "time", type = "type", latitude = "latitude", longitude = "longitude" }}
roads.files = "roads.parquet"
imagery = {{ provider = "synthetic", size_px = 64, max_images = {images} }}
label_window = "latest"

[forecast]
enabled = false

[ranking]
models = ["streetnet", "streetnet-plus"]
counts = false

[ranking.streetnet-plus]
image_px = 32
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def run() -> Iterator[Comparison]:
    with scratch(SETTINGS.format(images=IMAGES)) as project:
        write_city(project.folder, scale=1)
        early_s, small = timed(lambda: stage_costs(project, "--until", "features"), 1)
        small["one epoch"] = _epoch_cost(project)
        idle_s = project.seconds("run", "--until", "features", repeats=3)
        yield Comparison("Nothing stale, up to features", "the first run", idle_s, early_s, 20)
        torch_s = command_s(sys.executable, "-c", "import torch", repeats=5)
        help_s = command_s(*STREETNET, "--help", repeats=5)
        yield Comparison("`streetnet --help`", "`import torch`", help_s, torch_s, 1)
        _crimes(CRIMES // 100, 1, "2025-01-01", days=7).to_csv(project.folder / "crimes-new.csv")
        update_s = project.seconds("run", "--until", "features")
        yield Comparison("1% more crimes, up to features", "the first run", update_s, early_s, 10)

    with scratch(SETTINGS.format(images=10 * IMAGES)) as project:
        write_city(project.folder, scale=10)
        large = stage_costs(project, "--until", "features") | {"one epoch": _epoch_cost(project)}
    for key, cost in large.items():
        peer = f"12 times its {small[key].seconds:.1f} s at 1× ({small[key].peak_gb:.1f} GB)"
        work = f"{key} at 10× ({cost.peak_gb:.1f} GB)"
        yield Comparison(work, peer, cost.seconds, 12 * small[key].seconds, 1)


def write_city(folder: Path, scale: int) -> None:
    along = np.arange(0, SIDE_M * scale**0.5, BLOCK_M)
    grid = np.stack(np.meshgrid(along, along), axis=-1)
    corners = np.concatenate([grid, grid[..., ::-1]])
    degrees = np.column_stack(FRAME.to_degrees(corners.reshape(-1, 2))[::-1]).reshape(corners.shape)
    gpd.GeoDataFrame(geometry=shapely.linestrings(degrees), crs=4326).to_parquet(
        folder / "roads.parquet"
    )
    _crimes(CRIMES * scale, scale, "2023-01-01", days=730).to_csv(folder / "crimes-first.csv")


def _crimes(count: int, scale: int, first_day: str, days: int) -> pd.DataFrame:
    rng = np.random.default_rng(count)
    latitude, longitude = FRAME.to_degrees(rng.uniform(0, SIDE_M * scale**0.5, (count, 2)))
    times = pd.Timestamp(first_day) + pd.to_timedelta(rng.integers(0, days * 86_400, count), "s")
    kinds = rng.choice(CRIME_TYPES, count)
    return pd.DataFrame(
        {"time": times, "type": kinds, "latitude": latitude, "longitude": longitude}
    ).round({"latitude": 6, "longitude": 6})


def stage_costs(project: Scratch, *arguments: str) -> dict[str, Cost]:
    """Each asset's time as the run prints it, and the process's peak memory since the last."""
    costs, command = {}, list(map(str, project.command("run", *arguments)))
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            if found := re.fullmatch(r"(\S+): .*made in ([\d.]+) s\)\n", line):
                costs[found[1]] = Cost(max(float(found[2]), 0.05), peak_gb(run.pid))
                Path(f"/proc/{run.pid}/clear_refs").write_text("5")
    assert run.returncode == 0
    return costs


def _epoch_cost(project: Scratch) -> Cost:
    return Cost(*in_own_process(_one_epoch, project))


def _one_epoch(project: Scratch) -> float:
    from streetnet_platform.evaluation.splits import Fold
    from streetnet_platform.experiments.ranking import Experiment
    from streetnet_platform.labels.label_set import LabelSet
    from streetnet_platform.ranking.models.network import MAX_VALIDATION_IMAGES
    from streetnet_platform.ranking.training.loop import VALIDATIONS
    from streetnet_platform.settings.project import load_settings
    from streetnet_platform.settings.ranking import RankingSettings

    *_, dataset = load_settings(project.config).datasets()
    labels = LabelSet.read_labelled(project.home.asset(f"{dataset.name}/labels"))
    rows = np.arange(len(labels.counts))
    fold = labels.splitter(dataset.radius_m, 0).validation("spatial", rows)[0]
    steps, ranking = -(-len(fold.train) // 64 // VALIDATIONS) * VALIDATIONS, RankingSettings()
    features = project.home.asset(f"city/features/{ranking.streetnet.feature().name}")
    experiment = Experiment(dataset, labels, "streetnet", ranking, features)
    network, views = experiment.create()(), experiment.evaluator.views
    checked = Fold(fold.train, fold.test[:MAX_VALIDATION_IMAGES])
    return timed(lambda: network.train_once(views, labels.counts, checked, steps, False), 1)[0]
