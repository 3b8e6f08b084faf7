"""Per city: the crime table, and for the demo the town that it comes from."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from streetnet_platform.common.files import expand, with_sidecars
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import INBOX
from streetnet_platform.pipeline.provenance import named_sources
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step, Warnings
from streetnet_platform.settings.cities import CitySettings

from .city import area_files, area_inputs, area_settings, made_files, origins, titled, with_boundary
from .summaries import ROWS, counted

ODDITIES = "Nothing in the files had to be passed over, set aside or read in an unusual way."


def crime_steps(name: str, city: CitySettings) -> Iterator[Step]:
    if city.generated:
        yield _town(name)
    if city.has_records:
        yield _crimes(name, city)


def _town(name: str) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.demo.town import Town

        Town(name).write(build.out)
        return Outcome("synthetic roads and crime records", {"synthetic": True})

    description = "A synthetic town, saved as the kind of files that a real one publishes."
    return Step(f"{name}/town", description, Stage.CRIMES, build, methods=["town"])


def _crimes(name: str, city: CitySettings) -> Step:
    made = [f"{name}/town"] if city.generated and not city.crimes.files else []
    pulled = [f"{name}/downloads/records"] if city.crimes.portal else []

    def files() -> list[Path]:
        if not (made or pulled or city.crimes.files):
            raise InputError(f"cities.{name} names no crimes.files and no crimes.portal.")
        return expand(city.crimes.files)

    def build(build: Build) -> Outcome:
        from streetnet_platform.crimes.coverage.inference import infer_coverage, write_coverage
        from streetnet_platform.crimes.coverage.pull_history import read_snapshots, record_snapshot
        from streetnet_platform.crimes.table import CRIMES_FILE, LEFT_OUT_FILE, read_crimes
        from streetnet_platform.reports.previews import mapped, markdown_table

        paths = (
            files() + made_files(build, made, "*.csv") + made_files(build, pulled) + build.received
        )
        with read_crimes(paths, with_boundary(build, name, city)) as table:
            table.write(build.out)
            crimes = table.database.sql("FROM crimes ORDER BY time, file, row")
            points = table.database.sql(
                "SELECT DISTINCT latitude, longitude FROM crimes WHERE true_position ORDER BY ALL"
            ).df()
            ((newest,),) = crimes.aggregate("max(time)::DATE::VARCHAR").fetchall()
            records = table.database.sql("SELECT time, hash(file) AS file FROM crimes").df()
            first_rows = {
                "preview": markdown_table(
                    crimes.limit(8).df(), first=["time", "type", "latitude", "longitude"]
                )
            }
        summary = table.summary
        left_out = counted(summary.out_of_scope | summary.rejected)
        if not summary.kept:
            raise InputError(f"{paths[0]}: no record is kept{left_out}. Check crimes.offences.")
        if points.empty:
            raise InputError(
                f"{paths[0]}: no record has a true position. {' '.join(summary.notes)}"
            )
        snapshots_path = build.services.home.pulls / f"{name}.json"
        coverage, snapshot = infer_coverage(
            records,
            city.timezone,
            city.crimes.complete_from,
            city.crimes.complete_until,
            read_snapshots(snapshots_path),
        )
        write_coverage(coverage, build.out)
        coverage_notes, coverage_summary = list(coverage.describe_exclusions()), ""
        if coverage_notes:
            coverage_summary = (
                f"; complete from {coverage.first_day} to {coverage.last_day}, so labels and "
                f"forecasts do not count {coverage.excluded_count:,}"
            )
        tables = {"crimes": build.out / CRIMES_FILE, "crimes_left_out": build.out / LEFT_OUT_FILE}

        def publish() -> None:
            build.services.warehouse.replace_tables(name, tables)
            record_snapshot(snapshots_path, snapshot)

        return Outcome(
            f"{summary.kept:,} records{left_out}{coverage_summary}",
            metadata={
                ROWS: summary.kept,
                "table": f"{name}.crimes",
                "newest_record": newest,
                **asdict(summary),
                "complete_from": str(coverage.first_day),
                "complete_until": str(coverage.last_day),
                "coverage_notes": coverage_notes,
            },
            previews=mapped(points, titled(name, "crimes", city.generated)) | first_rows,
            provenance={"record_period": f"{name}: {coverage.first_day} to {coverage.last_day}"}
            | named_sources(f"{name} records", origins(files(), city.crimes.portal, bool(made))),
            publish=publish,
        )

    return Step(
        f"{name}/crimes",
        "Police records as one DuckDB table, beside the rows left out and the reason for each.",
        Stage.CRIMES,
        build,
        inputs=made + pulled + area_inputs(name, city),
        settings=[
            area_settings(city),
            city.crimes.model_dump(exclude={"files", "portal", "quiet_days"}),
        ],
        methods=["crimes"],
        is_data=True,
        inbox=f"{INBOX}/{name}/[!.]*.csv" if made else None,
        sources=lambda: with_sidecars(files()) + area_files(city),
        warnings={"records": (ODDITIES, partial(_oddities, name)), **_freshness(name, city)},
        intact=lambda services, _: services.warehouse.has_table(name, "crimes"),
    )


def _oddities(name: str, metadata: Mapping[str, Any]) -> str | None:
    return f"{name}: {' '.join(metadata['notes'])}" if metadata["notes"] else None


def _freshness(name: str, city: CitySettings) -> Warnings:
    quiet_days, portal = city.crimes.quiet_days, city.crimes.portal
    if not quiet_days or (portal and portal.until):
        return {}

    def find(metadata: Mapping[str, Any]) -> str | None:
        newest = metadata["newest_record"]
        if (
            not newest
            or (age_days := (date.today() - date.fromisoformat(newest)).days) <= quiet_days
        ):
            return None
        return f"{name} has gone quiet: its newest record, of {newest}, is {age_days} days old."

    return {"fresh": (f"The newest record is at most {quiet_days} days old.", find)}
