"""Small made-up inputs, and a way to run the command line in this process."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from streetnet_platform import cli
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.evaluation.scores import RankingScore

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("STREETNET_DATA") or ROOT.parent / "shared" / "data")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data folder is absent")
FRAME = LocalFrame(41.9, -87.7)
# Each of these characters has a meaning in a glob, a URL, SQL or a partitioned table's path.
SPECIAL_DIRECTORY_NAME = "Crime%20Data [draft] *?#&' é=1"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one message of a failed command."""
        assert self.code == 1
        assert "Traceback" not in self.err
        (message,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        return message


def streetnet(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["streetnet", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    return Result(stop.value.code or 0, out.getvalue(), err.getvalue())


@dataclass
class Project:
    folder: Path

    @property
    def config(self):
        return self.folder / "streetnet.toml"

    @property
    def home(self):
        return self.folder / "home"

    def __call__(self, *arguments):
        return streetnet(*arguments, "--config", self.config, "--home", self.home)

    def edit(self, old, new):
        text = self.config.read_text()
        assert old in text
        self.config.write_text(text.replace(old, new))

    def add(self, text):
        self.config.write_text(f"{self.config.read_text()}\n{text}\n")

    def asset(self, key):
        return self.home / "assets" / key

    def instance(self):
        return dg.DagsterInstance.from_config(str(self.home / "dagster"))

    def run(self, *arguments):
        """Run, and return the metadata of each asset that Dagster saw materialised."""
        started = datetime.now(UTC)
        result = self("run", *arguments)
        assert result.code == 0, result.err
        made = {}
        with self.instance() as instance:
            for run_id in instance.get_run_ids(dg.RunsFilter(updated_after=started)):
                kind = dg.DagsterEventType.ASSET_MATERIALIZATION
                for entry in instance.all_logs(run_id, of_type=kind):
                    event = entry.asset_materialization
                    values = {name: item.value for name, item in event.metadata.items()}
                    made[event.asset_key.to_user_string()] = values
        return made


def ranking_score(**fields):
    names = {"dataset": "town", "model": "model", "split": "spatial", "mlflow_run_id": ""}
    return RankingScore(**names | {"radius_ft": 1, "synthetic": True, "uses_photo": True} | fields)


def degrees(xy_m):
    latitude, longitude = FRAME.to_degrees(np.asarray(xy_m, float).reshape(-1, 2))
    return {"latitude": latitude, "longitude": longitude}


def jpeg(colour=(200, 30, 30), size=(48, 48), **options):
    buffer = io.BytesIO()
    Image.new("RGB", size, colour).save(buffer, "JPEG", **options)
    return buffer.getvalue()


PHOTO_CITY = """
[cities.town]
timezone = "America/Chicago"
radii_ft = [300]
crimes.files = ["crimes*.csv"]
crimes.columns = { id = "id", time = "time", type = "kind", latitude = "latitude", longitude = "longitude" }
imagery = { provider = "folder", folder = "photos", captured = 2020-07-01 }

[forecast]
enabled = false

[ranking]
counts = false
models = []
"""  # noqa: E501


def striped_jpeg(upright, rng):
    wave = np.tile(np.sin(np.arange(32) * 0.7 + rng.uniform(0, 6)), (32, 1))
    grey = 128 + 60 * (wave if upright else wave.T) + rng.normal(0, 20, (32, 32))
    buffer = io.BytesIO()
    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).convert("RGB").save(buffer, "JPEG")
    return buffer.getvalue()


def photo_city(folder, side=10, striped=False):
    """Photos on a grid, in columns: red where theft leads, blue where burglary does.

    HOG sees no colour. For it, `striped` draws upright and level stripes in their place.
    """
    rng = np.random.default_rng(0)
    (folder / "photos").mkdir(parents=True)
    cells = np.indices((side, side)).reshape(2, -1).T
    red = cells[:, 0] % 2 == 0
    for number, is_red in enumerate(red):
        colour = np.array((200, 40, 40) if is_red else (40, 40, 200)) + rng.integers(-30, 30, 3)
        content = striped_jpeg(is_red, rng) if striped else jpeg(tuple(colour))
        (folder / "photos" / f"{number}.jpg").write_bytes(content)
    files = [f"{number}.jpg" for number in range(len(cells))]
    listing = pd.DataFrame({"file": files, **degrees(cells * 200)})
    listing.to_csv(folder / "photos" / "photos.csv", index=False)
    owner = np.repeat(np.arange(len(cells)), 60)
    leading = np.where(red[owner], "theft", "burglary")
    others = rng.choice(["theft", "burglary", "robbery", "arson"], len(owner))
    pd.DataFrame(
        {
            "id": np.arange(len(owner)),
            "time": pd.Timestamp("2019-01-01")
            + pd.to_timedelta(rng.integers(0, 730, len(owner)), "D"),
            "kind": np.where(rng.random(len(owner)) < 0.6, leading, others),
            **degrees(cells[owner] * 200 + rng.normal(0, 15, (len(owner), 2))),
        }
    ).to_csv(folder / "crimes.csv", index=False)
    (folder / "streetnet.toml").write_text(PHOTO_CITY)
    return Project(folder)
