"""The default backend: one file, which several processes may share."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crosswire.addon.store.backend import (
    EXPIRED_PER_WRITE,
    RECORD_OVERHEAD,
    TIMEOUT_SECONDS,
    VERSION,
    Unusable,
    check_version,
)
from crosswire.protocol import jsonio

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    key TEXT PRIMARY KEY, used REAL NOT NULL, holders INTEGER NOT NULL, size INTEGER NOT NULL, value BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS records_by_use ON records (used);
CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS size;
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON records BEGIN UPDATE total SET size = size + new.size; END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON records BEGIN UPDATE total SET size = size - old.size; END;
CREATE TRIGGER IF NOT EXISTS resized AFTER UPDATE OF size ON records WHEN new.size != old.size
    BEGIN UPDATE total SET size = size + new.size - old.size; END;
PRAGMA user_version = {VERSION};
COMMIT;
"""
_LISTED = "key IN (SELECT value FROM json_each(?))"


class SqliteBackend:
    def __init__(self, path: Path, max_age: float, max_bytes: int) -> None:
        self._max_age, self._max_bytes = max_age, max_bytes
        with _reported():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
            self._db = sqlite3.connect(path, timeout=TIMEOUT_SECONDS, isolation_level="IMMEDIATE")
            try:
                self._prepare(path)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, path: Path) -> None:
        query = "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        version, tables = self._db.execute(query).fetchone()
        if tables and not version:
            raise Unusable("the file is another program's database")
        check_version(version or VERSION)
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").chmod(0o600)
        if not version:
            self._db.executescript(_SCHEMA)
        # This switch does not wait for a lock. Where two processes race, the winner's switch holds for both.
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")
        # With a write-ahead log, NORMAL loses nothing when the process dies, and spares an fsync for each commit.
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        now = time.time()
        with _reported(), self._db as db:
            query = f"SELECT key, value FROM records WHERE {_LISTED} AND used > ?"
            found = dict(db.execute(query, (_listed(keys), now - self._max_age)))
            if found:
                db.execute(f"UPDATE records SET used = ? WHERE {_LISTED}", (now, _listed(found)))
            return found

    def put(self, records: Mapping[str, bytes]) -> None:
        now = time.time()
        with _reported(), self._db as db:
            db.executemany(
                "INSERT INTO records VALUES (?, ?, 1, ?, ?) ON CONFLICT (key) DO UPDATE"
                " SET used = excluded.used, holders = holders + 1, size = excluded.size, value = excluded.value",
                ((key, now, len(value) + RECORD_OVERHEAD, value) for key, value in records.items()),
            )
            self._enforce_limits()

    def delete(self, key: str, held: Collection[str]) -> None:
        with _reported():
            with self._db as db:
                if db.execute("DELETE FROM records WHERE key = ?", (key,)).rowcount:
                    db.execute(f"UPDATE records SET holders = holders - 1 WHERE {_LISTED}", (_listed(held),))
                    db.execute(f"DELETE FROM records WHERE {_LISTED} AND holders < 1", (_listed(held),))
            # secure_delete has zeroed the pages, but the write-ahead log still holds their old copies.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def append_log(self, rows: Sequence[bytes], keep: int) -> None:
        with _reported(), self._db as db:
            db.executemany("INSERT INTO log (value) VALUES (?)", zip(rows))
            db.execute("DELETE FROM log WHERE id <= (SELECT max(id) FROM log) - ?", (keep,))
            self._enforce_limits()

    def read_log(self) -> list[bytes]:
        with _reported():
            return [value for (value,) in self._db.execute("SELECT value FROM log ORDER BY id")]

    def close(self) -> None:
        self._db.close()

    def _enforce_limits(self) -> None:
        self._db.execute(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE used <= ? LIMIT ?)",
            (time.time() - self._max_age, EXPIRED_PER_WRITE),
        )
        excess = self._db.execute("SELECT size FROM total").fetchone()[0] - self._max_bytes
        evicted = []
        with closing(self._db.execute("SELECT rowid, size FROM records ORDER BY used")) as oldest:
            while excess > 0 and (row := oldest.fetchone()):
                evicted.append(row[:1])
                excess -= row[1]
        self._db.executemany("DELETE FROM records WHERE rowid = ?", evicted)


def _listed(keys: Collection[str]) -> str:
    return jsonio.dumps_text(list(keys))


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise Unusable(str(error)) from None
