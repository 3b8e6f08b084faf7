"""Locks on the home. The system frees them when their process dies, however it dies."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, ReadWriteLock, Timeout

from streetnet_platform.common.files import digest
from streetnet_platform.common.progress import console

LOCKS = ".locks"
# The name of the lock on a folder as a whole. It sorts first.
WHOLE = ""


@contextmanager
def locked(
    folder: Path, doing: str, writes: Collection[str], reads: Collection[str] = ()
) -> Iterator[None]:
    """Wait for these parts of the folder, and say who has them meanwhile.

    Readers share a part. Locks are taken in the order of their names, which avoids deadlock.
    """
    (folder / LOCKS).mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        for name in sorted({WHOLE, *writes, *reads}):
            note = holder_note(folder, name)
            lock = held.enter_context(
                closing(ReadWriteLock(note.with_suffix(""), is_singleton=False))
            )
            acquire = lock.acquire_write if name in writes else lock.acquire_read
            if not _within_a_moment(acquire):
                holder = note.read_text(encoding="utf-8") if note.exists() else "another process"
                console.print(f"Waiting for {holder} in {folder}")
                while not _within_a_moment(acquire):  # one long wait would not hear Ctrl-C
                    pass
            note.write_text(f"process {os.getpid()}, which is {doing}", encoding="utf-8")
        yield


def _within_a_moment(acquire: Callable[[float], object]) -> bool:
    try:
        acquire(0.5)
    except Timeout:
        return False
    return True


def folder_lock(folder: Path, doing: str) -> AbstractContextManager[None]:
    """Wait until no one is using any part of the folder."""
    return locked(folder, doing, [WHOLE])


def holder_note(folder: Path, name: str) -> Path:
    """The file that says who took this lock last."""
    return folder / LOCKS / f"{digest(name)}.holder"


def is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
