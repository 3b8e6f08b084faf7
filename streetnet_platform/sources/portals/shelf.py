"""Keeps what was downloaded under earlier settings, so that going back to them costs nothing."""

import shutil
from pathlib import Path

from streetnet_platform.common.files import atomic_write, remove

SHELF = ".earlier"


def swap(folder: Path, held: str | None, wanted: str) -> Path | None:
    """Shelve the folder's files, if `held` names other settings. Return those for `wanted`."""
    if held == wanted:
        return None
    if held:
        remove(folder / SHELF / held)
        with atomic_write(folder / SHELF / held) as temporary:
            temporary.mkdir()
            for path in filter(Path.is_file, folder.iterdir()):
                shutil.copy(path, temporary)
    return found if (found := folder / SHELF / wanted).exists() else None
