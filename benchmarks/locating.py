"""`geoprior` at the paper's k = 64, d = 100 and m = 325, on up to a million generated vectors.

Each vector blends two real Raleigh photos' features and noise, so they cluster as real ones do.
Only the first rows are encoded, and their codes and keypoints are repeated for the others.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, Comparison, in_own_process, peak_gb, timed
from streetnet_platform.common.compute import Compute
from streetnet_platform.features.extractor import describe
from streetnet_platform.features.rows import Subset, in_parts, row_writer
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.geolocation.coding.hierarchy import Encoder, store_codes, stored_codes
from streetnet_platform.geolocation.coding.prior import fit_prior
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locators.geoprior import GeoPrior
from streetnet_platform.geolocation.search import best_first
from streetnet_platform.settings.geolocation import KEYPOINTS, GeolocationSettings

SIZES, REAL, ENCODED, QUERIES = (100_000, 1_000_000), 600, 4000, 100
OPTIONS = GeolocationSettings()


def run() -> Iterator[Comparison]:
    jpegs = [path.read_bytes() for path in sorted(DATA.glob("photos/raleigh/*.jpg"))[:REAL]]
    real = describe(OPTIONS.feature("backbone"), jpegs), describe(KEYPOINTS, jpegs[:100])
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            yield from in_own_process(_fit_and_query, count, Path(folder), *real)[0]


def _generated(path: Path, count: int, real: np.ndarray) -> tuple[Subset, np.ndarray]:
    """Eight photos to a place. They share its blend, and differ by a third photo and by noise."""
    rng, centre = np.random.default_rng(0), real.mean(axis=0)
    looks, place = real - centre, rng.integers(count // 8, size=count)
    first, second = rng.integers(len(real), size=(2, count // 8))
    with row_writer(path, count) as append:
        for own in (place[rows] for rows in in_parts(count)):
            blend = 0.7 * looks[first[own]] + 0.5 * looks[second[own]]
            blend += 0.4 * looks[rng.integers(len(real), size=len(own))]
            append(centre + blend + looks.std(axis=0) * (rng.random(blend.shape, "f4") - 0.5))
    districts = rng.uniform((35, -79), (36, -78), (len(real), 2))
    return Subset.at(path), (districts[first] + rng.normal(0, 0.05, (count // 8, 2)))[place]


def _fit_and_query(
    count: int, folder: Path, real: np.ndarray, spots: np.ndarray
) -> list[Comparison]:
    every, positions = _generated(folder / "vectors.npy", count + QUERIES, real)
    vectors, rows, started = Subset.of(every, slice(count)), np.arange(count), time.perf_counter()
    encoder = Encoder.on(fit_prior(vectors, positions, OPTIONS), OPTIONS).fit(vectors)
    encode_s, _ = timed(
        lambda: store_codes(folder, 0, encoder, Subset.of(every, slice(ENCODED)), Compute()), 1
    )
    photos = replace(
        Entries.of_photos(vectors),
        codes={"image": stored_codes(folder, 0)[1].take(rows % ENCODED)},
        keypoints=FeatureRows.of(spots).take(rows % len(spots)),
    )
    locator = GeoPrior([0.1, 1], 0.1, indexed=True).fit(photos, positions[:count], rows)
    fit_s, fit_gb = time.perf_counter() - started - encode_s, peak_gb()

    locator.tuned_["image"] |= dict.fromkeys(locator.CLUES, 0.1)  # time every clue
    asked = every[count:]
    queries = replace(
        photos.take(slice(QUERIES)),
        vectors={"image": asked},
        codes={"image": encoder.encode(asked)},
    )
    singly = [queries.take(slice(at, at + 1)) for at in range(QUERIES)]
    index_s, found = timed(lambda: [locator.shortlist(query, 50)[0][0, :10] for query in singly], 2)
    whole_s, _ = timed(lambda: [locator.search(query) for query in singly], 2)
    exact, embedded = (
        np.vstack([locator.embed(part) for part in photos.parts()]),
        locator.embed(queries),
    )
    exact_s, best = timed(lambda: [best_first(q[None] @ exact.T)[0][0, :10] for q in embedded], 1)
    recall = np.mean([np.isin(top, own).mean() for top, own in zip(best, found, strict=True)])
    size = f"{count:,} photos"
    return [
        Comparison(
            f"Fit `geoprior` on {size} of {real.shape[1]:,} features ({fit_gb:.1f} GB)", "", fit_s
        ),
        Comparison(f"Encode {ENCODED:,} of them", "", encode_s),
        Comparison(
            f"Search {size} ({recall:.1%} of the exact top ten)",
            "NumPy, exactly",
            index_s / QUERIES,
            exact_s / QUERIES,
            2,
        ),
        Comparison("… with keypoints, codes and the vote", "", whole_s / QUERIES),
    ]
