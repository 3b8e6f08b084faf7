"""A cache of file hashes, so that a file is hashed again only after it may have changed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streetnet_platform.common.files import file_digest, read_json_object, write_json

# File name -> [size, mtime_ns, ctime_ns, inode, hash]. Older stamps lack ctime_ns and inode.
Digests = dict[str, list[Any]]


@dataclass(frozen=True)
class DigestCache:
    """The hashes of one set of files, stored as JSON at `path`.

    An entry is valid while the file's size, mtime, ctime and inode are unchanged. A program can
    restore the size and mtime after a write, but not the ctime.
    """

    path: Path

    def hash_files(self, paths: Mapping[str, Path]) -> Digests:
        """Return an entry for each name in `paths`, and hash only files with no valid entry."""
        cached_entries, entries = read_json_object(self.path), {}
        for name, path in paths.items():
            status, cached_entry = _get_status(path), cached_entries.get(name, [])
            is_valid = cached_entry[:-1] == status
            entries[name] = cached_entry if is_valid else [*status, file_digest(path)]
        if entries != cached_entries:
            self._write_entries(entries)
        return entries

    def record_renames(self, directory: Path, entries: Digests) -> None:
        """Keep the hashes in `entries` valid after a rename into `directory` changed the ctimes."""
        self._write_entries(
            {name: [*_get_status(directory / name), entry[-1]] for name, entry in entries.items()}
        )

    def _write_entries(self, entries: Digests) -> None:
        with suppress(OSError):  # a read-only or full home can still be read
            write_json(self.path, entries, indent=None)


def _get_status(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
