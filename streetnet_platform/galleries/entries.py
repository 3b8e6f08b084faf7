"""A folder's rows of photo, video and tags, and their videos' vectors."""

from pathlib import Path

import pandas as pd

from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import digest, file_digest
from streetnet_platform.errors import refuse_if_mostly_bad
from streetnet_platform.features.tags import split_tags
from streetnet_platform.features.video import store_videos
from streetnet_platform.imagery.catalogue import places_of
from streetnet_platform.imagery.listed import NO_SUCH_VIDEO, lacks_photo
from streetnet_platform.imagery.listing import VIDEO_SUFFIXES, as_text, by_name
from streetnet_platform.imagery.providers.folder import FolderProvider, refuse_if_mostly_unusable
from streetnet_platform.settings.features import Feature

ENTRIES_FILE = "entries.parquet"


def read_entries(provider: FolderProvider) -> tuple[pd.DataFrame, dict[str, int]]:
    """The usable rows, and why others or their videos are left out."""
    catalogue = provider.catalogue()
    if lacks_photo(rows := catalogue.rows).all():
        refuse_if_mostly_unusable(rows, catalogue.origin)
    skipped = rows.loc[lacks_photo(rows), "problem"].value_counts().to_dict()
    rows = rows[rows["problem"].isna()]
    videos = by_name(provider.folder, VIDEO_SUFFIXES)
    if lost := (rows["video"].notna() & ~rows["video"].isin(videos)).sum():
        skipped[NO_SUCH_VIDEO] = skipped.get(NO_SUCH_VIDEO, 0) + int(lost)
    video = rows["video"].where(rows["video"].isin(videos))
    tags = rows["tags"].map(lambda text: " ".join(split_tags(text)) or None, na_action="ignore")
    entries = rows[["file", "latitude", "longitude"]].assign(
        place=places_of(rows),
        video=video,
        video_id=video.map(lambda name: file_digest(videos[name]), na_action="ignore").astype(
            "str"
        ),
        tags=tags.astype("str"),
        video_vector=None,
    )
    return entries.sort_values(list(entries), ignore_index=True), skipped


def describe_videos(
    entries: pd.DataFrame,
    folder: Path,
    feature: Feature,
    frames: int,
    store: Path,
    version: str,
    compute: Compute,
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The entries with `video_vector`, a file in `store`, and the cause and name of bad videos."""
    filmed = entries.dropna(subset="video")
    files = pd.Series(
        [f"{digest(version, n)}.npy" for n in filmed["video_id"]], filmed.index, "str"
    )
    paths = by_name(folder, VIDEO_SUFFIXES)
    targets = {
        paths.get(video, folder / video): store / name
        for video, name in zip(filmed["video"], files, strict=True)
    }
    problems = store_videos(feature, frames, targets, compute)
    bad = [(cause, as_text(path.relative_to(folder))) for path, cause in problems.items()]
    refuse_if_mostly_bad(folder, bad, len(targets), "videos")
    readable = ~filmed["video"].isin([name for _, name in bad])
    return entries.assign(video_vector=files[readable]), bad
