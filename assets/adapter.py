"""Turns a step into a Dagster asset with its checks, versions and previews."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging import Logger
from typing import Any

import dagster as dg
from pydantic import Field
from streetnet_platform.resources.runs import Tally

from streetnet_platform.common.faults import named_faults
from streetnet_platform.common.progress import console, heartbeat
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.steps import Build, Services, Stage, Step, warnings_of


def asset_key(key: str) -> dg.AssetKey:
    return dg.AssetKey(key.split("/"))


class AssetConfig(dg.Config):
    force: bool = Field(False, description="Make the asset again, though it is current.")


def as_asset(step: Step, freshness: dg.FreshnessPolicy | None) -> dg.AssetsDefinition:
    key = asset_key(step.key)

    spec = dg.AssetSpec(
        key,
        deps=[asset_key(name) for name in step.inputs],
        description=step.description,
        group_name=_group(step).replace("-", "_"),
        code_version=step.code_version,
        freshness_policy=freshness,
    )

    @dg.multi_asset(
        name=key.to_python_identifier(),
        specs=[spec],
        can_subset=True,  # only then may a check that inspected nothing give no result
        op_tags={"dagster/priority": -int(step.stage)},
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=description, blocking=True)
            for name, description in step.checks.items()
        ]
        + [
            dg.AssetCheckSpec(name, asset=key, description=description)
            for name, (description, _) in step.warnings.items()
        ],
    )
    def materialise(
        context: dg.AssetExecutionContext,
        config: AssetConfig,
        services: dg.ResourceParam[Services],
        tally: dg.ResourceParam[Tally],
    ) -> Iterator[Any]:
        build, started = Build(step, services), time.monotonic()
        if key not in context.selected_asset_keys:
            yield from _selected(context, _evaluate_stored_checks(build, context.log))
            return
        with working(step.key, services, context.log), build.locked():
            build.require_inputs()
            before = build.stamp.get("version")
            forced = config.force or tally.wiped_since(key, build.made_at_s)
            reused = not forced and build.is_current()
            passed = dict.fromkeys(build.stamp.get("checks", ()))
            problems = passed if reused else build.run(forced).problems
            stamp = build.stamp
        checks = [
            dg.AssetCheckResult(check_name=name, passed=not problem, description=problem)
            for name, problem in problems.items()
        ]
        if found := [problem for problem in problems.values() if problem]:
            yield from _selected(context, [check for check in checks if not check.passed])
            raise dg.Failure(found[0], allow_retries=False)
        checks += _evaluate_warnings(build)
        unchanged = not forced and stamp["version"] == before
        work = {name: 0 if reused else count for name, count in stamp.get("work", {}).items()}
        status = "unchanged" if unchanged else _status(work, time.monotonic() - started)
        tally.note(unchanged)
        console.print(f"{step.key}: {stamp['summary']} ({status})")
        place: dict[str, Any] = {"path": dg.MetadataValue.path(build.folder), "reused": reused}
        yield dg.MaterializeResult(
            metadata={"status": status, **_metadata(stamp), **work, **place},
            data_version=dg.DataVersion(stamp["version"]),
        )
        yield from _selected(context, checks)

    return materialise


def _evaluate_stored_checks(build: Build, log: Logger) -> list[dg.AssetCheckResult]:
    """Return the check results of the asset of `build` as it is stored, without building it.

    A stale or missing asset has no results, which Dagster shows as skipped.
    """
    with working(build.step.key, build.services, log), build.lock_for_reading():
        if not build.is_current():
            log.warning(f"{build.step.key} is stale, so its checks are skipped. Materialise it.")
            return []
        # An asset is committed only if its blocking checks pass, and its files are unchanged.
        blocking_results = [
            dg.AssetCheckResult(check_name=name, passed=True)
            for name in build.stamp.get("checks", ())
        ]
        return blocking_results + _evaluate_warnings(build)


def _evaluate_warnings(build: Build) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name=name,
            passed=not warning,
            description=warning,
            severity=dg.AssetCheckSeverity.WARN,
        )
        for name, warning in warnings_of(build).items()
    ]


@contextmanager
def working(name: str, services: Services, log: Logger) -> Iterator[None]:
    """Logs progress, and turns bad input into a failure with its one message."""
    try:
        with heartbeat(name, log.info), named_faults(services.home.root):
            yield
    except InputError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def _status(work: Mapping[str, int], seconds: float) -> str:
    done = [f"{count:,} {name.replace('_', ' ')}" for name, count in work.items()]
    return ", ".join([*done, f"made in {seconds:.1f} s"])


def _selected(
    context: dg.AssetExecutionContext, checks: Sequence[dg.AssetCheckResult]
) -> list[dg.AssetCheckResult]:
    names = {key.name for key in context.selected_asset_check_keys}
    return [check for check in checks if check.check_name in names]


def _group(step: Step) -> str:
    """Dagster's groups have no description, so the name says what each is for."""
    owner, *rest = step.key.split("/")
    if not rest:
        return "results"
    if owner == "galleries":
        return f"{rest[0]}_geolocation"
    if step.stage == Stage.STUDIES:
        return "geolocation_studies" if owner == "studies" else f"{owner}_studies"
    if rest[0] in ("streets", "forecast", "estimates", "street-zones"):
        return f"{owner}_street_map"
    if rest[0] in ("labels", "splits") or step.stage >= Stage.MODELS:
        return f"{owner}_models"
    return f"{owner}_input_data"


def _metadata(stamp: Mapping[str, Any]) -> dict[str, Any]:
    values = {
        name: dg.MetadataValue.url(value) if name.endswith("_url") else value
        for name, value in stamp["metadata"].items()
    }
    previews = {name: dg.MetadataValue.md(text) for name, text in stamp["previews"].items()}
    return {"summary": stamp["summary"], **values, **previews}
