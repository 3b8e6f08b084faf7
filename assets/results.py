"""What people read: the leaderboard, summaries over their own zones, and the report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from streetnet_platform.common.files import write_json
from streetnet_platform.evaluation.scores import Score
from streetnet_platform.experiments.results import read_results
from streetnet_platform.pipeline.provenance import release
from streetnet_platform.pipeline.steps import (
    Build,
    Outcome,
    Services,
    Stage,
    Step,
    stale_steps,
    upstream_of,
)
from streetnet_platform.reports.leaderboard import leaderboards
from streetnet_platform.settings.project import UNMATCHED_TYPE_WARNING, Settings

from .summaries import ROWS
from .zones import create_dataset_zones_step

SCORED = re.compile(r"/(models|counts|locators)/|/(studies/temporal|photos-add|forecast)$")


def result_steps(settings: Settings, earlier: Sequence[Step]) -> Iterator[Step]:
    steps = [
        create_dataset_zones_step(d, d.city.zones, settings)
        for d in settings.datasets()
        if d.city.zones
    ]
    if settings.has_results:
        steps.append(_leaderboard(settings, earlier))
        yield from steps
        yield _report(settings, [*earlier, *steps])


def leaderboard_markdown(rows: Sequence[Score]) -> str:
    from streetnet_platform.reports.previews import markdown_display

    return "\n\n".join(map(markdown_display, leaderboards(rows)))


def _leaderboard(settings: Settings, earlier: Sequence[Step]) -> Step:
    scored = [step for step in earlier if SCORED.search(step.key)]

    def build(build: Build) -> Outcome:
        rows = read_results(build.services.home, settings)
        write_json(build.out / "leaderboard.json", [row.as_json() for row in rows])
        missing = [key for key, made in build.input_versions.items() if not made]
        return Outcome(
            f"{len(rows)} rows" + (f"; not yet made: {', '.join(missing)}" if missing else ""),
            metadata={ROWS: len(rows)},
            previews={"leaderboard": leaderboard_markdown(rows)},
        )

    return Step(
        "leaderboard",
        "Every model's scores, beside its baselines.",
        Stage.RESULTS,
        build,
        inputs=[step.key for step in scored],
        optional=[step.key for step in scored],
        methods=["leaderboard"],
    )


def _report(settings: Settings, earlier: Sequence[Step]) -> Step:
    shown = ("crimes", "roads", "shards", "labels", "splits", "champion", "zones", "vectors")
    of_streets = ("streets", "forecast", "estimates", "street-zones")
    last = (*shown, *of_streets, "default", "default-multimodal", "leaderboard")
    inputs = [
        s.key
        for s in earlier
        if (Path(s.key).name in last and not re.search("/(downloads|models|counts)/", s.key))
        or s.stage == Stage.STUDIES
    ]

    count_champions = [step.key for step in earlier if step.key.endswith("/counts-champion")]
    inputs += count_champions
    studies = [step.key for step in earlier if step.stage == Stage.STUDIES]

    def outdated(services: Services) -> list[str]:
        """The studies that a retraining has left behind."""
        stale = stale_steps(upstream_of(studies, earlier), services)
        return [step.key for step in stale if step.key in studies]

    def still_true(services: Services, metadata: Mapping[str, Any]) -> bool:
        return not (marked := metadata["outdated_studies"]) or marked == outdated(services)

    def build(build: Build) -> Outcome:
        from streetnet_platform.reports.redaction import find_unmatched_sensitive_types
        from streetnet_platform.reports.report import render_report

        made = [key for key in inputs if build.optional_input(key)]
        unmatched_types = find_unmatched_sensitive_types(build.services.home, settings, made)
        page = render_report(build.services.home, settings, made, old := outdated(build.services))
        (build.out / build.services.home.report.name).write_text(page, encoding="utf-8")
        metadata = {
            "report_url": settings.ui.report_url,
            "file": str(build.services.home.report),
            "outdated_studies": old,
            "unmatched_sensitive_types": unmatched_types,
        }
        return Outcome(f"{len(page) / 1e6:.1f} MB", metadata)

    def describe_unmatched_types(metadata: Mapping[str, Any]) -> str | None:
        names = metadata.get("unmatched_sensitive_types", [])
        return " ".join(map(UNMATCHED_TYPE_WARNING.format, names)) or None

    type_check = ("Each of report.sensitive_types is a city's type.", describe_unmatched_types)
    return Step(
        "report",
        "What was found, with a map of every street. It is one HTML file, which opens offline.",
        Stage.RESULTS,
        build,
        inputs=inputs,
        optional=[*studies, *count_champions],
        settings=[release(), settings.report.model_dump(), settings.ui.report_url],
        methods=["report"],
        warnings={"sensitive_types": type_check} if settings.report.sensitive_types else {},
        intact=still_true,
    )
