"""What a city's assets share: its area, and where its files come from."""

from pathlib import Path

from streetnet_platform.common.files import existing, with_sidecars
from streetnet_platform.pipeline.steps import Build
from streetnet_platform.settings.cities import CitySettings, PortalSettings


def titled(name: str, what: str, synthetic: bool) -> str:
    return f"{name}: {what}" + (" (synthetic)" if synthetic else "")


def origins(files: list[Path], portal: PortalSettings | None, generated: bool) -> list[Path | str]:
    pulled = [" ".join([portal.url, *portal.layers])] if portal else []
    return [*files, *pulled, *["generated"] * generated]


def area_settings(city: CitySettings) -> dict[str, object]:
    return {"preset": city.preset, "timezone": city.timezone}


def area_inputs(name: str, city: CitySettings) -> list[str]:
    return [f"{name}/downloads/boundary"] if city.downloads_boundary else []


def area_files(city: CitySettings) -> list[Path]:
    return with_sidecars([existing(city.boundary)] if city.boundary else [])


def with_boundary(build: Build, name: str, city: CitySettings) -> CitySettings:
    """The city's settings, with a downloaded boundary in place as if it were the user's file."""
    downloaded = made_files(build, area_inputs(name, city))
    return city.model_copy(update={"boundary": downloaded[0]}) if downloaded else city


def made_files(build: Build, keys: list[str], pattern: str = "[!.]*") -> list[Path]:
    return [path for key in keys for path in sorted(build.input(key).glob(pattern))]
