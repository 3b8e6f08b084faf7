"""Finding, fingerprinting and safely writing files."""

import errno
import glob
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streetnet_platform.errors import InputError

SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
# In a saved model: the folder of large files that its later versions will have too.
SHARED = "shared"


def expand(patterns: Iterable[str]) -> list[Path]:
    """The files that the patterns name, each once, in the order given."""
    found: dict[Path, None] = {}
    for pattern in patterns:
        matches = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
        # Excel leaves a "~$" lock file beside an open workbook.
        files = [path for path in matches if path.is_file() and not path.name.startswith("~$")]
        if not files:
            raise InputError(f"{pattern}: no such file.")
        found.update(dict.fromkeys(named_in_utf8(path.resolve()) for path in files))
    return list(found)


def named_files(paths: Iterable[Path]) -> list[Path]:
    """From the command line, each once. Wildcards work even where the shell left them."""
    found = ([existing(path)] if path.exists() else expand([str(path)]) for path in paths)
    return list({path.resolve(): path for each in found for path in each}.values())


def existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    return named_in_utf8(path)


def named_in_utf8(path: Path) -> Path:
    """DuckDB, GDAL and Arrow take no other paths."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(
            f"{os.fsencode(path).decode(errors='replace')}: rename it, as its name is not UTF-8."
        )
    return path


def with_sidecars(paths: Iterable[Path]) -> list[Path]:
    """The files, plus the other parts of any shapefile among them."""
    paths = list(paths)
    parts = [p.with_suffix(end) for p in paths if p.suffix == ".shp" for end in SHAPEFILE_PARTS]
    return paths + [part for part in parts if part.exists()]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]


def digest(*values: Any) -> str:
    """A short, stable hash of anything that JSON or `str` can spell."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or directory, that becomes `path` if the block succeeds.

    The write is durable: after a power failure, `path` has either its old or its new contents.
    """
    create_directory(path.parent)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        replace_durably(temporary, path)
    finally:
        remove(temporary)


def replace_durably(source: Path, target: Path) -> None:
    """Sync the contents of `source`, rename it to `target`, and sync the directory of `target`."""
    sync_tree(source)
    source.replace(target)
    sync_path(target.parent)


def create_directory(path: Path) -> None:
    """Create the directory `path` and its missing parents, and sync each new directory entry."""
    missing_directories = [
        directory for directory in (path, *path.parents) if not directory.exists()
    ]
    path.mkdir(parents=True, exist_ok=True)
    for directory in missing_directories:
        sync_path(directory.parent)


def sync_tree(path: Path) -> None:
    """Flush `path` to disk. If it is a directory, first flush everything in it, recursively."""
    if path.is_dir():
        for child in path.iterdir():
            sync_tree(child)
    sync_path(path)


def sync_path(path: Path) -> None:
    """Flush the contents of the file `path`, or the entries of the directory `path`, to disk."""
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a directory, and a parent may be unreadable.
        if not (path.is_dir() and error.errno in (errno.EINVAL, errno.ENOTSUP, errno.EACCES)):
            raise


def require_space(folder: Path, size_bytes: int) -> None:
    """NumPy reports a full disk without its error number, and a memory map dies of one."""
    if shutil.disk_usage(folder).free < size_bytes:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent, allow_nan=False), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_json_object(path: Path) -> dict[str, Any]:
    """Read the JSON object at `path`. Return an empty one if the file is missing or corrupt."""
    try:
        return dict(read_json(path))
    except FileNotFoundError, ValueError, TypeError:
        return {}
