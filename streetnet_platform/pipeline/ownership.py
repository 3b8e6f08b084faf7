"""Assets and models go by a city's or a gallery's name, so in one home a name means one thing."""

import os
from pathlib import Path
from typing import Any

from streetnet_platform.common.files import read_json, write_json
from streetnet_platform.common.locks import locked
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import Settings, load_settings

OWNERS_FILE = "owners.json"
# Files may differ in these and still mean one city. Each radius is a dataset of its own.
HARMLESS = {"radii_ft", "radii_m", "forecast", "network"}


def _tables(settings: Settings) -> dict[str, Any]:
    return {
        f"{kind}.{name}": table.model_dump(exclude=HARMLESS)
        for kind, tables in (("cities", settings.cities), ("galleries", settings.galleries))
        for name, table in tables.items()
    }


def _owners(home: Home) -> dict[str, str]:
    """Table -> the file that last ran it. Paths are relative, so a copied project owns its copy."""
    path = home.root / OWNERS_FILE
    return dict(read_json(path)) if path.exists() else {}


def refuse_taken_names(home: Home, settings: Settings | None) -> None:
    """A name is free once the file that had it is gone, or has dropped it."""
    if not (settings and (owners := _owners(home))):
        return
    for name, table in _tables(settings).items():
        owner = Path(os.path.normpath(home.root / owners.get(name, "")))
        if owner == settings.file or not owner.is_file():
            continue
        try:
            taken = _tables(load_settings(owner)).get(name, table) != table
        except InputError:  # it is being edited
            taken = True
        if taken:
            raise InputError(
                f"In {home.root}, [{name}] belongs to {owner}, which describes it otherwise. "
                f"Rename it in {settings.file}, or choose another --home."
            )


def claim_names(home: Home, settings: Settings) -> None:
    assert settings.file is not None
    claims = dict.fromkeys(_tables(settings), os.path.relpath(settings.file, home.root))
    if claims.items() <= _owners(home).items():
        return
    home.create()
    with locked(home.root, "noting whose names these are", [OWNERS_FILE]):
        refuse_taken_names(home, settings)
        write_json(home.root / OWNERS_FILE, _owners(home) | claims)
