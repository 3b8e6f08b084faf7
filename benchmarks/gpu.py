"""How busy an NVIDIA card is kept, on work that is large enough to fill it. Nothing without one."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import plain_timm
from benchmarks.harness import DATA, Comparison, scratch, timed
from streetnet_platform.common.compute import Compute
from streetnet_platform.features.extractor import describe
from streetnet_platform.features.store import compute_features
from streetnet_platform.imagery.photos import shard_jpeg
from streetnet_platform.imagery.provider import FetchedImage
from streetnet_platform.imagery.shards import IMAGES_PER_SHARD, INDEX_FILE, write_shard
from streetnet_platform.settings.features import DINOV2, Feature

SHARDS = 20
SAMPLER = "nvidia-smi --id=0 --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 100"


def busy(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that it takes, and the percentage of them in which the card is at work."""
    with subprocess.Popen(SAMPLER.split(), stdout=subprocess.PIPE, text=True) as sampler:
        try:
            seconds, _ = timed(work, 1)
        finally:
            sampler.terminate()
        return seconds, float(np.loadtxt(sampler.stdout).mean())


def run() -> Iterator[Comparison]:
    if plain_timm.DEVICE.type != "cuda":
        return
    photos = sorted(DATA.glob("photos/cambridge/*.jpg"))[:IMAGES_PER_SHARD]
    jpegs = [shard_jpeg(path, 224) for path in photos]
    with scratch("") as project:
        shards, paths = project.folder, [project.folder / path.name for path in photos]
        for path, jpeg in zip(paths, jpegs, strict=True):
            path.write_bytes(jpeg)
        manifests = [
            write_shard(
                shards / f"shard-{number:06d}.tar",
                (FetchedImage(f"{number}-{row}", jpeg) for row, jpeg in enumerate(jpegs)),
            )
            for number in range(SHARDS)
        ]
        pd.concat(manifests).to_parquet(shards / INDEX_FILE)
        plain_timm.features(model := plain_timm.load(), paths)  # warms the card up
        peer_s, peer_busy = busy(lambda: plain_timm.features(model, SHARDS * paths))
        for network in (DINOV2, plain_timm.NAME):
            describe(feature := Feature("backbone", 224, network), jpegs)
            (folder := shards / network).mkdir()
            ours_s, share = busy(partial(compute_features, feature, shards, folder, "", Compute()))
            work = f"`{network}` on {SHARDS * len(jpegs):,} photos (card {share:.0f}% busy)"
            yield Comparison(work, f"timm ({peer_busy:.0f}% busy)", ours_s, peer_s, 2)
