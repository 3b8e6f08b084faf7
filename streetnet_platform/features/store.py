"""Features on disk: an array per shard, computed once and read a few rows at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import (
    atomic_write,
    digest,
    file_digest,
    read_json,
    require_space,
)
from streetnet_platform.common.ids import among
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.errors import NotRunError
from streetnet_platform.features.extractor import create_extractor
from streetnet_platform.features.rows import StoredArray
from streetnet_platform.imagery.shards import INDEX_FILE, read_jpegs
from streetnet_platform.settings.features import Feature

NO_WEIGHTS_FILE = "no_weights.json"


@dataclass(frozen=True)
class FeatureRows:
    """Rows that stay on disk until `load` is called."""

    parts: Sequence[Array | StoredArray]
    part: Ints
    slot: Ints

    @classmethod
    def of(cls, array: Array) -> FeatureRows:
        return cls([array], np.zeros(len(array), np.int64), np.arange(len(array)))

    @classmethod
    def read(cls, folder: Path, image_ids: Sequence[str]) -> FeatureRows:
        if (folder / NO_WEIGHTS_FILE).exists():
            raise NotRunError(read_json(folder / NO_WEIGHTS_FILE))
        index = pd.read_parquet(folder / INDEX_FILE).set_index("image_id").loc[image_ids]
        part, files = pd.factorize(index["file"])
        parts = [StoredArray.at(folder / name) for name in files]
        return cls(parts, part, index["slot"].to_numpy())

    @classmethod
    def joined(cls, many: Sequence[FeatureRows]) -> FeatureRows:
        starts = np.cumsum([0, *(len(rows.parts) for rows in many[:-1])])
        return cls(
            [part for rows in many for part in rows.parts],
            np.concatenate([rows.part + start for rows, start in zip(many, starts, strict=True)]),
            np.concatenate([rows.slot for rows in many]),
        )

    def __len__(self) -> int:
        return len(self.part)

    def save(self, folder: Path) -> dict[str, Array]:
        """Each part as a file that is named by its content. Returns what `restored` needs."""
        folder.mkdir(parents=True, exist_ok=True)
        names, used = [], np.unique(self.part)
        for part in (self.parts[number] for number in used):
            np.save(path := folder / "part.npy", part[np.arange(part.shape[0])])
            names.append(path.replace(folder / f"{file_digest(path)}.npy").stem)
        return {"files": np.array(names), "part": used.searchsorted(self.part), "slot": self.slot}

    @classmethod
    def restored(cls, folder: Path, saved: Mapping[str, Array]) -> FeatureRows:
        parts = [StoredArray.at(folder / f"{Path(name).name}.npy") for name in saved["files"]]
        return cls(parts, saved["part"], saved["slot"])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.parts[0].shape[1:])

    def __getitem__(self, rows: Ints) -> Array:
        return self.take(rows).load()

    def take(self, rows: Ints | slice) -> FeatureRows:
        return FeatureRows(self.parts, self.part[rows], self.slot[rows])

    def batches(self, size: int = 256) -> Iterator[Array]:
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size)).load()

    def load(self) -> Array:
        loaded = np.empty(self.shape, self.parts[0].dtype)
        for part in np.unique(self.part):
            rows = self.part == part
            loaded[rows] = self.parts[part][self.slot[rows]]
        return loaded


def compute_features(
    feature: Feature, shards: Path, folder: Path, version: str, compute: Compute
) -> tuple[pd.DataFrame, int]:
    """Give each shard an array in `folder`. Images that it holds at this version are only copied.

    Returns the index (`image_id`, `file`, `slot`) and the number of images described now.
    """
    columns = ["image_id", "shard", "offset", "size"]
    index = pd.read_parquet(shards / INDEX_FILE, columns=columns).sort_values(["shard", "offset"])
    index["held"] = among(index["image_id"], _held_ids(folder, version))
    parts, missing = [], []
    for _, members in index.groupby("shard"):
        path = folder / f"{version}-{digest(members['image_id'].tolist())}.npy"
        parts.append(members[["image_id"]].assign(file=path.name, slot=np.arange(len(members))))
        missing += [] if path.exists() else [(path, members)]
    computed = sum(int((~members["held"]).sum()) for _, members in missing)
    with progress_bar("Describing images", computed) as advance:
        for count in compute.map(partial(_describe_shard, feature, shards), missing):
            advance(count)
    return pd.concat(parts, ignore_index=True), computed


def store_vectors(vectors: Array, image_ids: Sequence[str], folder: Path) -> None:
    """Features that were made elsewhere, laid out as our own are."""
    np.save(folder / "vectors.npy", np.ascontiguousarray(vectors))  # it is read row by row
    index = pd.DataFrame(
        {"image_id": image_ids, "file": "vectors.npy", "slot": range(len(vectors))}
    )
    index.to_parquet(folder / INDEX_FILE)


def _held_ids(folder: Path, version: str) -> list[str]:
    if not (folder / INDEX_FILE).exists():
        return []
    index, files = pd.read_parquet(folder / INDEX_FILE), folder.glob(f"{version}-*.npy")
    return list(index.loc[index["file"].isin([path.name for path in files]), "image_id"])


def _describe_shard(feature: Feature, shards: Path, task: tuple[Path, pd.DataFrame]) -> int:
    path, members = task
    held = members["held"].to_numpy()
    jpegs = list(read_jpegs(shards, members[~held]))
    batches = (
        [FeatureRows.read(path.parent, members["image_id"][held]).load()] if held.any() else []
    )
    with progress_bar("In this shard", len(jpegs)) as advance:
        for rows in create_extractor(feature).batches(jpegs) if jpegs else ():
            batches.append(rows)
            advance(len(rows))
    held_first = np.argsort(~held, kind="stable")
    rows = np.concatenate(batches)[np.argsort(held_first)]
    require_space(path.parent, rows.nbytes)
    with atomic_write(path) as temporary:
        np.save(temporary, rows)
    return len(jpegs)
