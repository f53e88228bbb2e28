"""Which files a library knows, and storing what was seen in files and on cameras."""

import errno
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from facereel.jobs.library.moments import STORED, Sighting, as_templates
from facereel.jobs.library.people import person_called
from facereel.jobs.library.store import LibraryError, Store, drop_empty_people, stored_path
from facereel.stages.face.embed import Embed
from facereel.stages.video.inputs import Stamp, stamp_of
from facereel.weights.catalogue import file_sha256

#: When a file is indexed again, a track this like an old one keeps that one's person.
SAME_TRACK = 0.7


@dataclass(frozen=True)
class FileVersion:
    path: Path
    stamp: Stamp
    fingerprint: str


def claim_recognizer(store: Store, recognizer: Embed, write: bool) -> None:
    """Refuse a library that another recogniser filled."""
    # The name leads to the catalogue's threshold, which a user's own file does not share.
    model_id, name = recognizer.model.id, recognizer.spec.name if recognizer.spec.strangers else ""
    with store.writing() if write else store.reading() as db:
        own = db.execute("SELECT id, name FROM recognizer").fetchone()
        if own is None and write:
            db.execute("INSERT INTO recognizer VALUES (?, ?)", (model_id, name))
    if own and own[0] != model_id:
        raise LibraryError(
            f"{store.path} was made with the recogniser {own[0]}, not {model_id}: "
            "give that one with --recognizer, or use another library"
        )


def version_of(store: Store, path: Path) -> FileVersion:
    """The whole content is hashed, unless the file has not been touched since it last was."""
    stamp = stamp_of(path)
    with store.reading() as db:
        query = "SELECT fingerprint FROM sources WHERE is_camera = 0 AND location = ? AND stamp = ?"
        known = db.execute(query, (stored_path(path), stamp)).fetchone()
    return FileVersion(path, stamp, known[0] if known else file_sha256(path))


def still_to_index(store: Store, files: Sequence[FileVersion], redo: bool) -> list[FileVersion]:
    """Note where known content now is, and return one file for each content that is not done."""
    copies: dict[str, dict[str | bytes, FileVersion]] = {}
    for file in files:
        copies.setdefault(file.fingerprint, {})[stored_path(file.path)] = file
    wanted, moved = [], []
    with store.writing() as db:
        for fingerprint, places in copies.items():
            query = "SELECT id, location, stamp, interrupted FROM sources WHERE fingerprint = ?"
            known = db.execute(query, (fingerprint,)).fetchone()
            file = places.get(known[1] if known else "") or next(iter(places.values()))
            if not known or known[3] or redo:
                wanted.append(file)
            if known and not is_still_there(known[1], known[2]):
                moved.append((known[0], file))
        # In two steps, since files can trade names.
        for source, _ in moved:
            db.execute("UPDATE sources SET location = fingerprint WHERE id = ?", (source,))
        for source, file in moved:
            location = stored_path(file.path)
            db.execute("DELETE FROM sources WHERE is_camera = 0 AND location = ?", (location,))
            query = "UPDATE sources SET location = ?, stamp = ? WHERE id = ?"
            db.execute(query, (location, file.stamp, source))
    return wanted


def is_still_there(location: str | bytes | Path, stamp: Stamp) -> bool:
    try:
        return stamp_of(Path(os.fsdecode(location))) == stamp
    except OSError:
        return False


def store_file(
    store: Store,
    file: FileVersion,
    sightings: Sequence[Sighting],
    duration: float,
    problem: str = "",
) -> None:
    """Replace whatever was known of this path or this content, in one step."""
    # As when a drive is unplugged part way. Any other damage would be the same next time.
    interrupted = os.strerror(errno.EIO).lower() in problem or not is_still_there(
        file.path, file.stamp
    )
    key = {"location": stored_path(file.path), "fingerprint": file.fingerprint}
    earlier = "(is_camera = 0 AND location = :location) OR fingerprint = :fingerprint"
    with store.writing() as db:
        grouped = db.execute(
            "SELECT person, vector FROM tracks JOIN templates ON track = id WHERE +person NOT NULL "
            f"AND source IN (SELECT id FROM sources WHERE {earlier})",
            key,
        ).fetchall()
        db.execute(f"DELETE FROM sources WHERE {earlier}", key)
        source = db.execute(
            "INSERT INTO sources VALUES (NULL, 0, ?, ?, ?, ?, ?)",
            (key["location"], file.fingerprint, file.stamp, duration, interrupted),
        ).lastrowid
        for sighting, person in zip(sightings, _inherited(sightings, grouped), strict=True):
            _store_sighting(db, source, sighting, person, None)
        if grouped:
            drop_empty_people(db)


def _inherited(
    sightings: Sequence[Sighting], grouped: list[tuple[int, bytes]]
) -> Iterator[int | None]:
    earlier = as_templates([vector for _, vector in grouped]).astype("f") if grouped else None
    for sighting in sightings:
        alike = None if earlier is None else earlier @ sighting.template
        yield grouped[alike.argmax()][0] if alike is not None and alike.max() > SAME_TRACK else None


def store_visit(
    store: Store, camera: str, sighting: Sighting, name: str | None, expires: float
) -> None:
    """It is erased at ``expires``, unless its person has a name by then."""
    with store.writing() as db:
        db.execute("INSERT OR IGNORE INTO sources (is_camera, location) VALUES (1, ?)", (camera,))
        query = "SELECT id FROM sources WHERE is_camera = 1 AND location = ?"
        (source,) = db.execute(query, (camera,)).fetchone()
        person = None
        if name is not None:
            person = person_called(db, name)
            person = person or db.execute("INSERT INTO people VALUES (NULL, ?)", (name,)).lastrowid
        _store_sighting(db, source, sighting, person, expires)


def _store_sighting(
    db: sqlite3.Connection,
    source: int | None,
    sighting: Sighting,
    person: int | None,
    expires: float | None,
) -> None:
    values = (source, person, sighting.start, sighting.end, sighting.quality, expires)
    track = db.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid
    vector = sighting.template.astype(STORED).tobytes()
    db.execute("INSERT INTO templates VALUES (?, ?)", (track, vector))
    db.execute("INSERT INTO thumbnails VALUES (?, ?)", (track, sighting.thumbnail))


def erase_source(store: Store, name: str) -> int:
    """A file, every file under a folder, or a camera. Returns the number of tracks erased."""
    place = Path(os.fsdecode(stored_path(name)))
    with store.writing() as db:
        doomed = [
            (source,)
            for source, is_camera, location in db.execute(
                "SELECT id, is_camera, location FROM sources"
            )
            if (
                location == name if is_camera else Path(os.fsdecode(location)).is_relative_to(place)
            )
        ]
        if not doomed or not name:
            raise ValueError(f"{store.path} holds no file, folder or camera called {name!r}")
        count = "SELECT count(*) FROM tracks WHERE source = ?"
        tracks = sum(db.execute(count, source).fetchone()[0] for source in doomed)
        db.executemany("DELETE FROM sources WHERE id = ?", doomed)
        drop_empty_people(db)
    store.rebuild()
    return int(tracks)
