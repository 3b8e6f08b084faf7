"""The Dagster instance that runs are recorded in: the home's own, or a team's."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from streetnet_platform.common.locks import folder_lock
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.dagster_home import link_dagster_home
from streetnet_platform.pipeline.home import Home


@contextmanager
def open_instance(home: Home, team: Path | None) -> Iterator[dg.DagsterInstance]:
    """Open the instance in the directory `team`, or else in `home`, with telemetry disabled."""
    overrides = {**_without_capture(), "telemetry": {"enabled": False}}
    with ExitStack() as stack:
        directory = stack.enter_context(link_dagster_home(team or home.dagster))
        with folder_lock(home.dagster, "opening Dagster's store"):  # it is made on first use
            try:
                instance = dg.DagsterInstance.local_temp(str(directory), overrides)
            except Exception as error:  # Dagster, its plug-ins and drivers share no base class
                if team is None:
                    raise
                # The message may quote the database's address, and so its password.
                raise InputError(
                    f"The Dagster instance in {team} cannot be opened ({type(error).__name__}). "
                    "Check its dagster.yaml, and that its database answers. PostgreSQL needs the "
                    "extra `postgres`, and the scheme postgresql+psycopg2."
                ) from None
        yield stack.enter_context(instance)


@cache
def _without_capture() -> dict[str, Any]:
    """Capturing output starts processes that print tracebacks on Ctrl-C, and hides our terminal.

    An ephemeral instance captures none, so its manager of logs is borrowed.
    """
    with dg.DagsterInstance.ephemeral() as instance:
        kind = type(instance.compute_log_manager)
    return {"compute_logs": {"module": kind.__module__, "class": kind.__name__}}


def old_runs(home: Home, days: int) -> list[str]:
    """Those that ended longer ago, but for the last to make each asset, which its page shows."""
    with open_instance(home, None) as instance:
        latest = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
        shown, before_s = {event.run_id for event in latest if event}, time.time() - days * 86_400
        ended = (
            r.dagster_run for r in instance.get_run_records() if (r.end_time or before_s) < before_s
        )
        return [run.run_id for run in ended if run.run_id not in shown]


def forget_runs(home: Home, run_ids: list[str]) -> None:
    with open_instance(home, None) as instance:
        for run_id in run_ids:
            instance.delete_run(run_id)
