"""The DuckDB file that holds each city's crime tables, for users' own queries."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_fixed

from streetnet_platform.common.files import atomic_write
from streetnet_platform.common.locks import LOCKS
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError

if TYPE_CHECKING:
    import duckdb


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_locked(error: BaseException) -> bool:
    return "Could not set lock" in str(error) or "already open in" in str(error)


def _cause(error: BaseException | None) -> str:
    return str(error).split(" See also")[0]


@dataclass(frozen=True)
class Warehouse:
    """DuckDB allows one writing process, so every use is one short transaction."""

    path: Path
    lock_wait_s: float = 60

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Open the database for writing, and create it if it does not exist."""
        if "?" not in str(self.path):
            with self._connect_to(self.path) as database:
                yield database
            return
        # DuckDB takes "?" for the start of a URL's query, even behind a symlink, and puts its
        # write-ahead log in a directory that does not exist. So a temporary copy is updated.
        lock = FileLock(self.path.parent / LOCKS / f"{self.path.name}.lock")
        with lock, tempfile.TemporaryDirectory() as directory:
            copy_path = Path(directory, self.path.name)
            if self.path.exists():
                shutil.copyfile(self.path, copy_path)
            with self._connect_to(copy_path) as database:
                yield database
                database.checkpoint()  # closing does this too, but hides a failure
            with atomic_write(self.path) as temporary:
                shutil.copyfile(copy_path, temporary)

    @contextmanager
    def _connect_to(self, path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
        import duckdb

        def announce(state: RetryCallState) -> None:
            if state.attempt_number == 5 and state.outcome:
                console.print(f"Waiting for {self.path}: {_cause(state.outcome.exception())}")

        if not path.exists():
            with atomic_write(path) as temporary:  # DuckDB refuses a file that a kill left empty
                duckdb.connect(temporary).close()
        waiting = Retrying(
            retry=retry_if_exception(_is_locked),
            wait=wait_fixed(0.2),
            stop=stop_after_delay(self.lock_wait_s),
            before_sleep=announce,
            reraise=True,
        )
        try:
            database = waiting(duckdb.connect, path)
        except duckdb.IOException as error:
            remedy = "Close it there" if _is_locked(error) else "Delete it to have it rebuilt"
            raise InputError(f"{self.path}: {_cause(error)} {remedy}, and run again.") from None
        with database:
            yield database

    def replace_tables(self, schema: str, parquet_files: Mapping[str, Path]) -> None:
        with self.connect() as database:
            # Naming the catalog keeps a city called "warehouse" from being mistaken for it.
            place = f"{_quoted(self.path.stem)}.{_quoted(schema)}"
            database.begin()
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {place}")
            for table, path in parquet_files.items():
                database.execute(
                    # A directory named key=value in the home's path must not add a column.
                    f"CREATE OR REPLACE TABLE {place}.{_quoted(table)} "
                    "AS FROM read_parquet(?, hive_partitioning = false)",
                    [escape(str(path))],
                )
            database.commit()

    def has_table(self, schema: str, table: str) -> bool:
        """A file that a notebook has locked is assumed to have it, so only writes wait."""
        import duckdb

        try:
            with duckdb.connect(self.path, read_only=True) as database:
                query = "FROM duckdb_tables() WHERE schema_name = ? AND table_name = ?"
                return database.execute(query, [schema, table]).fetchone() is not None
        except duckdb.IOException as error:
            return _is_locked(error)
