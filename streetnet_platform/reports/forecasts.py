"""The forecasters' scores, laid out for reading."""

from collections.abc import Iterator, Sequence

from streetnet_platform.evaluation.scores import ForecastScore
from streetnet_platform.reports.tables import DisplayTable, against_best, figure, with_ends

BASELINES = ("last-year", "kernel-density")
HEADERS = [
    "model",
    "deviance explained [95%]",
    "against the best",
    "hit rate [95%]",
    "PAI",
    "ranges held",
]


def best_baseline(rows: Sequence[ForecastScore]) -> ForecastScore:
    baselines = (row for row in rows if row.model in BASELINES)
    return max(baselines, key=lambda row: row.deviance_explained or 0)


def forecast_summary(rows: Sequence[ForecastScore]) -> str:
    chosen, rival = next(row for row in rows if row.chosen), best_baseline(rows)
    return (
        f"{chosen.model} explains {figure(chosen.deviance_explained, 2)} of the deviance, "
        f"and {rival.model} {figure(rival.deviance_explained, 2)}"
    )


def forecast_table(rows: Sequence[ForecastScore]) -> DisplayTable:
    first = rows[0]
    title = first.table + " (synthetic town)" * first.synthetic
    if first.not_run:
        return DisplayTable(title, HEADERS, [], [f"There is no forecast, as {first.not_run}."])

    def cells(row: ForecastScore) -> list[str]:
        explained, hit_rate = (
            with_ends(
                row.deviance_explained, row.deviance_explained_low, row.deviance_explained_high, 3
            ),
            with_ends(row.hit_rate, row.hit_rate_low, row.hit_rate_high, 3),
        )
        busy = "" if row.ranges_held_busy is None else f" ({row.ranges_held_busy:.0%})"
        held = f"{row.ranges_held:.0%}{busy}"
        return [row.model, explained, against_best(row), hit_rate, figure(row.pai, 1), held]

    extent = "street length" if first.unit == "streets" else "the grid's area"
    periods = f"{first.n_periods} periods" if first.n_periods > 1 else "One period"
    notes = [
        f"The forecast is by {next(row.model for row in rows if row.chosen)}.",
        *(_added(row) for row in rows if row.added),
        f"{periods} from {first.since} to {first.until}, with {first.n_test:,} records, "
        "each forecast from the records before it.",
        *describe_short_history(first),
        "Deviance explained is the share of an even map's error that is removed. The hit rate is "
        f"the share of a type's records on the top 5% of {extent}, and PAI is that over 5%.",
        "Ranges should hold 90% of counts. The figure in brackets is for expected counts over one.",
    ]
    chosen = [number for number, row in enumerate(rows) if row.chosen]
    notes.append(describe_hit_rate_types(rows[chosen[0]]))
    return DisplayTable(title, HEADERS, list(map(cells, rows)), notes, best=chosen)


def describe_hit_rate_types(row: ForecastScore) -> str:
    """Return which types the hit rate of `row` averages, with their range, and which it omits."""
    rates = row.hit_rate_by_type
    if not rates:
        return "No type has the 100 records in a period that a hit rate needs."
    lowest, highest = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
    sentence = f"The hit rate is of {lowest} alone."
    if len(rates) > 1:
        sentence = (
            f"The hit rate of {row.model} is a mean over the periods and {len(rates)} types, which "
            f"range from {rates[lowest]:.0%} ({lowest}) to {rates[highest]:.0%} ({highest})."
        )
    if omitted := row.hit_rate_omitted_types:
        sentence += f" It leaves out those with under 100 records a period: {'; '.join(omitted)}."
    return sentence


def describe_short_history(row: ForecastScore) -> Iterator[str]:
    """Yield a sentence if the backtest of `row` used shorter periods than the forecast's."""
    if row.backtest_days != row.period_days:
        yield (
            f"The history is short, so the forecast is tuned and scored on periods of "
            f"{row.backtest_days} days, and not of {row.period_days}."
        )


def _added(row: ForecastScore) -> str:
    assert row.added is not None
    added, what = row.added, row.model.partition("+")[2].capitalize()
    amount = with_ends(added.difference, added.low, added.high, 3)
    verdict = "so they are used" if row.chosen else "and are left out"
    return f"{what} add {amount} to the streets' own history, {verdict}."
