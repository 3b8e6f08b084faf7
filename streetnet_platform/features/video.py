"""A video as one vector: the mean of its frames' features."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import atomic_write
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.features.extractor import describe
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.imagery.videos import sample_frames
from streetnet_platform.settings.features import Feature

VIDEOS_PER_TASK = 16


def describe_frames(feature: Feature, jpegs: Sequence[bytes]) -> Floats:
    return np.asarray(describe(feature, jpegs).mean(axis=0))


def store_videos(
    feature: Feature, frames: int, targets: Mapping[Path, Path], compute: Compute
) -> dict[Path, str]:
    """Save each video's vector at its target, unless it is there. Returns why some have none."""
    missing = [(video, target) for video, target in targets.items() if not target.exists()]
    tasks = [missing[at : at + VIDEOS_PER_TASK] for at in range(0, len(missing), VIDEOS_PER_TASK)]
    problems: dict[Path, str] = {}
    with progress_bar("Describing videos", len(tasks)) as advance:
        for found in compute.map(partial(_store, feature, frames), tasks):
            problems |= found
            advance(1)
    return problems


def _store(feature: Feature, frames: int, videos: Sequence[tuple[Path, Path]]) -> dict[Path, str]:
    problems = {}
    for video, target in videos:
        try:
            vector = describe_frames(feature, sample_frames(video, frames, feature.size_px))
        except UnreadablePhotoError as error:
            problems[video] = str(error)
            continue
        with atomic_write(target) as temporary:
            np.save(temporary, vector)
    return problems
