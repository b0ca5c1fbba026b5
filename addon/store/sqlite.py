"""The default backend: one file, which several processes may share."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crosswire.addon.store.backend import (
    EXPIRED_PER_WRITE,
    MAX_CLAIMS,
    NO_LIMIT,
    RECORD_OVERHEAD,
    TIMEOUT_SECONDS,
    VERSION,
    TooLarge,
    Unusable,
    Unwritable,
    check_version,
)
from crosswire.addon.store.usage_rows import Figures, Total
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
# Made on first use. A store without these tables is of the same schema version.
_CLAIMS = "CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, owner TEXT NOT NULL)"
_FIGURES = ", ".join(Figures._fields)
_TOTALS = f"""
CREATE TABLE IF NOT EXISTS usage_totals (level, day, names, {_FIGURES}, PRIMARY KEY (level, day, names)) WITHOUT ROWID
"""
_ADD_TOTAL = f"""
INSERT INTO usage_totals VALUES (?, ?, ?, {", ".join("?" * len(Figures._fields))}) ON CONFLICT (level, day, names)
DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in Figures._fields)}
"""
_RECENT_SECONDS = 60.0  # A record that was used this recently need not be marked as used again.
# Once a write has waited in vain for a lock, the next ones wait only this long, until one gets through.
_SHORT_TIMEOUT_SECONDS = 0.02


class SqliteBackend:
    def __init__(self, path: Path, max_age: float, max_bytes: int) -> None:
        self._max_age = max_age
        self._max_bytes = max_bytes
        self._timeout = TIMEOUT_SECONDS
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

    def get(self, keys: Collection[str], max_bytes: int = NO_LIMIT) -> dict[str, bytes]:
        now = time.time()
        found = {}
        last_used = {}
        query = f"SELECT key, value, used FROM records WHERE {_LISTED} AND used > ?"
        with _reported(), closing(self._db.execute(query, (_listed(keys), now - self._max_age))) as rows:
            for key, value, used in rows:
                max_bytes -= len(value)
                if max_bytes < 0:
                    raise TooLarge
                found[key] = value
                last_used[key] = used
        if found:
            with suppress(Unusable):  # What has been read is served, even if the file cannot record its use.
                self._note_use(last_used, now)
        return found

    def _note_use(self, last_used: dict[str, float], now: float) -> None:
        """An agent reads its whole chain on every turn, and rewriting each row would cost more than reading it.

        So a recent mark is left as it is, unless the store is so full that the order of eviction may soon matter.
        """
        with _reported():
            [(size,)] = self._db.execute("SELECT size FROM total")
        recent_seconds = 0.0
        if size < self._max_bytes // 2:
            recent_seconds = min(_RECENT_SECONDS, self._max_age / 100)
        keys = [key for key, used in last_used.items() if abs(now - used) >= recent_seconds]
        if keys:
            with self._transaction() as db:
                db.execute(f"UPDATE records SET used = ? WHERE {_LISTED}", (now, _listed(keys)))

    def put(self, records: Mapping[str, bytes]) -> None:
        now = time.time()
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO records VALUES (?, ?, 1, ?, ?) ON CONFLICT (key) DO UPDATE"
                " SET used = excluded.used, holders = holders + 1, size = excluded.size, value = excluded.value",
                ((key, now, len(value) + RECORD_OVERHEAD, value) for key, value in records.items()),
            )
            self._enforce_limits()

    def delete(self, key: str, held: Collection[str]) -> None:
        with self._transaction() as db:
            if db.execute("DELETE FROM records WHERE key = ?", (key,)).rowcount:
                db.execute(f"UPDATE records SET holders = holders - 1 WHERE {_LISTED}", (_listed(held),))
                db.execute(f"DELETE FROM records WHERE {_LISTED} AND holders < 1", (_listed(held),))
        with _reported():
            # secure_delete has zeroed the pages, but the write-ahead log still holds their old copies.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def claim(self, key: str, owner: str) -> bool:
        query = "SELECT owner FROM claims WHERE key = ?"
        with self._transaction() as db:
            db.execute(_CLAIMS)
            if not db.execute(query, (key,)).fetchall():
                db.execute(
                    "INSERT OR IGNORE INTO claims SELECT ?, ? WHERE (SELECT coalesce(max(rowid), 0) FROM claims) < ?",
                    (key, owner, MAX_CLAIMS),
                )
            return db.execute(query, (key,)).fetchall() == [(owner,)]

    def append_log(self, rows: Sequence[bytes]) -> int:
        with self._transaction() as db:
            db.executemany("INSERT INTO log (value) VALUES (?)", zip(rows))
            self._enforce_limits()
            # Rows leave only from the start, and count(*) would read them all.
            [(length,)] = db.execute("SELECT (SELECT max(id) FROM log) - (SELECT min(id) FROM log) + 1")
        return length or 0

    def read_log(self, count: int) -> list[bytes]:
        with _reported():
            return [value for (value,) in self._db.execute("SELECT value FROM log ORDER BY id LIMIT ?", (count,))]

    def settle(self, rows: Sequence[bytes], totals: Sequence[Total]) -> bool:
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            if self.read_log(len(rows)) != list(rows):
                return False
            db.execute(_TOTALS)
            db.execute("DELETE FROM log WHERE id IN (SELECT id FROM log ORDER BY id LIMIT ?)", (len(rows),))
            lines = ((each.level, each.day, jsonio.dumps(each.names), *each.figures) for each in totals)
            db.executemany(_ADD_TOTAL, lines)
        return True

    def read_totals(self, level: str, first_day: str) -> list[Total]:
        query = f"SELECT day, names, {_FIGURES} FROM usage_totals WHERE level = ? AND day >= ?"
        with _reported():
            if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'usage_totals'").fetchall():
                return []
            lines = self._db.execute(query, (level, first_day))
            return [Total(level, day, jsonio.loads(names), Figures._make(figures)) for day, names, *figures in lines]

    def trim_totals(self, level: str, keep: int) -> None:
        with self._transaction() as db:
            db.execute(_TOTALS)
            db.execute(
                "DELETE FROM usage_totals WHERE level = :level AND day <"
                " (SELECT day FROM usage_totals WHERE level = :level ORDER BY day DESC LIMIT 1 OFFSET :keep - 1)",
                {"level": level, "keep": keep},
            )

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with _reported(), self._db:
                yield self._db
        except Unwritable:
            self._set_timeout(_SHORT_TIMEOUT_SECONDS)
            raise
        self._set_timeout(TIMEOUT_SECONDS)

    def _set_timeout(self, seconds: float) -> None:
        if seconds != self._timeout:
            self._timeout = seconds
            self._db.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def _enforce_limits(self) -> None:
        self._db.execute(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE used <= ? LIMIT ?)",
            (time.time() - self._max_age, EXPIRED_PER_WRITE),
        )
        excess = self._db.execute("SELECT size FROM total").fetchone()[0] - self._max_bytes
        evicted = []
        with closing(self._db.execute("SELECT rowid, size FROM records ORDER BY used")) as oldest:
            for rowid, size in oldest:
                if excess <= 0:
                    break
                evicted.append((rowid,))
                excess -= size
        self._db.executemany("DELETE FROM records WHERE rowid = ?", evicted)


def _listed(keys: Collection[str]) -> str:
    return jsonio.dumps_text(list(keys))


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_FULL")):
            raise Unwritable(str(error)) from None
        raise Unusable(str(error)) from None
