"""What a provider has already asked and been told, kept so that a killed run repeats nothing."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

SEARCH_LIFETIME_S = 30 * 86_400


class Journal:
    """A SQLite file that threads share. Every write is committed at once."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._database = sqlite3.connect(
            path, timeout=60, isolation_level=None, check_same_thread=False
        )
        self._database.executescript(
            """PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT, written REAL);
            CREATE TABLE IF NOT EXISTS pictures (image_id TEXT PRIMARY KEY, jpeg BLOB)"""
        )

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *parameters: object) -> Any:
        with self._lock:
            row = self._database.execute(statement, parameters).fetchone()
        return row and row[0]

    def read(self, key: str, lifetime_s: float = float("inf")) -> Any:
        query = "SELECT value FROM notes WHERE key = ? AND written > ?"
        return json.loads(self._run(query, key, time.time() - lifetime_s) or "null")

    def write(self, key: str, value: Any) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?, ?)", key, json.dumps(value), time.time())

    def search(self, key: str, ask: Callable[[], Any]) -> Any:
        """A recent answer to this search, else a new one."""
        if (answer := self.read(key, SEARCH_LIFETIME_S)) is None:
            self.write(key, answer := ask())
        return answer

    def picture(self, image_id: str) -> bytes | None:
        jpeg: bytes | None = self._run("SELECT jpeg FROM pictures WHERE image_id = ?", image_id)
        return jpeg

    def keep_picture(self, image_id: str, jpeg: bytes) -> None:
        self._run("REPLACE INTO pictures VALUES (?, ?)", image_id, jpeg)

    def drop_pictures(self, image_ids: Iterable[str]) -> None:
        listed = json.dumps(list(image_ids))
        self._run("DELETE FROM pictures WHERE image_id IN (SELECT value FROM json_each(?))", listed)
