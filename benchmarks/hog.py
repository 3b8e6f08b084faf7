"""HOG descriptors of real street photos."""

from collections.abc import Iterator

import numpy as np
import skimage.feature
from PIL import Image

from benchmarks.harness import DATA, Comparison, timed
from streetnet_platform.features.hog import hog


def run() -> Iterator[Comparison]:
    yield _compare(64)
    yield _compare(224)


def _compare(size_px: int) -> Comparison:
    paths = sorted(DATA.glob("photos/raleigh/*.jpg"))[:300]
    images = np.stack([Image.open(path).convert("L").resize((size_px, size_px)) for path in paths])
    ours_s, ours = timed(lambda: hog(images))
    peer_s, theirs = timed(lambda: [skimage.feature.hog(i, cells_per_block=(2, 2)) for i in images])
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    return Comparison(
        f"HOG of 300 photos at {size_px} px", "skimage.feature.hog", ours_s, peer_s, 10
    )
