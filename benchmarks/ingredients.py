"""`python -m benchmarks.ingredients CONFIG HOME`: what each part of the locators adds.

It reads what `streetnet run` left in the home, and writes nothing. The parts are fitted on the
first fold, and the paired comparisons are of the stored answers of all folds.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.common.geometry import distance_km
from streetnet_platform.evaluation.verdict import default_locator
from streetnet_platform.experiments.results import ANSWERS_FILE, by_table, locator_results
from streetnet_platform.galleries.gallery import Gallery
from streetnet_platform.geolocation.evaluation import paired_interval, resampled_groups
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.locators.nearest import NearestNeighbour
from streetnet_platform.geolocation.locators.retrieval import Retrieval
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.geolocation import KEYPOINTS
from streetnet_platform.settings.project import GallerySettings, load_settings


class Metric(Retrieval):
    tune, place = Locator.tune, Locator.place


class Voting(Retrieval):
    CLUES = {"hubness": Retrieval.CLUES["hubness"]}


PARTS = [
    ("nearest-neighbour", NearestNeighbour, False),
    ("... through the index", NearestNeighbour, True),
    ("+ learned metric", Metric, False),
    ("+ vote and hubness", Voting, False),
    ("+ keypoints (retrieval)", Retrieval, False),
    ("... through the index", Retrieval, True),
]


def print_parts(home: Home, name: str, settings: GallerySettings) -> None:
    gallery = Gallery.load(home.asset(f"galleries/{name}/vectors"))
    folders = [home.asset(f"{at}/features/{KEYPOINTS.name}") for at in settings.image_sets(name)]
    photos = replace(gallery.entries, keypoints=gallery.stored(folders))
    train, test, thresholds = gallery.train, gallery.test, settings.thresholds_km
    for title, kind, indexed in PARTS:
        locator = kind(thresholds, settings.confidence_km, indexed=indexed)
        locator.fit(photos.take(train), gallery.positions[train], gallery.groups[train])
        placed = locator.search(photos.take(test)).positions
        shares = (distance_km(placed, gallery.positions[test])[:, None] <= thresholds).mean(axis=0)
        print(f"  {title:26}", *(f"{100 * share:5.1f}" for share in shares), flush=True)


def print_paired(folder: Path, ours: str, baseline: str, thresholds_km: list[float]) -> None:
    """Per distance: the lead in points, and our hits and misses as multiples of the baseline's."""
    answers, plain = (pd.read_parquet(folder / model / ANSWERS_FILE) for model in (ours, baseline))
    richest = max(answers["modalities"].unique(), key=len)
    both = answers[answers["modalities"] == richest].merge(
        plain, on="photo", suffixes=("", "_plain")
    )
    draws = np.array(list(resampled_groups(groups := both["group"].to_numpy())))
    print(f"  {ours} ({richest}) against {baseline}")
    for km in thresholds_km:
        hit, other = (1.0 * (both[f"error_km{end}"].to_numpy() <= km) for end in ("", "_plain"))
        low, high = 100 * np.array(paired_interval(hit - other, groups))
        line = f"    {km:g} km: {100 * (hit - other).mean():+.1f} [{low:.1f}, {high:.1f}]"
        for name, top, bottom in (("hits", hit, other), ("misses", 1 - hit, 1 - other)):
            low, high = np.quantile(draws @ top / (draws @ bottom).clip(1), (0.025, 0.975))
            line += f", {name} {top.sum() / bottom.sum():.2f}× [{low:.2f}, {high:.2f}]"
        print(line)


def main(config: str, home_folder: str) -> None:
    home, settings = Home.at(Path(home_folder)), load_settings(Path(config))
    for rows in by_table(locator_results(home, settings)):
        name, gallery = rows[0].dataset, settings.galleries[rows[0].dataset]
        print(rows[0].table, gallery.thresholds_km)
        folder = home.asset(f"galleries/{name}/locators")
        print_paired(folder, default_locator(rows).model, rows[0].model, gallery.thresholds_km)
        if not rows[0].multimodal:
            print_parts(home, name, gallery)


if __name__ == "__main__":
    main(*sys.argv[1:])
