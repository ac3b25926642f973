"""A SQLite file that the event loop uses through one thread."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from idpr.errors import StorageError
from idpr.storage.formats import check_format

T = TypeVar("T")

PATIENCE = 2  # seconds that a statement waits for another process


def check_version(db: sqlite3.Connection, name: str, newest: int) -> None:
    check_format(name, "database", db.execute("PRAGMA user_version").fetchone()[0], newest)


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Open a private database in the temporary folder, for what would not fit in memory."""
    try:
        with closing(sqlite3.connect("")) as db:
            db.execute("PRAGMA journal_mode = OFF")
            yield db
    except sqlite3.Error as error:
        raise StorageError(
            f"A temporary file cannot be used: {error}. Make room, or name a folder in TMPDIR."
        ) from error


class Database:
    """Made on first use and readable by its owner only; calls run in order, each a transaction."""

    def __init__(self, path: Path, schema: str, version: int, *, exclusive: bool = False) -> None:
        self.path = path
        self._schema = schema
        self._version = version
        self._exclusive = exclusive
        self._connection: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="idpr-sqlite")

    def submit(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work)

    def call(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Like `submit`, for a thread that may block."""
        return self._thread.submit(self._transact, work).result()

    def feed(self, works: Iterable[Callable[[sqlite3.Connection], None]]) -> None:
        """Like `call` on each in turn, but the next is made while the one before it runs."""
        running = self._thread.submit(lambda: None)
        try:
            for work in works:
                running.result()
                running = self._thread.submit(self._transact, work)
        finally:
            running.result()

    async def rows(self, statement: str, *values: object) -> list[Any]:
        return await self.submit(lambda db: db.execute(statement, values).fetchall())

    def scrub(self) -> bool:
        """Leave no copy of deleted rows in the write-ahead log; False if a reader is in the way."""

        def checkpoint(db: sqlite3.Connection) -> bool:
            db.execute("PRAGMA busy_timeout = 50")  # writes wait behind this
            try:
                return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                db.execute(f"PRAGMA busy_timeout = {PATIENCE * 1000}")

        return self.call(checkpoint)

    def close(self) -> None:
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            self._connection = self._connection or self._open()
            with self._connection:
                return work(self._connection)
        except (sqlite3.Error, OSError) as error:
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another idpr process has it open" if busy else error
            raise StorageError(f"{self.path.name} cannot be used: {cause}.") from error

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():  # closing another handle on it would drop this process's locks
            self.path.touch(0o600)
        db = sqlite3.connect(self.path, timeout=PATIENCE, check_same_thread=False)
        try:
            db.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if self._exclusive else 'NORMAL'}")
            for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON"):
                db.execute(f"PRAGMA {pragma}")
            check_version(db, self.path.name, self._version)
            db.executescript(f"{self._schema}; PRAGMA user_version = {self._version};")
        except Exception:
            db.close()
            raise
        return db
