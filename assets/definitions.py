"""The Dagster definitions, built from the settings, and running them in this process."""

import logging
from collections.abc import Collection, Sequence

import dagster as dg
from streetnet_platform.resources.runs import end_dead_runs
from streetnet_platform.resources.services import (
    ComputeResource,
    HomeResource,
    TrackingResource,
    WarehouseResource,
    services,
    tally,
)

from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Step
from streetnet_platform.settings.project import Settings

from . import all_steps
from .adapter import as_asset, asset_key
from .automation import EVERYTHING, freshness, jobs, schedules, sensors
from .history import open_instance


def build_definitions(settings: Settings, home: Home) -> dg.Definitions:
    steps = all_steps(settings)
    return dg.Definitions(
        assets=[as_asset(step, freshness(settings, step)) for step in steps],
        schedules=schedules(settings),
        sensors=[*sensors(settings, steps), _killed_runs(home)],
        jobs=jobs(settings, steps),
        resources={
            "home": HomeResource(root=str(home.root)),
            "warehouse": WarehouseResource(path=str(home.warehouse)),
            "tracker": TrackingResource(
                folder=str(home.mlflow), ui_port=settings.ui.mlflow_port, url=settings.tracking.url
            ),
            "compute": ComputeResource(**settings.compute.model_dump()),
            "services": services,
            "tally": tally,
        },
        # One training uses every core, and a process per step would import PyTorch each time.
        executor=dg.in_process_executor,
    )


def _killed_runs(home: Home) -> dg.SensorDefinition:
    @dg.sensor(
        description="Mark runs as failed whose process has died, so that the queue moves on.",
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def killed_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        return dg.SkipReason(f"Found {end_dead_runs(home, context.instance)}.")

    return killed_runs


def materialise(
    settings: Settings, home: Home, steps: Sequence[Step], forced: Collection[str] = ()
) -> None:
    """Run the steps as one Dagster run in the home's instance. The first failure ends it."""
    home.create()
    # It warns of every check that gives no result, which ours do with nothing to inspect.
    logging.getLogger("dagster").addHandler(logging.NullHandler())
    job = build_definitions(settings, home).resolve_job_def(EVERYTHING)
    ops = {asset_key(key).to_python_identifier(): {"config": {"force": True}} for key in forced}
    with open_instance(home, settings.tracking.dagster_home) as instance:
        end_dead_runs(home, instance)
        try:
            job.execute_in_process(
                instance=instance,
                asset_selection=[asset_key(step.key) for step in steps],
                # The event log keeps everything; the terminal has a line per step already.
                run_config={
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                    "ops": ops,
                },
            )
        except dg.Failure as failure:
            raise InputError(failure.description) from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
