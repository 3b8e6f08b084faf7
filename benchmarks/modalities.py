"""Tags, video and alignment. The tags are Im2GPS3k's, repeated for the large case."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.decomposition import NMF

from benchmarks.clips import write_clip
from benchmarks.harness import DATA, Comparison, timed
from streetnet_platform.features.tags import EM_STEPS, TagTopics, split_tags, term_matrix
from streetnet_platform.features.video import describe_frames
from streetnet_platform.geolocation.coding.ksvd import as_sparse
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.multimodal.alignment import class_terms
from streetnet_platform.geolocation.multimodal.fusion import Fusion
from streetnet_platform.imagery.videos import sample_frames
from streetnet_platform.settings.geolocation import GeolocationSettings

FRAMES, WIDTH, CLASSES = 8, 1536, 32


def run() -> Iterator[Comparison]:
    for copies in (1, 17):
        yield from _tags(copies)
    yield from (_video(24, (320, 240)), _video(1440, (1280, 720)))
    yield from (_alignment(5000), _alignment(1_000_000))


def _tags(copies: int) -> Iterator[Comparison]:
    table = pd.concat([pd.read_csv(DATA / "photos/im2gps3k/photos.csv").dropna()] * copies)
    lists = list(map(split_tags, table["tags"]))
    topics = TagTopics().number(lists)
    terms = topics.terms(lists)
    ours_s, _ = timed(lambda: topics.fit(terms), 2)
    # With this loss, NMF takes the same steps as pLSA's EM.
    peer = NMF(
        100, init="random", solver="mu", beta_loss="kullback-leibler", max_iter=EM_STEPS, tol=0
    )
    with warnings.catch_warnings(action="ignore"):
        peer_s, _ = timed(lambda: peer.fit(term_matrix(terms, len(topics.vocabulary_))), 2)
    yield Comparison(f"pLSA on {len(table):,} rows", "scikit-learn's NMF", ours_s, peer_s, 2)

    images = np.random.default_rng(0).standard_normal((len(table), 768), np.float32)
    has = dict.fromkeys(("image", "tags"), np.ones(len(table), bool))
    entries = Entries(has, {"image": images, "tags": topics.transform(terms)}, terms)
    known = entries, table[["latitude", "longitude"]].to_numpy(), table["group"].to_numpy()
    fit_s, locator = timed(lambda: Fusion([1, 25, 750]).fit(*known), 1)
    yield Comparison(f"Fit `multimodal` on {len(table):,} rows", "", fit_s)
    query = entries.take(slice(1)).only(("image", "tags"))
    yield Comparison("… and search it once", "", timed(lambda: locator.search(query), 9)[0])


def _video(length: int, size: tuple[int, int]) -> Comparison:
    photo = Image.open(DATA / "photos/raleigh/00000.jpg").resize((2 * size[0], size[1]))
    lefts = np.linspace(0, size[0], length).astype(int).tolist()
    feature = GeolocationSettings().feature("mpeg7")
    with tempfile.TemporaryDirectory() as folder:
        pan = (photo.crop((left, 0, left + size[0], size[1])) for left in lefts)
        write_clip(path := Path(folder, "pan.mp4"), pan, size)
        ours_s, jpegs = timed(lambda: sample_frames(path, FRAMES, feature.size_px))
        peer_s, _ = timed(lambda: _opencv_frames(path, length))
    describe_s, _ = timed(lambda: describe_frames(feature, jpegs))
    work = f"{FRAMES} of {length:,} frames at {size[1]}p (their descriptors: {describe_s:.3f} s)"
    return Comparison(work, "OpenCV, seeking", ours_s, peer_s, 2)


def _opencv_frames(path: Path, length: int) -> list[np.ndarray]:
    video, frames = cv2.VideoCapture(str(path)), []
    for number in range(FRAMES):
        video.set(cv2.CAP_PROP_POS_FRAMES, int((number + 0.5) / FRAMES * length))
        frames.append(cv2.resize(video.read()[1], (213, 160), interpolation=cv2.INTER_AREA))
    return frames


def _alignment(count: int) -> Comparison:
    rng = np.random.default_rng(0)
    codes = [
        as_sparse(rng.integers(WIDTH, size=(count, 16)), rng.random((count, 16)), WIDTH)
        for _ in "ab"
    ]
    classes = rng.integers(CLASSES, size=count)
    sizes = 2 * np.bincount(classes)
    ours_s, _ = timed(lambda: class_terms([[(part, classes)] for part in codes], sizes), 2)
    work = f"Alignment's A and B for 2 × {count:,} generated codes"
    return Comparison(work, "", ours_s)
