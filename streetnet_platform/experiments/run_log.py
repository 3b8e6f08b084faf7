"""A ranker's scores in its MLflow run: a few headline metrics, and the rest in tables."""

from collections.abc import Sequence

from streetnet_platform.evaluation.scores import METRICS, RankingScore, Skill
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.tracking.curves import CurveLog
from streetnet_platform.tracking.tracker import Run

GAINS = ("gain", "gain_low", "gain_high")
TABLED = ("split", "n_test", *Skill.model_fields, "p_value_alone", *METRICS, "not_run")


class RunLog:
    def __init__(self, run: Run, model: str) -> None:
        self.run, self.model, self.curves = run, model, CurveLog(run)
        self._rows: list[RankingScore] = []

    def add(self, row: RankingScore, folds: Sequence[Skill]) -> None:
        """The first row that has a score is the run's headline."""
        run, hidden = self.run, () if row.uses_photo else GAINS
        if not any(earlier.skill is not None for earlier in self._rows):
            run.log_metrics(row.split, row.model_dump(include={"skill", "gain"} - {*hidden}))
            run.describe(f"{_result(row)} {RANKERS[self.model].description}")
        self._rows.append(row)
        shown = [name for name in TABLED if name not in hidden]
        run.log_table("scores", ({name: getattr(r, name) for name in shown} for r in self._rows))
        if folds:
            figures = [name for name in Skill.model_fields if name not in hidden]
            lines = (
                {"fold": n + 1, **f.model_dump(include={*figures})} for n, f in enumerate(folds)
            )
            run.log_table("folds", lines)


def _result(row: RankingScore) -> str:
    if row.skill is None:
        return f"No score, as {row.not_run or 'the labels do not vary'}."
    margin = "" if row.skill_low == row.skill_high else " [{skill_low:z.2f}, {skill_high:z.2f}]"
    return ("Skill {skill:z.2f}" + margin + " on the {split} split.").format(**dict(row))
