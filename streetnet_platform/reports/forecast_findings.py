"""The summary sentences about a city's forecast."""

from collections.abc import Iterator, Sequence

from streetnet_platform.evaluation.scores import ForecastScore
from streetnet_platform.reports.forecasts import describe_hit_rate_types, describe_short_history
from streetnet_platform.reports.summary import describe_comparison, format_interval


def describe_forecast(rows: Sequence[ForecastScore]) -> Iterator[str]:
    """Yield what the backtest in `rows`, which are one city's, shows about the chosen model."""
    if reason := rows[0].not_run:
        yield f"There is no forecast, as {reason}."
        return
    chosen, by_model = next(row for row in rows if row.chosen), {row.model: row for row in rows}
    plain, smoothed = by_model["last-year"], by_model["kernel-density"]
    yield (
        f"In a test on {chosen.n_test:,} records from {chosen.since} to {chosen.until}, the "
        f"forecast's counts were {describe_comparison(chosen, plain)} than a map of the year "
        f"before, and {describe_comparison(chosen, smoothed)} than that map smoothed."
    )
    if chosen.hit_rate is not None:
        extent = "street length" if chosen.unit == "streets" else "the area"
        average = "on average " if len(chosen.hit_rate_by_type) > 1 else ""
        yield (
            f"The 5% of {extent} that it ranked highest for a type held {average}"
            f"{chosen.hit_rate:.0%} {format_interval(chosen.hit_rate_low, chosen.hit_rate_high)} "
            f"of that type's records, against {plain.hit_rate:.0%} for the map of the year before "
            f"and {smoothed.hit_rate:.0%} for the smoothed one. {describe_hit_rate_types(chosen)}"
        )
    yield from describe_short_history(chosen)
