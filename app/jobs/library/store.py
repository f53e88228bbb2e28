"""The library's SQLite file: its format, and safe ways in."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facereel.stages.output.destination import OWNER_ONLY

APPLICATION_ID = int.from_bytes(b"FaRe")
FORMAT_VERSION = 1
#: How long to wait for another process that is using the file.
BUSY_SECONDS = 120
SCHEMA = f"""
CREATE TABLE recognizer (id TEXT NOT NULL, name TEXT NOT NULL);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    is_camera INTEGER NOT NULL,
    location TEXT NOT NULL,  -- An absolute path (a BLOB if not UTF-8), or a camera's name.
    fingerprint TEXT UNIQUE,
    stamp TEXT,
    duration REAL,
    interrupted INTEGER,
    UNIQUE (is_camera, location)
);
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE);
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    person INTEGER REFERENCES people ON DELETE CASCADE,
    start REAL NOT NULL,  -- Seconds into a file, or since 1970 on a camera.
    end REAL NOT NULL,
    quality REAL NOT NULL,
    expires REAL
);
CREATE TABLE templates (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    vector BLOB NOT NULL  -- Little-endian float16.
);
CREATE TABLE thumbnails (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
CREATE INDEX tracks_by_source ON tracks (source);
CREATE INDEX tracks_by_person ON tracks (person);
CREATE INDEX tracks_by_expiry ON tracks (expires) WHERE expires IS NOT NULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION}
"""
EXPIRED = "expires < ? AND (person IS NULL OR person IN (SELECT id FROM people WHERE name IS NULL))"


class LibraryError(RuntimeError):
    """A library cannot be opened, read or written."""


class Store:
    """Uses a rollback journal, not a write-ahead log: nothing erased lingers in a second file."""

    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        if not path.is_file():
            if not create or path.exists():
                raise LibraryError(f"{path} is not a library: make one with facereel index")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(OWNER_ONLY)
        with self._explained():
            self._db = sqlite3.connect(
                path.absolute(), BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                self._check_format()
                self.expire()
            except BaseException:
                self._db.close()
                raise

    def _check_format(self) -> None:
        if not self._pragma("page_count"):  # New, or killed before its first write.
            self.path.chmod(OWNER_ONLY)
            self._db.execute("PRAGMA page_size = 16384")  # Templates and thumbnails pack better.
            with self.writing() as db:
                if not self._pragma("application_id"):
                    for statement in SCHEMA.split(";"):
                        db.execute(statement)
        if self._pragma("application_id") != APPLICATION_ID:
            raise LibraryError(f"{self.path} is a database, but not a facereel library")
        if (version := self._pragma("user_version")) > FORMAT_VERSION:
            raise LibraryError(
                f"{self.path} has format {version}, and this facereel reads up to "
                f"{FORMAT_VERSION}: upgrade facereel"
            )

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    @property
    def revision(self) -> tuple[int, int]:
        """Changes whenever any process changes the library."""
        return self._pragma("data_version"), self._db.total_changes

    @contextmanager
    def reading(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """One consistent view. Inside another transaction, it is part of that one."""
        if self._db.in_transaction:
            yield self._db
            return
        with self._explained(), self._db:
            self._db.execute(f"BEGIN {mode}")
            yield self._db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All of it is written, or none."""
        with self.reading("IMMEDIATE") as db:
            yield db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LibraryError(f"cannot use the library {self.path}: {error}") from None

    def expire(self) -> None:
        """Erase the unnamed visitors whose time is up."""
        now = (time.time(),)
        with self.reading() as db:
            due = db.execute(f"SELECT 1 FROM tracks WHERE {EXPIRED}", now).fetchone()
        if due and os.access(self.path, os.W_OK):
            with self.writing() as db:
                db.execute(f"DELETE FROM tracks WHERE {EXPIRED}", now)
                drop_empty_people(db)

    def rebuild(self) -> None:
        """Write the file afresh, so that no page holds a stale copy of a deleted row."""
        with self._explained():
            self._db.execute("VACUUM")

    def close(self) -> None:
        self._db.close()


def drop_empty_people(db: sqlite3.Connection) -> None:
    db.execute(
        "DELETE FROM people WHERE NOT EXISTS (SELECT 1 FROM tracks WHERE person = people.id)"
    )


def stored_path(path: str | os.PathLike[str]) -> str | bytes:
    """One spelling for each file, in a form that SQLite takes. ``os.fsdecode`` reads it back."""
    name = os.fsencode(Path(path).expanduser().resolve())
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name
