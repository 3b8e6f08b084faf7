"""What `streetnet run --dry-run` says: the imagery that was found, and the cost of fetching it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from streetnet_platform.assets import all_steps
from streetnet_platform.commands.options import output, print_json
from streetnet_platform.common.ids import among
from streetnet_platform.crimes.coverage.inference import read_coverage
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.imagery.providers.crowdsourced import CrowdsourcedProvider
from streetnet_platform.imagery.shards import held_images
from streetnet_platform.labels.periods import DAY_US, RecordPeriod, format_day, microseconds
from streetnet_platform.pipeline.dry_run import trial_home
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Stage
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.project import Settings
from streetnet_platform.streets.viewpoints import with_headings

# Below this share of views with a picture, a sample of places is also tried along the road.
SCARCE_SHARE, SAMPLE_PLACES = 0.5, 500


def print_dry_run(settings: Settings, home: Home, as_json: bool) -> None:
    steps = [step for step in all_steps(settings) if step.stage <= Stage.SEARCH]
    with trial_home(home, settings, steps) as trial:
        found = [_cost(name, city, trial) for name, city in settings.cities.items() if city.imagery]
    if as_json:
        print_json(found)
    else:
        output.print("\n".join(line for city in found for line in _lines(city)))


def _cost(name: str, city: CitySettings, home: Home) -> dict[str, Any]:
    images = home.table(f"{name}/images")
    views = len(images)
    if city.samples_viewpoints:
        views = len(home.table(f"{name}/viewpoints"))
    held = held_images((home.trial_of or home).asset(f"{name}/shards"))
    missing = images[~among(images["image_id"], held["image_id"])]
    captured = images["captured"].dropna()
    years = captured.dt.year.value_counts().sort_index()
    provider, yields = create_provider(name, city, home), dict[str, float]()
    share = len(images) / views
    if isinstance(provider, CrowdsourcedProvider) and city.viewpoints.headings != "along":
        yields = {city.viewpoints.headings: share}
        if share < SCARCE_SHARE:
            places = home.table(f"{name}/viewpoints").drop_duplicates("place")[:SAMPLE_PLACES]
            along = with_headings(places, "along")
            yields["along"] = len(provider.find(along, None).images) / len(along)
    return {
        "city": name,
        "synthetic": city.synthetic,
        "viewpoints": views,
        "images": len(images),
        "share_with_imagery": share,
        "yield_by_headings": yields,
        "images_to_fetch": len(missing),
        "requests": provider.requests_to_download(missing),
        "capture_years": {str(year): int(count) for year, count in years.items()},
    } | (_records(name, city, home, captured) if city.has_records else {})


def _records(name: str, city: CitySettings, home: Home, captured: pd.Series) -> dict[str, Any]:
    period = RecordPeriod(read_coverage(home.asset(f"{name}/crimes"), city))
    covered = period.coverage(microseconds(captured), city.window_days * DAY_US) > 0
    return {
        "first_record": format_day(period.first_us, city.timezone),
        "last_record": format_day(period.last_us, city.timezone),
        "images_with_records_of_their_time": int(covered.sum()),
        "label_window": city.label_window,
    }


def _lines(found: dict[str, Any]) -> Iterator[str]:
    years = ", ".join(f"{year} ({count:,})" for year, count in found["capture_years"].items())
    pictures = "synthetic pictures" if found["synthetic"] else "imagery"
    yield (
        f"{found['city']}: {found['share_with_imagery']:.0%} of {found['viewpoints']:,} "
        f"viewpoints have {pictures}."
    )
    if along := found["yield_by_headings"].get("along"):
        headings, share = next(iter(found["yield_by_headings"].items()))
        yield (
            f"  Panoramas are scarce here, and only they can face a building, so {headings} views "
            f"yield {share:.0%}. Views along the road, which flat photos also give, would yield "
            f'about {along:.0%}. For those, set viewpoints.headings = "along".'
        )
    if not found["images"]:
        return
    yield "  A run would fetch {images_to_fetch:,} images in {requests:,} requests.".format(**found)
    yield f"  Captured in {years}."
    if "first_record" not in found:
        return
    yield "  The records run from {first_record} to {last_record}.".format(**found)
    latest = found["label_window"] == "latest"
    yield (
        f"  {found['images_with_records_of_their_time']:,} of {found['images']:,} images have "
        "records of their own time; "
        + ("all get the latest records." if latest else "only those can be labelled.")
    )
