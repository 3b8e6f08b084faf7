"""The rule of promotion. It fails closed: where nothing can be compared, the holder stays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from zipfile import BadZipFile

from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.paired import Estimate
from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.tracking.tracker import Run

# How far champions may fall below the best of their predecessors, in all, for being newer.
MARGIN = 0.05
# On a version: how its latest contest ended.
DECISION = "decision"
# A holder's files or weights are missing, changed or damaged.
CANNOT_BE_SCORED = (
    *(InputError, NotRunError, UnreadablePhotoError),
    *(OSError, ValueError, KeyError, EOFError, BadZipFile),
)


class ObsoleteChampionError(Exception):
    """The champion's output is withheld and the candidate's is not, so no scores are compared."""


@dataclass(frozen=True)
class Comparison:
    """Two models' scores on the same held-out data, and the challenger's paired lead."""

    score: float
    holder_score: float
    lead: Estimate


@dataclass(frozen=True)
class Decision:
    version: str
    promoted: bool
    reason: str
    # After the decision.
    standing: Standing
    # The holder that it was compared with, and the result.
    compared: dict[str, Comparison] = field(default_factory=dict)
    # The holder could not be scored, so the next run tries again.
    undecided: bool = False

    def summary(self, model: str) -> str:
        outcome = "is the champion" if self.promoted else "is not promoted"
        name = self.standing.registered_name
        version = self.version if name == self.standing.name else f"{self.version} of {name}"
        return f"{model} (version {version}) {outcome}{self.reason and f': {self.reason}'}"


def takes_over(lead: Estimate, conceded: float) -> bool:
    """It scores at least as well, or is shown to be within what is left of the margin."""
    return lead.value >= 0 or (lead.low is not None and lead.low - conceded >= -MARGIN)


def refuse_synthetic_over_real(synthetic: bool, holder_synthetic: bool) -> None:
    if synthetic and not holder_synthetic:
        raise NotRunError("that was trained on real pictures, and these are synthetic")


def contest(standing: Standing, version: str, compare: Callable[[str], Comparison]) -> Decision:
    """`compare` scores the challenger beside the model at a URI. Only the holder is ever scored."""
    name, holder = standing.name, standing.holder
    if holder is None or holder == version:
        return Decision(version, True, "", standing if holder else standing.promote(version))
    if standing.pinned:
        lift = f"`streetnet champion {name} --unpin` lifts that"
        return Decision(
            version, False, f"version {holder} was chosen by hand, and {lift}", standing
        )
    try:
        found = compare(standing.tracker.versions(name)[holder])
    except ObsoleteChampionError as cause:
        reason = f"version {holder} is withheld, as {cause}"
        return Decision(version, True, reason, standing.promote(version))
    except CANNOT_BE_SCORED as cause:
        reason = (
            f"it cannot be compared with version {holder} ({str(cause).rstrip('.')}). "
            f"`streetnet champion {name} --use {version} --unpin` promotes it anyway"
        )
        return Decision(version, False, reason, standing, undecided=True)
    lead, conceded = found.lead, standing.conceded
    interval = "" if lead.low is None else f" [{lead.low:z.2f}, {lead.high:z.2f}]"
    reason = (
        f"it scores {found.score:z.2f} against {found.holder_score:z.2f} for version {holder}, "
        f"a difference of {lead.value:+z.2f}{interval}"
    )
    if promoted := takes_over(lead, conceded):
        standing = standing.promote(version, max(0, conceded - lead.value))
    return Decision(version, promoted, reason, standing, {holder: found})


def record(
    decision: Decision, model: str, why_chosen: str, run: Run, more: Mapping[str, object]
) -> dict[str, object]:
    """Log the decision to the run and the version, and return it as an asset's metadata."""
    found = next(iter(decision.compared.values()), None)
    facts = {
        "model": model,
        "version": decision.version,
        "promoted": decision.promoted,
        **decision.standing.facts,
        "decision": decision.summary(model),
        "earlier_skills": {held: each.holder_score for held, each in decision.compared.items()},
        **more,
    }
    figures = found and {
        "skill": found.score,
        "champion_skill": found.holder_score,
        "lead": found.lead.value,
        "lead_low": found.lead.low,
        "lead_high": found.lead.high,
    }
    run.log_metrics("audit", {"promoted": decision.promoted, **(figures or {})})
    run.client.log_dict(run.run_id, facts, "promotion.json")
    run.client.set_tag(run.run_id, "promotion", facts["decision"])
    run.describe(f"{facts['decision']}.")
    _describe_version(decision, model, why_chosen)
    return facts | {"mlflow_url": run.url, "mlflow_run_id": run.run_id}


def _describe_version(decision: Decision, model: str, why_chosen: str) -> None:
    """A version that already holds the alias keeps the account of how it won."""
    standing, version = decision.standing, decision.version
    client, name = standing.tracker.client, standing.registered_name
    if not decision.reason and DECISION in client.get_model_version(name, version).tags:
        return
    outcome = decision.summary(model) + ", with no earlier one to beat" * (version == "1")
    loading = 'Load it with `mlflow.pyfunc.load_model("models:/{}")`.'
    text = [f"{outcome}.", why_chosen]
    client.update_model_version(
        name, version, "\n\n".join([*text, loading.format(f"{name}/{version}")])
    )
    client.set_model_version_tag(
        name, version, DECISION, "promoted" if decision.promoted else "refused"
    )
    if decision.promoted:
        latest = [
            f"The latest promotion: {outcome}.",
            why_chosen,
            loading.format(f"{name}@champion"),
        ]
        client.update_registered_model(name, "\n\n".join(latest))
