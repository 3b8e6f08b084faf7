"""New records at the default picture size and features: DC's real records, generated pictures."""

from collections.abc import Iterator

from benchmarks.growth import stage_costs
from benchmarks.harness import DATA, Comparison, dc_crimes, scratch, timed

IMAGES = 2000
SETTINGS = f"""
[cities.dc]
timezone = "America/New_York"
label_window = "latest"
crimes.files = "crimes-*.csv"
crimes.columns = {{ time = "time", type = "type", latitude = "latitude", longitude = "longitude" }}
roads.files = '{DATA}/roads/dc/tl_2018_11001_roads.zip'
imagery = {{ provider = "synthetic", max_images = {IMAGES} }}
"""


def run() -> Iterator[Comparison]:
    crimes = dc_crimes()[["time", "type", "latitude", "longitude"]]
    earlier = round(len(crimes) / 1.01)
    with scratch(SETTINGS) as project:
        crimes[:earlier].to_csv(project.folder / "crimes-first.csv")
        first_s, costs = timed(lambda: stage_costs(project, "--until", "features"), 1)
        idle_s = project.seconds("run", "--until", "features", repeats=3)
        crimes[earlier:].to_csv(project.folder / "crimes-new.csv")
        update_s = project.seconds("run", "--until", "features")
    for key, cost in costs.items():
        if "/features/" in key or key.endswith("shards"):
            yield Comparison(f"{key}, {IMAGES:,} images ({cost.peak_gb:.1f} GB)", "", cost.seconds)
    yield Comparison(
        f"Nothing stale, {IMAGES:,} images of 224 px", "the first run", idle_s, first_s, 20
    )
    yield Comparison(
        f"1% more crimes, {IMAGES:,} images of 224 px", "the first run", update_s, first_s, 10
    )
