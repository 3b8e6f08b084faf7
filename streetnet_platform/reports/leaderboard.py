"""Every model's scores, laid out for reading."""

from collections.abc import Iterator, Sequence

from streetnet_platform.evaluation.comparison import ModelComparison
from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.evaluation.scores import (
    METRICS,
    ForecastScore,
    LocatorScore,
    RankingScore,
    Score,
    Skill,
)
from streetnet_platform.evaluation.verdict import SIGNIFICANCE
from streetnet_platform.experiments.results import by_table
from streetnet_platform.reports.added import added_table
from streetnet_platform.reports.forecasts import forecast_table
from streetnet_platform.reports.locating import gallery_table
from streetnet_platform.reports.tables import (
    AGAINST_BEST_NOTE,
    DisplayTable,
    against_best,
    best_lines,
    difference_text,
    figure,
    units,
    with_ends,
)
from streetnet_platform.settings.catalogue import RANKERS

METRIC_NAMES = dict(
    zip(METRICS, ("nDCG@3", "nDCG@5", "nDCG@7", "P@3", "P@5", "P@7", "MAP"), strict=True)
)
BRIEF = ("ndcg_5", "p_3", "map")
SELECTION_NOTE = "The best is selected on that test data too, so its lead may be a little high."


def with_interval(row: Skill, name: str) -> str:
    return with_ends(*(getattr(row, name + end) for end in ("", "_low", "_high")))


def gain(row: RankingScore) -> str:
    """Gain is what the photo adds, so a model that sees none has none to show."""
    return with_interval(row, "gain") if row.uses_photo else "–"


def describe_pooling(row: RankingScore) -> str | None:
    """Return the views that each prediction scored in `row` used, unless it used one photo."""
    if row.uses_photo and not RANKERS[row.model].single_photo:
        return "all the views within the radius"
    return "all the views of a place" if row.one_view else None


def model_summary(row: RankingScore) -> str:
    if row.not_run:
        return f"not run, as {row.not_run}"
    skill = f"{row.split} skill {with_interval(row, 'skill')}"
    return f"{skill}, gain {gain(row)}" if row.uses_photo else f"{skill}, with no photo"


def split_name(row: RankingScore) -> str:
    return str(row.variant or row.split)


def ranking_table(rows: Sequence[RankingScore], metrics: Sequence[str] = METRICS) -> DisplayTable:
    """A model's own page has no rivals, and so no column for the best of them."""
    if rows[0].task == "added":
        return added_table(title(rows[0]), rows)
    metrics = metrics if rows[0].task == "ranking" else ()
    rows, compared = random_last(rows), any(row.against_best for row in rows)
    headers = ["model", "split", "skill [95%]", *["against the best"] * compared, "gain [95%]"]
    headers += [METRIC_NAMES[name] for name in metrics]

    def cells(row: RankingScore) -> list[str]:
        figures = [with_interval(row, "skill"), *[against_best(row)] * compared, gain(row)]
        figures += [figure(getattr(row, name)) for name in metrics]
        blank = ["not run", *[""] * (len(figures) - 1)]
        return [row.model, split_name(row), *(blank if row.not_run else figures)]

    winners = best_lines(rows)  # a study has one for each variant
    best = sorted(winners, key=lambda number: rows[number].skill or 0)[-1:]
    return DisplayTable(title(rows[0]), headers, list(map(cells, rows)), notes(rows), 2, best)


def study_summary(rows: Sequence[RankingScore]) -> str:
    """Each model's best variant by skill, such as its best radius."""
    scored = [row for row in rows if row.model != "city-prior" and row.skill is not None]
    best = {row.model: row for row in sorted(scored, key=lambda row: row.skill or 0)}
    several = len({split_name(row) for row in rows}) > 1
    parts = [
        f"{model} {figure(row.skill, 2)}" + (f" ({split_name(row)})" if several else "")
        for model, row in reversed(best.items())
    ]
    label = "best skill, selected on the test data" if several and parts else "skill"
    return f"{label}: {', '.join(parts) or 'nothing was run'}"


def verdict_note(rows: Sequence[RankingScore]) -> str | None:
    """What `with_verdicts` has decided, in a sentence."""
    scored = [r for r in rows if r.uses_photo and r.split != "random" and not r.not_run]
    if not scored:
        return None
    if scored[0].photo_helps is None:
        return "Whether the photo helps is decided over all the models: see the leaderboard."
    if not (tested := [row for row in scored if row.p_value is not None]):
        return "These scores have not been tested against trends. `streetnet run` does that."
    several = len({split_name(row) for row in tested}) > 1

    def named(row: RankingScore) -> str:
        p_value = "p < 0.001" if (row.p_value or 0) < 0.001 else f"p = {row.p_value:.3f}"
        return f"{row.model} ({f'{split_name(row)}, ' if several else ''}{p_value})"

    if helped := [row for row in tested if row.photo_helps]:
        models = ", ".join(map(named, helped))
        return f"The photo helps: {models} found a link that trends across town do not explain."
    closest = min(tested, key=lambda row: (row.p_value, row.p_value_alone))
    return (
        f"The photo is not shown to help. That takes a gain, and p ≤ {SIGNIFICANCE} against "
        f"chance trends across town. The lowest p is that of {named(closest)}."
    )


def notes(rows: Sequence[RankingScore]) -> list[str]:
    """What a reader must know beside one table."""
    lines = list(filter(None, [verdict_note(rows)]))
    scored = [row for row in rows if row.split != "random" and not row.not_run]
    if len({split_name(row) for row in scored}) > 1:
        lines.append(f"The {study_summary(rows)}.")
    elif scored:
        scale = ", with no minimum of records, scored on log(1 + count)"
        lines.append(
            f"{scored[0].n_test:,} images in {scored[0].n_blocks:,} grid cells, each two radii wide"
            f"{scale if rows[0].task == 'counts' else ''}."
        )
        lines += [
            f"{row.model} pools a place's views. From one view its skill is "
            f"{with_interval(alone, 'skill')} and its gain {with_interval(alone, 'gain')}."
            for row in scored
            if (alone := row.one_view)
        ]
    if any(row.against_best for row in rows):
        against_best_note = AGAINST_BEST_NOTE.format("the skill less the best model's")
        lines.append(f"{against_best_note} {SELECTION_NOTE}")
    shares = (row.window_coverage for row in rows if row.window_coverage is not None)
    lines += coverage_notes(min(shares, default=None))
    remarks: dict[str, dict[str, None]] = {}
    scored_models = {row.model for row in rows if not row.not_run}
    for row in rows:
        if remark := (f"not run, as {row.not_run}" if row.not_run else row.caveat):
            is_partly_run = row.not_run and row.model in scored_models
            label = f"{row.model} ({split_name(row)})" if is_partly_run else row.model
            remarks.setdefault(remark, {})[label] = None
    return lines + [f"{', '.join(models)}: {remark}." for remark, models in remarks.items()]


def random_last(rows: Sequence[RankingScore]) -> list[RankingScore]:
    return sorted(rows, key=lambda row: row.split == "random")


def title(row: Score) -> str:
    return row.table + (" (synthetic pictures)" if row.synthetic else "")


def leaderboards(rows: Sequence[Score]) -> Iterator[DisplayTable]:
    for ranked in by_table(row for row in rows if isinstance(row, RankingScore)):
        yield ranking_table(ranked, BRIEF)
    yield from map(forecast_table, by_table(r for r in rows if isinstance(r, ForecastScore)))
    for located in by_table(row for row in rows if isinstance(row, LocatorScore)):
        yield gallery_table(title(located[0]), located)


def _describe_inputs(row: Score) -> str | None:
    """Return what each prediction scored in `row` used, if that is not a single photo."""
    if isinstance(row, LocatorScore) and row.multimodal:
        return " and ".join(row.modalities)
    return describe_pooling(row) if isinstance(row, RankingScore) else None


def comparison_lines(found: ModelComparison) -> Iterator[str]:
    first, second, result = found.first, found.second, found.result
    scale, digits = units(first)
    measures = {"geolocation": "Mean % within the thresholds", "forecast": "Deviance explained"}
    measure = measures.get(first.task, "Spatial skill")
    yield f"{measure} on {title(first)}:"
    for row in (first, second):
        assert row.contributions is not None
        source = _describe_inputs(row)
        pools = f", from {source}" if source else ""
        yield f"  {row.model}: {figure(scale * row.contributions.value, digits)}{pools}"
    yield f"The difference, with its paired 95% interval, is {difference_text(result, first)}."
    better = (first if result.difference > 0 else second).model
    yield f"{better} is better." if result.excludes_zero else "Neither is shown to be better."
