"""Images in WebDataset-layout tars, with a Parquet index for reading any one of them."""

import io
import itertools
import re
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from streetnet_platform.common.files import atomic_write
from streetnet_platform.common.ids import among
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.errors import refuse_if_mostly_bad
from streetnet_platform.imagery.provider import FetchedImage, Provider

INDEX_FILE = "index.parquet"
# The subfolder for downloaded pictures that the settings do not call for now.
SPARE = "spare"
# Pictures from these cost nothing to make again.
LOCAL_SOURCES = ("folder", "synthetic")
IMAGES_PER_SHARD = 2000
MEMBER_COLUMNS = {"image_id": "str", "shard": "str", "offset": "int64", "size": "int64"}
# Null, except where a provider tells the position only with the picture.
POSITION_COLUMNS = {"latitude": "float64", "longitude": "float64"}
MANIFEST_COLUMNS = MEMBER_COLUMNS | POSITION_COLUMNS


@dataclass(frozen=True)
class PackedShards:
    index: pd.DataFrame
    fetched: int
    # The images that could not be read: `reference` and `problem`.
    unreadable: pd.DataFrame
    # Why a picture was replaced by another -> how many.
    replaced: dict[str, int]
    # Some were lost to a fault that may pass.
    provisional: bool

    @property
    def files(self) -> list[str]:
        shards = self.index["shard"].unique()
        return [*shards, *(_manifest(Path(shard)).name for shard in shards)]

    @property
    def skipped(self) -> dict[str, int]:
        return dict(Counter(self.unreadable["problem"]))


def pack(images: pd.DataFrame, provider: Provider, folder: Path) -> PackedShards:
    """Make the shards in `folder` hold exactly `images`, fetching only those that they lack.

    Shards are never changed. One that holds an unwanted image is left for the caller to delete,
    and its other images are copied to a new one. Unwanted downloads are first copied to `SPARE`.
    """
    held = held_images(folder)
    final = provider.replace_unusable(images, set(held["image_id"]))
    images = final.images
    wanted, spare = among(held["image_id"], images["image_id"]), _is_spare(held)
    _write_shards(folder / SPARE, _samples(folder, _unsaved_downloads(folder, held[~wanted])))
    whole = wanted.groupby(held["shard"]).transform("all").astype(bool)
    kept = held[whole & ~spare].drop_duplicates("image_id")
    moved = held[wanted & ~among(held["image_id"], kept["image_id"])].drop_duplicates("image_id")
    missing = images[~among(images["image_id"], held["image_id"])]
    problems: dict[str, str] = {}

    def fetched() -> Iterator[FetchedImage]:
        with progress_bar(f"Fetching {provider.name}", len(missing)) as advance:
            for result in provider.fetch(missing) if len(missing) else ():
                advance(1)
                if result.jpeg is None:
                    problems[result.image_id] = result.problem
                else:
                    yield result

    members = [kept, *_write_shards(folder, itertools.chain(_samples(folder, moved), fetched()))]

    unreadable = images.assign(problem=images["image_id"].map(problems)).dropna(subset="problem")
    unreadable = unreadable.assign(reference=unreadable["reference"].map(provider.short_name))
    bad = list(zip(unreadable["problem"], unreadable["reference"], strict=True))
    refuse_if_mostly_bad(provider.name, bad, len(images))
    index = images.merge(pd.concat(members), on="image_id", suffixes=("", "_fetched"))
    for column in POSITION_COLUMNS:
        index[column] = index.pop(f"{column}_fetched").fillna(index[column])
    return PackedShards(
        index,
        len(missing) - len(problems),
        unreadable[["reference", "problem"]],
        final.skipped,
        final.provisional,
    )


def _is_spare(members: pd.DataFrame) -> pd.Series:
    return members["shard"].str.startswith(f"{SPARE}/")


def _unsaved_downloads(folder: Path, members: pd.DataFrame) -> pd.DataFrame:
    """A picture whose source is not on record is taken for a download."""
    safe = set(members.loc[_is_spare(members), "image_id"])
    if (folder / INDEX_FILE).exists():
        index = pd.read_parquet(folder / INDEX_FILE, columns=["image_id", "source"])
        safe |= set(index.loc[index["source"].isin(LOCAL_SOURCES), "image_id"])
    return members[~among(members["image_id"], safe)].drop_duplicates("image_id")


def _samples(folder: Path, members: pd.DataFrame) -> Iterator[FetchedImage]:
    for member, jpeg in zip(members.itertuples(), read_jpegs(folder, members), strict=True):
        yield FetchedImage(member.image_id, jpeg, position=(member.latitude, member.longitude))


def _write_shards(folder: Path, samples: Iterator[FetchedImage]) -> list[pd.DataFrame]:
    """After those that the folder has. Returns their manifests."""
    last = max((int(path.stem.split("-")[1]) for path in folder.glob("shard-*")), default=-1)
    return [
        write_shard(
            folder / f"shard-{number:06d}.tar",
            itertools.chain([first], itertools.islice(samples, IMAGES_PER_SHARD - 1)),
        )
        for number, first in enumerate(samples, last + 1)
    ]


def write_shard(path: Path, samples: Iterable[FetchedImage]) -> pd.DataFrame:
    """Write `<key>.jpg` members, then a manifest of where each lies. Return the manifest."""
    rows = []
    with atomic_write(path) as temporary, tarfile.open(temporary, "w") as archive:
        for sample in samples:
            key, jpeg = sample.image_id, sample.jpeg or b""
            position = sample.position or (None, None)
            if not re.fullmatch(r"[\w-]{1,90}", key, re.ASCII):  # WebDataset ends a key at a dot
                raise ValueError(f"{key!r} cannot be a shard key")
            member = tarfile.TarInfo(f"{key}.jpg")
            member.size = len(jpeg)
            rows.append((key, path.name, archive.offset + tarfile.BLOCKSIZE, len(jpeg), *position))
            archive.addfile(member, io.BytesIO(jpeg))
    manifest = _as_manifest(rows)
    with atomic_write(_manifest(path)) as temporary:
        manifest.to_parquet(temporary)
    return manifest


def read_jpegs(folder: Path, index: pd.DataFrame) -> Iterator[bytes]:
    """The bytes of each row of the index, in its order."""
    rows = zip(index["shard"], index["offset"], index["size"], strict=True)
    for shard, members in itertools.groupby(rows, key=lambda row: row[0]):
        with (folder / shard).open("rb") as archive:
            for _, offset, size in members:
                archive.seek(offset)
                yield archive.read(size)


def _manifest(shard: Path) -> Path:
    return shard.with_suffix(".parquet")


def _as_manifest(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(MANIFEST_COLUMNS)).astype(MANIFEST_COLUMNS)


def held_images(folder: Path) -> pd.DataFrame:
    """What the shards hold, with the spare ones and those of an interrupted run."""
    shards = [*sorted(folder.glob("shard-*.tar")), *sorted(folder.glob(f"{SPARE}/shard-*.tar"))]
    found = [_members(path).assign(shard=path.relative_to(folder).as_posix()) for path in shards]
    return pd.concat([_as_manifest([]), *found], ignore_index=True)


def _members(shard: Path) -> pd.DataFrame:
    """A tar that has lost its manifest gets it back, since its pictures may be downloads."""
    if not _manifest(shard).exists():
        rows = []
        with suppress(tarfile.ReadError), tarfile.open(shard, "r:") as archive:
            for member in archive:
                key = member.name.removesuffix(".jpg")
                rows.append((key, shard.name, member.offset_data, member.size, None, None))
        with atomic_write(_manifest(shard)) as temporary:
            _as_manifest(rows).to_parquet(temporary)
    members = pd.read_parquet(_manifest(shard))
    return members[members["offset"] + members["size"] <= shard.stat().st_size]
