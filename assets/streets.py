"""Per city: roads, and the viewpoints on them."""

from collections.abc import Iterator
from pathlib import Path

from streetnet_platform.common.files import expand, with_sidecars
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.provenance import named_sources
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.cities import CitySettings, ImagerySettings

from .city import area_files, area_inputs, area_settings, made_files, origins, titled, with_boundary
from .summaries import ROWS, counted


def street_steps(name: str, city: CitySettings) -> Iterator[Step]:
    if city.has_roads:
        yield _roads(name, city)
    if city.samples_viewpoints:
        yield _viewpoints(name, city)


def _roads(name: str, city: CitySettings) -> Step:
    made = [f"{name}/town"] if city.generated and not city.roads.files else []
    downloaded = [f"{name}/downloads/roads"] if city.roads.downloaded else []

    def files() -> list[Path]:
        if not (made or downloaded or city.roads.files):
            raise InputError(f"cities.{name} needs roads.files, roads.counties or roads.portal.")
        return expand(city.roads.files)

    def build(build: Build) -> Outcome:
        from streetnet_platform.crimes.area import Area
        from streetnet_platform.reports.previews import mapped
        from streetnet_platform.streets.roads import ROADS_FILE, read_roads

        paths = files() + made_files(build, made, "*.geojson") + made_files(build, downloaded)
        read = read_roads(paths, city.roads, Area.of(with_boundary(build, name, city)))
        (roads := read.segments).to_parquet(build.out / ROADS_FILE)
        excluded = sum(read.excluded.values())
        left_out = {"no street": excluded, "segments outside the area": read.segments_outside}
        unread = f"; did not read {', '.join(read.unread_layers)}" if read.unread_layers else ""
        return Outcome(
            f"{len(roads):,} segments{counted({k: n for k, n in left_out.items() if n})}{unread}",
            metadata={ROWS: len(roads), "excluded_features": excluded, "excluded": read.excluded},
            previews=mapped(roads, titled(name, "roads", city.generated), ["name", "road_class"]),
            provenance=named_sources(
                f"{name} roads",
                origins(files(), city.roads.portal, bool(made))
                + [f"TIGER/Line {city.roads.tiger_year} {code}" for code in city.roads.counties],
            ),
        )

    return Step(
        f"{name}/roads",
        "Distinct street segments, without motorways, ramps and tunnels.",
        Stage.VIEWPOINTS,
        build,
        inputs=made + downloaded + area_inputs(name, city),
        settings=[area_settings(city), city.roads.model_dump(include={"crs", "exclude", "layer"})],
        methods=["roads"],
        sources=lambda: with_sidecars(files()) + area_files(city),
    )


def network_step(name: str, city: CitySettings) -> Step:
    origin = "roads" if city.has_roads else "crimes" if city.has_records else "shards"

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.forecast_archive import ForecastArchive
        from streetnet_platform.reports.previews import markdown_table
        from streetnet_platform.streets.network import (
            CELL_M,
            STREETS_FILE,
            grid_cells,
            merge_streets,
        )

        ForecastArchive.open(build.services.home, name)  # while the earlier streets still exist
        table = build.table(f"{name}/{origin}")
        if city.has_roads:
            streets = merge_streets(table)
            summary = f"{len(streets):,} streets, {streets['length_m'].sum() / 1000:,.0f} km in all"
        else:
            streets = grid_cells(table["latitude"], table["longitude"])
            summary = f"{len(streets):,} cells of {CELL_M:g} m, as the city has no roads"
        streets.to_parquet(build.out / STREETS_FILE)
        preview = markdown_table(streets, last=["street_id"])
        return Outcome(summary, {ROWS: len(streets)}, {"preview": preview})

    return Step(
        f"{name}/streets",
        "Each street from junction to junction, with its name and id; or with no roads, a grid.",
        Stage.LABELS,
        build,
        inputs=[f"{name}/{origin}"],
        methods=["streets"],
    )


def _viewpoints(name: str, city: CitySettings) -> Step:
    imagery = city.imagery or ImagerySettings(provider="synthetic")
    caps = imagery.model_dump(include={"max_images", "max_new_images"})
    perpendicular = city.viewpoints.headings == "perpendicular"

    def build(build: Build) -> Outcome:

        from streetnet_platform.reports.previews import mapped
        from streetnet_platform.streets.updates import update_viewpoints
        from streetnet_platform.streets.viewpoints import count_askew

        roads = build.table(f"{name}/roads")
        crimes = build.table(f"{name}/crimes") if city.has_records else None
        viewpoints = update_viewpoints(
            roads, crimes, city.viewpoints, **caps, earlier=build.folder, out=build.out
        )
        if viewpoints.empty:
            raise InputError(
                f"{', '.join(city.roads.files) or name}: no road is within "
                f"{city.viewpoints.max_road_distance_m:g} m of any sample around a crime. "
                "Are the roads and the records of the same place?"
            )
        problems, new = {}, viewpoints.pop("new")
        if perpendicular:
            askew = count_askew(viewpoints, roads, new)
            problems["perpendicular"] = f"{askew:,} headings are askew." if askew else None
        return Outcome(
            f"{len(viewpoints):,} views at {viewpoints['place'].nunique():,} places",
            metadata={ROWS: len(viewpoints)},
            previews=mapped(
                viewpoints,
                titled(name, "viewpoints", city.generated),
                ["latitude", "longitude", "heading_deg"],
            ),
            problems=problems,
            work={"added": int(new.sum())},
        )

    check = {"perpendicular": "Every heading is square to a road under it; a new one within 0.5°."}
    return Step(
        f"{name}/viewpoints",
        "Where to stand and which way to look. Places stay when records or settings change.",
        Stage.VIEWPOINTS,
        build,
        inputs=[*[f"{name}/crimes"] * city.has_records, f"{name}/roads"],
        settings=[city.viewpoints.model_dump(), caps],
        methods=["viewpoints"],
        checks=check if perpendicular else {},
    )


def turned_viewpoints(name: str, headings: str) -> Step:
    def build(build: Build) -> Outcome:

        from streetnet_platform.sources.tables.gis import write_geoparquet
        from streetnet_platform.streets.viewpoints import VIEWPOINTS_FILE, with_headings

        viewpoints = build.table(f"{name}/viewpoints")
        turned = with_headings(
            viewpoints.drop(columns="geometry").drop_duplicates("place"), headings
        )
        write_geoparquet(turned, build.out / VIEWPOINTS_FILE)
        return Outcome(f"{len(turned):,} views", {ROWS: len(turned)})

    return Step(
        f"{name}/{headings}/viewpoints",
        f"The same places with {headings} headings, for the camera direction study.",
        Stage.VIEWPOINTS,
        build,
        inputs=[f"{name}/viewpoints"],
        methods=["viewpoints"],
    )
