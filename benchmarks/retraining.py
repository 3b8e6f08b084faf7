"""`python -m benchmarks.retraining`: how a home grows when every night brings new records."""

from pathlib import Path

import pandas as pd

from benchmarks.harness import scratch
from streetnet_platform import Project
from streetnet_platform.demo.town import CRIMES_FILE, Town

NIGHTS, RECORDS_A_NIGHT = 30, 250
SETTINGS = """
[cities.town]
preset = "demo"
label_window = "latest"
crimes.files = "crimes-*.csv"
imagery = { max_images = 400, size_px = 224 }
[ranking]
models = "rls-hog"
counts = false
[forecast]
enabled = false
[galleries.town]
city = "town"
folds = 1
[geolocation]
locators = "retrieval"
"""
PARTS = {
    "Keypoints in models": "mlflow/**/shared",
    "MLflow": "mlflow",
    "Dagster": "dagster",
    "All": ".",
}


def megabytes(home: Path, pattern: str) -> float:
    folders = [home] if pattern == "." else home.glob(pattern)
    files = (path.stat() for folder in folders for path in folder.rglob("*") if path.is_file())
    return sum({status.st_ino: status.st_size for status in files}.values()) / 1e6


def main() -> None:
    print("| After |", " | ".join(PARTS), "|\n" + "|---" * (len(PARTS) + 1) + "|")
    with scratch(SETTINGS) as place:

        def line(when: str) -> None:
            sizes = (f"{megabytes(place.home.root, part):,.0f} MB" for part in PARTS.values())
            print("|", " | ".join([when, *sizes]), "|", flush=True)

        Town("town").write(place.folder)
        records, project = (
            pd.read_csv(place.folder / CRIMES_FILE),
            Project(place.config, place.home.root),
        )
        for night in range(NIGHTS + 1):
            records[: len(records) - (NIGHTS - night) * RECORDS_A_NIGHT].to_csv(
                place.folder / "crimes-all.csv"
            )
            project.run()
            if night in (0, NIGHTS):
                line(f"{night} retrainings" if night else "the first run")
        place.seconds("clean", "--keep-versions", 3, "--keep-days", 0)
        line("`clean --keep-versions 3 --keep-days 0`")


if __name__ == "__main__":
    main()
