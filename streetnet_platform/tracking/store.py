"""The MLflow store in the home: a SQLite file, and the models' files beside it."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from streetnet_platform.common.files import (
    atomic_write,
    read_json,
    sync_path,
    sync_tree,
    write_json,
)
from streetnet_platform.common.locks import folder_lock

LOCATION_FILE = "artifacts-were-at.json"
STORED_PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def _uri(database: Path) -> str:
    """SQLAlchemy percent-decodes the path of a URL, and ends it at a question mark."""
    return "sqlite:///" + database.as_posix().replace("%", "%25").replace("?", "%3F")


@dataclass(frozen=True)
class LocalStore:
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def uri(self) -> str:
        return _uri(self.database)

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    def prepare(self) -> None:
        self.artifacts.mkdir(parents=True, exist_ok=True)
        with folder_lock(self.folder, "preparing MLflow's store"):
            if not self.database.exists():
                self._create()
            self._rewrite_paths()

    def follow_move(self) -> None:
        """A home that cannot be written to still answers, as we find its files by ourselves."""
        if self.database.exists() and self._noted_uri != self._artifacts_uri:
            with suppress(OSError, sqlite3.OperationalError):
                self.prepare()

    @property
    def _artifacts_uri(self) -> str:
        return f"{self.artifacts.as_uri()}/"

    @property
    def _noted_uri(self) -> str | None:
        note = self.folder / LOCATION_FILE
        return str(read_json(note)) if note.exists() else None

    def _create(self) -> None:
        """MLflow makes its tables in many steps, and cannot go on from a kill between them."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with atomic_write(self.database) as temporary:
            SqlAlchemyStore(_uri(temporary), self.artifacts.as_uri()).engine.dispose()

    def _rewrite_paths(self) -> None:
        """MLflow stores absolute paths, which a move breaks, and has no API to change them."""
        there, here = self._noted_uri, self._artifacts_uri
        if there == here:
            return
        if there:
            with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
                for table, column in STORED_PATHS.items():
                    change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    database.execute(change, (there, here))
        write_json(self.folder / LOCATION_FILE, here)

    def model_folders(self, model_id: str = "*") -> list[Path]:
        return list(self.artifacts.glob(f"*/models/{model_id}")) if self.database.exists() else []

    def sync_model(self, model_id: str) -> None:
        """Flush the files of the logged model `model_id` to disk, which MLflow does not do."""
        for model_directory in self.model_folders(model_id):
            sync_tree(model_directory)
            for parent in model_directory.relative_to(self.folder).parents:
                sync_path(self.folder / parent)

    @property
    def revision(self) -> list[int]:
        """Differs after any change to the store, by anyone."""
        status = self.database.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
