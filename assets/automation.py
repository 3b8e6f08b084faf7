"""Retraining: a schedule, a sensor for local crime files, and a watch on their stopping."""

import itertools
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import dagster as dg
from croniter import croniter

from streetnet_platform.common.files import digest
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import INBOX, Home
from streetnet_platform.pipeline.steps import Build, Services, Step, stale_steps
from streetnet_platform.settings.project import Settings

from . import retraining_keys
from .adapter import asset_key
from .trial import trial_job

EVERYTHING, RETRAIN = "everything", "retrain"
# On the sensor's runs: which files were read, and how many times they had been tried before.
FILES_TAG, RETRIES_TAG = "streetnet/files", "streetnet/retries"
MAX_RETRY_WAIT_S = 6 * 3600
TICKS_SAMPLED = 200


def jobs(settings: Settings, steps: Sequence[Step]) -> list[Any]:
    """One for everything, one to retrain, one for each geolocation study, and two to try things."""
    retrained = list(map(asset_key, sorted(retraining_keys(settings))))
    found: list[Any] = [
        dg.define_asset_job(EVERYTHING, description="Bring every asset up to date."),
        dg.define_asset_job(
            RETRAIN, retrained, description="Bring all but the studies up to date."
        ),
    ]
    for step in steps:
        if step.key.startswith("studies/"):
            name = step.key.removeprefix("studies/").replace("-", "_")
            selection = dg.AssetSelection.assets(asset_key(step.key)).upstream()
            found.append(dg.define_asset_job(name, selection, description=step.description))
    if any(settings.datasets()):
        found.append(trial_job(settings))
    if towns := _generated_towns(steps):
        found.append(_receive_demo_records(towns))
    return found


def _receive_demo_records(towns: Sequence[str]) -> dg.JobDefinition:
    @dg.op(config_schema={})
    def publish_a_quarter(context: dg.OpExecutionContext, home: dg.ResourceParam[Home]) -> None:
        from streetnet_platform.demo.town import Town

        for town in towns:
            path = Town(town).publish_next_quarter(home.root / INBOX / town)
            context.log.info(f"Wrote {path}. The sensor crime_files_changed will now retrain.")

    @dg.job(
        description="Give the demo's towns three more months of records, and watch them retrain."
    )
    def receive_demo_records() -> None:
        publish_a_quarter()

    return receive_demo_records


def _generated_towns(steps: Sequence[Step]) -> list[str]:
    return [step.key.removesuffix("/crimes") for step in steps if step.inbox]


def schedules(settings: Settings) -> list[dg.ScheduleDefinition]:
    if not (cities := sorted(settings.cities.values(), key=lambda city: not city.crimes.portal)):
        return []
    status = dg.DefaultScheduleStatus
    schedule = dg.ScheduleDefinition(
        name="pull_new_records",
        description="Look for new records and photos, and retrain if there are any.",
        job_name=RETRAIN,
        cron_schedule=settings.retraining.schedule,
        execution_timezone=cities[0].timezone,
        default_status=status.RUNNING if settings.retraining.enabled else status.STOPPED,
    )
    return [schedule]


def freshness(settings: Settings, step: Step) -> dg.FreshnessPolicy | None:
    """Each tick of the schedule visits the first and the last asset, changed or not."""
    watched = step.key == "report" or step.key.endswith("/crimes")
    if not (watched and settings.cities and settings.retraining.enabled):
        return None
    times = croniter(settings.retraining.schedule, datetime(2024, 1, 1))
    ticks = [times.get_next(datetime) for _ in range(TICKS_SAMPLED)]
    longest_gap = max(later - earlier for earlier, later in itertools.pairwise(ticks))
    return dg.FreshnessPolicy.time_window(3 * longest_gap, 1.5 * longest_gap)


def sensors(settings: Settings, steps: Sequence[Step]) -> list[dg.SensorDefinition]:
    with_files = [name for name, city in settings.cities.items() if city.crimes.files]
    watched = {f"{name}/crimes" for name in [*with_files, *_generated_towns(steps)]}
    if not watched:
        return []
    retrained = retraining_keys(settings)
    interval_s, status = settings.retraining.watch_interval_s, dg.DefaultSensorStatus

    @dg.sensor(
        job_name=RETRAIN,
        description="Retrain when the local crime files change, and again if that fails.",
        minimum_interval_seconds=interval_s,
        default_status=status.RUNNING if settings.retraining.enabled else status.STOPPED,
    )
    def crime_files_changed(
        context: dg.SensorEvaluationContext,
        services: dg.ResourceParam[Services],
    ) -> dg.RunRequest | dg.SkipReason:
        last = _last_run(context)
        if last and not last.dagster_run.is_finished:
            return dg.SkipReason("The last run has not ended.")
        try:
            builds = [Build(step, services) for step in steps if step.key in watched]
            sources = [entry for build in builds for entry in build.sources.values()]
            files, retries = digest([entry[-1] for entry in sources]), 0
            if (
                last
                and last.dagster_run.tags.get(FILES_TAG) == files
                and not last.dagster_run.is_success
            ):
                retries = int(last.dagster_run.tags[RETRIES_TAG]) + 1
                if reason := _why_not_retry(last, retries, interval_s):
                    return dg.SkipReason(reason)
            elif not any(build.sources_changed() for build in builds):
                return dg.SkipReason("No crime file has changed since it was last read.")
            if (
                0
                <= time.time() - max((entry[1] for entry in sources), default=0) / 1e9
                < interval_s
            ):
                return dg.SkipReason("A crime file is still being written.")
            stale = stale_steps([step for step in steps if step.key in retrained], services)
        except InputError as error:
            return dg.SkipReason(str(error))
        if not stale:
            return dg.SkipReason("Everything is up to date.")
        return dg.RunRequest(
            run_key=digest(files, last and last.dagster_run.run_id),
            asset_selection=[asset_key(step.key) for step in stale],
            tags={FILES_TAG: files, RETRIES_TAG: str(retries)},
        )

    return [crime_files_changed]


def _last_run(context: dg.SensorEvaluationContext) -> dg.RunRecord | None:
    own = dg.RunsFilter(tags={"dagster/sensor_name": context.sensor_name})
    return next(iter(context.instance.get_run_records(own, limit=1)), None)


def _why_not_retry(last: dg.RunRecord, retries: int, interval_s: int) -> str | None:
    """The wait doubles with each failure, so a bad file does not fill the history."""
    if last.dagster_run.status == dg.DagsterRunStatus.CANCELED:
        return "The run for these files was cancelled."
    due_s = (last.end_time or 0) + min(interval_s * 2 ** (retries - 1), MAX_RETRY_WAIT_S)
    left_s = due_s - time.time()
    return f"The last run failed. It is tried again in {left_s:,.0f} s." if left_s > 0 else None
