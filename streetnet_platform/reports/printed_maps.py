"""Still versions of the report's interactive maps, for a paper."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.figures import point_map, prediction_maps, street_maps
from streetnet_platform.reports.redaction import read_public_streets
from streetnet_platform.settings.project import ReportSettings

MAPPED_TYPES = 6


def printed_maps(
    home: Home, parts: Mapping[str, Any], keys: Sequence[str], report_settings: ReportSettings
) -> Iterator[tuple[str, Figure]]:
    """`parts` are those of the report."""
    for name in (city["name"] for city in parts["cities"]):
        if f"{name}/streets" not in keys:
            continue
        streets = read_public_streets(home, name, keys, report_settings)
        if f"{name}/forecast" in keys and (
            counts := _commonest(home, f"{name}/forecast", streets, "forecast")
        ):
            rates = {kind: 1000 * own / streets["length_m"] for kind, own in counts.items()}
            yield f"{name}-forecast", street_maps(streets, rates, "per km")
        if f"{name}/estimates" in keys and (
            counts := _commonest(home, f"{name}/estimates", streets, "estimate")
        ):
            familiar = {
                kind: own.where(streets["unfamiliar"].eq(False)) for kind, own in counts.items()
            }
            yield f"{name}-estimates", street_maps(streets, familiar, "records")
    for dataset in parts["datasets"]:
        if tested := dataset["tested"]:
            yield f"{dataset['name']}-predictions", prediction_maps(tested.places)
    for gallery in parts["galleries"]:
        if photos := gallery["photos"]:
            answers, title = photos["answers"], f"Error of {photos['model']} at each test photo"
            errors_km = answers["error_km"].clip(lower=0.001)
            yield (
                f"{gallery['name']}-gallery-errors",
                point_map(answers, title, errors_km, "km", norm=LogNorm()),
            )


def _commonest(home: Home, key: str, streets: pd.DataFrame, figure: str) -> dict[str, pd.Series]:
    types = read_stamp(home.asset(key))["metadata"]["types"]
    columns = {kind: streets[f"{figure}_{kind}"] for kind in types if f"{figure}_{kind}" in streets}
    return dict(sorted(columns.items(), key=lambda item: -item[1].sum())[:MAPPED_TYPES])
