"""Unpacks compressed files, within a limit on how far they may expand."""

import gzip
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from streetnet_platform.errors import InputError

# Padded dBase tables shrink about 60 times, and CSV about 10.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 128 << 20
MAX_MEMBERS = 20_000
CHUNK_BYTES = 4 << 20


def _check(path: Path, packed_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(
            f"{path}: expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself."
        )


def check_zip(path: Path) -> None:
    """Readers stop at a member's stated size, so the directory settles it. Other files pass."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check(path, path.stat().st_size, sum(entry.file_size for entry in archive.infolist()))


def unzip(path: Path, folder: Path, choose: Callable[[list[str]], list[str]]) -> None:
    """Only plain files are written, and all inside the folder, whatever their names say."""
    try:
        check_zip(path)
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) > MAX_MEMBERS:
                raise InputError(f"{path}: holds over {MAX_MEMBERS:,} files, which is the limit.")
            archive.extractall(folder, choose(names))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # or a password
        raise InputError(f"{path}: cannot be read as a zip: {error}.") from None


def gunzip(path: Path, target: IO[bytes]) -> None:
    """Gzip states no size that can be trusted, so it is watched as it expands."""
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            _check(path, packed.tell(), stream.tell())
            target.write(chunk)
