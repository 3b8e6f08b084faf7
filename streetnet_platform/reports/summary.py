"""What was found, in plain words. The verdicts come with the scores; none is reached here."""

from collections.abc import Iterator, Sequence

from streetnet_platform.evaluation.comparison import difference
from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.evaluation.scores import LocatorScore, RankingScore, Score
from streetnet_platform.evaluation.verdict import best_ranker, default_locator
from streetnet_platform.reports.added import added_sentences
from streetnet_platform.reports.leaderboard import describe_pooling
from streetnet_platform.reports.tables import distance
from streetnet_platform.settings.catalogue import LOCATORS

MIX_QUESTION = "which types of crime are recorded around a place"
COUNTS_QUESTION = "how many crimes are recorded"


def photo_findings(rows: Sequence[RankingScore]) -> Iterator[str]:
    """From all the rows of one dataset."""
    mix, counts, added = (
        [row for row in rows if row.task == task and row.split == "spatial"]
        for task in ("ranking", "counts", "added")
    )
    if _select_photo_rows(mix):
        yield " ".join(_describe_task(mix, MIX_QUESTION))
        single, best = best_ranker(mix), _select_best(mix)
        if single and (single.model, single.skill) != (best.model, best.skill):
            yield f"From a single photo, the best is {single.model}, at {single.skill:z.0%}."
    else:
        reasons = dict.fromkeys(row.not_run for row in mix if row.uses_photo and row.not_run)
        reason = ", and ".join(reasons) or "the settings name none that can read this dataset"
        yield f"No model that reads photos has a spatial score for the mix of types, as {reason}."
    if _select_photo_rows(counts):
        yield " ".join(_describe_task(counts, COUNTS_QUESTION))
    if added:
        yield " ".join(added_sentences(added))
    if scored := _select_photo_rows([*mix, *counts]):
        yield from coverage_notes(scored[0].window_coverage)


def _select_photo_rows(rows: Sequence[RankingScore]) -> list[RankingScore]:
    return [row for row in rows if row.uses_photo and row.skill is not None]


def _select_best(rows: Sequence[RankingScore]) -> RankingScore:
    return max(_select_photo_rows(rows), key=lambda row: row.skill or 0)


def _describe_task(rows: Sequence[RankingScore], question: str) -> Iterator[str]:
    """Yield the verdict on `question` from one task's `rows`, then the best model's figures."""
    best, model_count = _select_best(rows), len(_select_photo_rows(rows))
    significant = [row.model for row in rows if row.photo_helps]
    yield f"Photos {'help' if significant else 'are not shown to help'} to tell {question}."
    if significant and not best.photo_helps:
        yield f"That is shown for {' and '.join(significant)}, and not for {best.model}."
    skill = _format_share(best.skill or 0, best.skill_low, best.skill_high)
    error = "squared error in log(1 + count)" if best.task == "counts" else "squared error"
    effect = (
        f"removes {skill} of the {error} of"
        if round(best.skill or 0, 2) >= 0
        else f"has a skill of {skill}, so it scored worse than"
    )
    source = f"From {pooling}, " if (pooling := describe_pooling(best)) else "The model "
    yield f"{source}{best.model} {effect} one guess for the whole city."
    yield from _describe_skill_by_type(best, rows)
    if model_count > 1:
        yield (
            f"It was selected on these same test folds, as the best of {model_count} models that "
            "read photos, so its figure may be a little high."
        )
    if best.task == "counts" and best.caveat:
        yield f"A caveat on {best.model}: {best.caveat}."
    if (top := best.against_best) and round(top.difference, 2) < 0:
        rival = next((row for row in rows if row.model == top.against), None)
        if rival and not rival.uses_photo:
            yield f"{rival.model}, which sees no photo, scores higher, at {rival.skill:z.0%}."


def _describe_skill_by_type(row: RankingScore, rows: Sequence[RankingScore]) -> Iterator[str]:
    """Yield the range of `row`'s skill over the types, against the constant model in `rows`."""
    if (type_count := len(row.rmse_by_type)) < 2:
        return
    sentence = f"That figure pools {type_count} types of crime"
    constant = next((r for r in rows if r.model == "city-prior" and difference(row, r)), None)
    skills = {
        name: 1 - (row.rmse_by_type[name] / constant_rmse) ** 2
        for name, constant_rmse in (constant.rmse_by_type if constant else {}).items()
        if constant_rmse > 0 and name in row.rmse_by_type
    }
    if len(skills) > 1:
        ordered = sorted(skills, key=skills.__getitem__)
        low, high = (
            f"{skills[n]:z.0%} for {n.replace('_', ' ')}" for n in (ordered[0], ordered[-1])
        )
        sentence += f", and runs from {low} to {high}"
    yield f"{sentence}."


def locator_findings(rows: Sequence[LocatorScore]) -> Iterator[str]:
    best = default_locator(rows)
    threshold = min(best.within_km, key=lambda km: abs(float(km) - best.correct_km))
    ends = (best.within_km_low[threshold], best.within_km_high[threshold])
    query = " and ".join({"image": "a photo"}.get(each, each) for each in best.modalities)
    if len(best.modalities) > 1:
        query += ", or those of them that a query has"
    yield (
        f"From {query}, {best.model} places "
        f"{_format_share(best.within_km[threshold], *ends)} of {best.n_test:,} held-out "
        f"queries within {distance(float(threshold))}, and half within {distance(best.median_km)}."
    )
    if best.n_folds > 1 and len({row.model for row in rows if LOCATORS[row.model].contends}) > 1:
        yield (
            "It was selected on the first fold's training data, which the other folds test, "
            "so its figures may be a little high."
        )
    if guesses := best.guesses:
        chance, centre = (guesses[name].within_km[threshold] for name in ("chance", "centre"))
        yield (
            f"A guess by lot would place {chance:.0%} within {distance(float(threshold))}, "
            f"and always the centre {centre:.0%}."
        )
        if ends[0] <= max(chance, centre):
            yield f"So at that distance, {best.model} is not shown to beat guessing."
    plain = (r for r in rows if LOCATORS[r.model].role == "baseline" and r.model != best.model)
    for row in (row for row in plain if row.modalities == best.modalities):
        yield (
            f"Averaged over the gallery's distance thresholds, {best.model} is "
            f"{describe_comparison(best, row)} than the plain search {row.model}."
        )


def _format_share(share: float, low: float | None, high: float | None) -> str:
    return f"{share:z.0%} {format_interval(low, high)}".rstrip()


def describe_comparison(row: Score, other: Score) -> str:
    if (lead := difference(row, other)) and lead.excludes_zero:
        return "clearly better" if lead.difference > 0 else "clearly worse"
    return "not shown to be better"


def format_interval(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"(likely {low:z.0%} to {high:z.0%})"
