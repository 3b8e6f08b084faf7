"""The scores of the forecasts that were issued, as tables for the report and for an export."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from streetnet_platform.experiments.forecast_totals import ALL_TYPES
from streetnet_platform.reports.tables import DisplayTable, figure

SCORE_NAMES = ("deviance_explained", "hit_rate", "ranges_held")
IDENTITY_NAMES = ("since", "until", "issued_on", "revision", "covered_share")


def format_outcomes(outcomes: Sequence[Mapping[str, Any]]) -> DisplayTable:
    """Lay out `outcomes`, a line each. Those of release 0.2.0 have no date of issue."""
    lines = [
        [
            f"{outcome['since']} to {outcome['until']}",
            outcome.get("issued_on", "–"),
            f"{outcome['n_expected']:,.0f}",
            f"{outcome['n_test']:,}",
            *(figure(outcome[name]) for name in ("deviance_explained", "hit_rate")),
            *(
                "–" if (share := outcome.get(name)) is None else f"{share:.0%}"
                for name in ("ranges_held", "covered_share")
            ),
        ]
        for outcome in outcomes
    ]
    headers = ["period", "issued on", "forecast", "recorded", "deviance explained", "hit rate"]
    note = (
        "The forecast and the records are of the period's complete days. The hit rate is a mean "
        "over the types with 100 records. An export has every forecast, by type."
    )
    return DisplayTable(
        "Earlier forecasts against what was then recorded",
        [*headers, "ranges held", "complete days"],
        lines,
        [note],
        labels=2,
    )


def build_outcomes_table(outcomes: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return a row for each of `outcomes` and each type, and one for all types with the scores."""
    rows = []
    for outcome in outcomes:
        identity = {name: outcome.get(name) for name in IDENTITY_NAMES}
        total = {"forecast": outcome["n_expected"], "recorded": outcome["n_test"]}
        total |= {name: outcome[name] for name in SCORE_NAMES}
        by_type = {ALL_TYPES: total, **outcome.get("by_type", {})}
        rows += [{**identity, "type": name, **values} for name, values in by_type.items()]
    return pd.DataFrame(rows)
