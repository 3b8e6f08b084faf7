"""Each resource creates the library object that assets ask for."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg

from streetnet_platform.common.compute import Compute
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Services
from streetnet_platform.pipeline.warehouse import Warehouse
from streetnet_platform.tracking.tracker import Tracker

from .runs import Tally, alive


class HomeResource(dg.ConfigurableResource[Home]):
    """The folder that everything is written to."""

    root: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Home]:
        home = Home.at(Path(self.root))
        home.create()
        with alive(home, context.run.run_id) if context.run else nullcontext():
            yield home


class WarehouseResource(dg.ConfigurableResource[Warehouse]):
    """The DuckDB file with the crime tables."""

    path: str

    def create_resource(self, context: dg.InitResourceContext) -> Warehouse:
        return Warehouse(Path(self.path))


class TrackingResource(dg.ConfigurableResource[Tracker]):
    """The MLflow server at `url`, else the store in the home and the port that it is served on."""

    folder: str
    ui_port: int
    url: str | None

    def create_resource(self, context: dg.InitResourceContext) -> Tracker:
        return Tracker(Path(self.folder), self.ui_port, self.url)


class ComputeResource(dg.ConfigurableResource[Compute]):
    """This process, or the Dask scheduler and training processes that the settings name."""

    scheduler: str | None
    wait_s: float
    training_processes: int
    training_launcher: list[str]

    def create_resource(self, context: dg.InitResourceContext) -> Compute:
        return Compute(**{name: getattr(self, name) for name in Compute.model_fields})


@dg.resource(config_schema={}, required_resource_keys={"home", "warehouse", "tracker", "compute"})
def services(context: dg.InitResourceContext) -> Services:
    """The four above, as steps take them."""
    held = context.resources
    return Services(held.home, held.warehouse, held.tracker, held.compute)


@dg.resource(config_schema={})
def tally(context: dg.InitResourceContext) -> Iterator[Tally]:
    """Tags the run with how many of its assets changed."""
    assert context.instance is not None
    counts = Tally(context.instance, context.run.run_id if context.run else None)
    try:
        yield counts
    finally:
        counts.tag_run()
