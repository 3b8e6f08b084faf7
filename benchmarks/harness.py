"""Timing, and the real data that the benchmarks read."""

import importlib
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from streetnet_platform.crimes.area import Area
from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings, RoadSettings
from streetnet_platform.streets.roads import read_roads

DATA = Path(os.environ.get("STREETNET_DATA") or Path(__file__).parents[2] / "shared" / "data")
STREETNET = (sys.executable, "-m", "streetnet_platform")
DC = CitySettings.model_validate({"preset": "dc"})


@dataclass(frozen=True)
class Comparison:
    """Work that nothing else does has no peer, and is only timed."""

    work: str
    peer: str
    ours_s: float
    peer_s: float | None = None
    target: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.peer_s and self.peer_s / self.ours_s


def timed[T](work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The best of several runs, which leaves out compiling and cold caches for both sides."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def command_s(*command: object, repeats: int = 1) -> float:
    """A whole process, start-up included."""
    arguments = list(map(str, command))
    return timed(lambda: subprocess.run(arguments, check=True, capture_output=True), repeats)[0]


@dataclass(frozen=True)
class Scratch:
    """A settings file and a home."""

    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "streetnet.toml"

    @property
    def home(self) -> Home:
        return Home(self.folder / "home")

    def command(self, *arguments: object) -> list[object]:
        return [*STREETNET, *arguments, "--config", self.config, "--home", self.home.root]

    def seconds(self, *arguments: object, repeats: int = 1) -> float:
        return command_s(*self.command(*arguments), repeats=repeats)


@contextmanager
def scratch(settings: str) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory() as folder:
        (project := Scratch(Path(folder))).config.write_text(settings)
        yield project


def in_own_process[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The result, and the peak memory in GB of a process that did nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result(), pool.submit(peak_gb).result()


def benchmark_rows(name: str) -> list[Comparison]:
    return list(importlib.import_module(f"benchmarks.{name}").run())


def peak_gb(process: int | str = "self") -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(found[1]) * 1024 / 1e9 if (found := re.search(r"VmHWM:\s+(\d+)", status)) else 0


@cache
def dc_crimes() -> pd.DataFrame:
    with read_crimes(sorted(DATA.glob("crime/dc/dc_201?_shapefile.zip")), DC) as table:
        return table.database.sql("FROM crimes ORDER BY time, file, row").df()


@cache
def dc_roads() -> pd.DataFrame:
    return read_roads(
        [DATA / "roads/dc/tl_2018_11001_roads.zip"], RoadSettings(), Area.of(DC)
    ).segments
