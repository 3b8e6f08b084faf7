"""The report's notes on a city's street estimates."""

from collections.abc import Iterator, Sequence
from typing import Any

import geopandas as gpd

from streetnet_platform.evaluation.scores import RankingScore, read_scores
from streetnet_platform.experiments.results import STUDY_FILE, CountUse
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.leaderboard import with_interval
from streetnet_platform.settings.project import Settings


def describe_withheld_estimates(home: Home, settings: Settings, city: str) -> str | None:
    """Return why the streets of `city` have no estimates, if `settings` call for them."""
    metadata = read_stamp(home.asset(f"{city}/estimates")).get("metadata", {})
    reason = metadata.get("not_run") if settings.estimated_with(city) else None
    return reason and f"The streets of {city} have no estimates from photos, as {reason}."


def describe_withheld_counts(home: Home, dataset: str, keys: Sequence[str]) -> str | None:
    """Return why `rank` gives no counts for `dataset`. `keys` are the assets that were made."""
    key = CountUse.RANK.get_asset_key(dataset)
    metadata = read_stamp(home.asset(key)).get("metadata", {})
    reason = metadata.get("withheld" if key in keys else "not_run")
    return reason and f"streetnet rank gives no counts, as {reason}."


def describe_estimates(
    home: Home,
    settings: Settings,
    name: str,
    streets: gpd.GeoDataFrame,
    about: dict[str, Any],
    keys: Sequence[str],
) -> Iterator[str]:
    dataset = settings.estimated_with(name)
    assert dataset is not None
    seen, odd = streets["n_views"].notna().sum(), streets["unfamiliar"].eq(True).sum()
    yield (
        f"They are the records within {dataset.radius} of each street in {about['days']:,} days, "
        f"as {about['model']} of {dataset.name} estimates them from the views alone. "
        f"{seen:,} of {len(streets):,} have views. Of those, {odd:,} look unlike what the model "
        "learned from, and stay grey."
    )
    if "champion_version" in about:  # release 0.2 registered no count model
        yield (
            f"It is version {about['champion_version']}, and its spatial skill in "
            f"{dataset.city_name} was {about['skill']:z.2f} when it was trained."
        )
    if settings.cities[name].has_records:
        return
    studies = (key for key in keys if key.endswith(f"/studies/transfer-from-{dataset.city_name}"))
    moved = [
        f"{with_interval(row, 'skill')} on {row.dataset}"
        for key in studies
        for row in read_scores(home.asset(key) / STUDY_FILE, RankingScore)
        if (row.model, row.variant, row.not_run)
        == (about["model"], f"trained on {dataset.name}", None)
    ]
    measured = f"Carried to another city, its skill for the mix of types was {' and '.join(moved)}."
    unmeasured = (
        "How well it carries to another city was not measured; the transfer study does that."
    )
    yield f"{name} has no records to check these against. {measured if moved else unmeasured}"
