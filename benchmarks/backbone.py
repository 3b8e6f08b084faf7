"""DINOv2-S on real photos: its features, and whole `rank` commands, beside plain timm."""

import shutil
import sys
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks import plain_timm
from benchmarks.harness import DATA, Comparison, command_s, scratch, timed
from streetnet_platform.features.extractor import describe
from streetnet_platform.settings.geolocation import GeolocationSettings

PEER = f"timm, {str(plain_timm.DTYPE).removeprefix('torch.')}"
MIN_AGREEMENT = 0.95
SETTINGS = """
[cities.town]
preset = "demo"
imagery = { max_images = 160, size_px = 224 }
[forecast]
enabled = false
[ranking]
counts = false
models = "streetnet-plus"
[galleries.town]
city = "town"
features = "backbone"
folds = 1
[geolocation]
locators = "retrieval"
"""


def run() -> Iterator[Comparison]:
    paths = sorted(DATA.glob("photos/raleigh/*.jpg"))
    feature, model, some = GeolocationSettings().feature("backbone"), plain_timm.load(), paths[:96]
    ours_s, ours = timed(lambda: describe(feature, [path.read_bytes() for path in some]), 2)
    peer_s, theirs = timed(lambda: plain_timm.features(model, some).numpy(), 2)
    # Our patches are larger, but the columns that both have must find the same photos alike.
    shared = ours[:, : theirs.shape[1]]
    agreement = np.corrcoef(pdist(shared, "cosine"), pdist(theirs, "cosine"))[0, 1]
    assert agreement > MIN_AGREEMENT
    yield Comparison(f"Features of 96 photos (agreement {agreement:.3f})", PEER, ours_s, peer_s, 2)

    with scratch(SETTINGS) as project:
        project.seconds("run")
        for count in (1, 400):
            (folder := project.folder / str(count)).mkdir()
            for path in paths[:count]:
                shutil.copy(path, folder)
            repeats, target = (2, 1) if count == 1 else (1, 2)
            ours_s = project.seconds("rank", folder, repeats=repeats)
            peer_s = command_s(sys.executable, "-m", plain_timm.__name__, folder, repeats=repeats)
            yield Comparison(f"`streetnet rank` on {count:,}", PEER, ours_s, peer_s, target)
            both_s = project.seconds("rank", "--locate", folder, repeats=repeats)
            yield Comparison(
                f"`streetnet rank --locate` on {count:,}", "`rank` alone", both_s, ours_s, 0.9
            )
