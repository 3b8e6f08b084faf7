"""A dataset's folds as a table. The leakage check and every model read this one file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.files import read_json, write_json
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.splits import SPLITS, Fold, Splitter, leakage

SPLITS_FILE = "splits.parquet"
REFUSALS_FILE = "refusals.json"


@dataclass(frozen=True)
class StoredSplits:
    """`table` has a row per labelled image, and its role in each fold: train, test or buffer."""

    table: pd.DataFrame
    # Split -> why it cannot be run.
    refusals: dict[str, str]

    @classmethod
    def of(cls, images: pd.DataFrame, splitter: Splitter, audit: Fold | None) -> StoredSplits:
        folds: dict[str, Fold] = {}
        refusals = {}
        for split in SPLITS:
            try:
                folds |= {f"{split}_{n}": fold for n, fold in enumerate(splitter.folds(split))}
            except NotRunError as reason:
                refusals[split] = str(reason)
        table = images[["image_id", "latitude", "longitude"]].copy()
        for column, fold in (folds | ({"audit": audit} if audit else {})).items():
            role = np.full(len(table), "buffer")
            role[fold.train], role[fold.test] = "train", "test"
            table[column] = role
        return cls(table, refusals)

    def write(self, folder: Path) -> None:
        self.table.to_parquet(folder / SPLITS_FILE)
        write_json(folder / REFUSALS_FILE, self.refusals)

    @classmethod
    def read(cls, folder: Path, image_ids: Sequence[str]) -> StoredSplits:
        table = pd.read_parquet(folder / SPLITS_FILE)
        if not (np.array_equal(table["image_id"], image_ids) and (folder / REFUSALS_FILE).exists()):
            raise InputError(f"{folder} is older than the labels: materialise that first.")
        return cls(table, read_json(folder / REFUSALS_FILE))

    def folds(self, split: str) -> list[Fold]:
        if split in self.refusals:
            raise NotRunError(self.refusals[split])
        return [self._fold(column) for column in self.table.filter(regex=f"^{split}_")]

    @property
    def audit(self) -> Fold | None:
        return self._fold("audit") if "audit" in self.table else None

    def leaks(self, splitter: Splitter) -> list[str | None]:
        """For each fold, how it lets training see its test images, if it does."""
        return [
            leakage(splitter, "random" if "random" in column else "spatial", self._fold(column))
            for column in self.table.filter(regex="^(spatial_|random_|audit)")
        ]

    def _fold(self, column: str) -> Fold:
        return Fold(*(np.flatnonzero(self.table[column] == role) for role in ("train", "test")))
