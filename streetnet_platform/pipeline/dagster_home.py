"""Gives Dagster a path to its instance directory that it reads literally."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streetnet_platform.errors import InputError

# Dagster uses the path, unescaped, in glob patterns and in SQLite URLs. With these characters it
# ignores dagster.yaml, which turns telemetry on, or opens databases outside the directory.
SPECIAL_CHARACTERS = re.compile(r"[\[*?%#]")


@contextmanager
def link_dagster_home(directory: Path) -> Iterator[Path]:
    """Yield `directory`, or a temporary symlink to it if its path has `SPECIAL_CHARACTERS`."""
    if not SPECIAL_CHARACTERS.search(str(directory)):
        yield directory
        return
    with tempfile.TemporaryDirectory(prefix="streetnet-") as link_directory:
        if SPECIAL_CHARACTERS.search(link_directory):
            raise InputError(
                f"Dagster cannot open {directory}, because both its path and the temporary "
                f"directory {tempfile.gettempdir()} contain one of [ * ? % #. "
                "Set TMPDIR to a directory without them."
            )
        link = Path(link_directory, "dagster")
        link.symlink_to(directory, target_is_directory=True)
        yield link
