"""A library's people: grouping, listing and correcting them.

A track stays with the person it is first given to, so corrections outlast further indexing.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence

from facereel.jobs.library.moments import (
    MOMENT_COLUMNS,
    TRACKS_WITH_SOURCES,
    Moment,
    Person,
    as_templates,
    joined,
)
from facereel.jobs.library.store import Store, drop_empty_people
from facereel.stages.identity.grouping import Span, group_tracks
from facereel.stages.text import name_key, tidy

#: A person's number, as 12 or "#12", or name.
Who = int | str


def group_new_tracks(store: Store, threshold_for: Callable[[int], float]) -> None:
    with store.reading() as db:
        if not db.execute("SELECT 1 FROM tracks WHERE person IS NULL").fetchone():
            return
        query = (
            "SELECT id, person, source, start, end, vector FROM tracks JOIN templates ON track = id"
        )
        rows = db.execute(query).fetchall()
    tracks, known = [row[0] for row in rows], [row[1] for row in rows]
    spans, templates = [Span(*row[2:5]) for row in rows], as_templates([row[5] for row in rows])
    del rows
    labels = group_tracks(templates, spans, threshold_for(len(tracks)), known).tolist()

    # Nothing was locked meanwhile, so another process may have grouped or erased some.
    with store.writing() as db:
        now = dict(db.execute("SELECT id, person FROM tracks").fetchall())
        people = {label: now[t] for t, label in zip(tracks, labels, strict=True) if now.get(t)}
        for track, label in zip(tracks, labels, strict=True):
            if track in now and now[track] is None:
                if label not in people:
                    people[label] = _new_person(db)
                db.execute("UPDATE tracks SET person = ? WHERE id = ?", (people[label], track))


def list_people(store: Store, only: Who | None = None) -> list[Person]:
    """The longest on screen first."""
    with store.reading() as db:
        which = "NOT NULL" if only is None else f"= {find_person(db, only):d}"
        names = dict(db.execute("SELECT id, name FROM people").fetchall())
        moments = defaultdict(list)
        query = f"SELECT person, {MOMENT_COLUMNS} FROM {TRACKS_WITH_SOURCES} WHERE person {which}"
        for row in db.execute(query):
            moments[row[0]].append(Moment.from_row(row[1:]))
    people = (Person(id_, names[id_], tuple(joined(own))) for id_, own in moments.items())
    return sorted(people, key=lambda person: (-person.seconds, person.id))


def person_called(db: sqlite3.Connection, name: str) -> int | None:
    """In any letter case."""
    named = db.execute("SELECT id, name FROM people WHERE name NOT NULL").fetchall()
    return next((id_ for id_, own in named if name_key(own) == name_key(name)), None)


def find_person(db: sqlite3.Connection, who: Who) -> int:
    found = set()
    number = str(who).strip().removeprefix("#")
    if number.isdecimal() and db.execute("SELECT 1 FROM people WHERE id = ?", (number,)).fetchone():
        found.add(int(number))
    if isinstance(who, str) and (named := person_called(db, who)):
        found.add(named)
    if len(found) > 1:
        raise ValueError(
            f"{who} is one person's number and another's name: write '#{number}' or '#{named}'"
        )
    if not found:
        raise ValueError(f"the library has no person {who!r}: facereel people lists them")
    return found.pop()


def name_person(store: Store, who: Who, name: str | None) -> None:
    name = tidy(name or "") or None
    with store.writing() as db:
        person = find_person(db, who)
        if name and (holder := person_called(db, name)) not in (None, person):
            raise ValueError(
                f"person {holder} is already called {name}: merge the two, or choose another name"
            )
        db.execute("UPDATE people SET name = ? WHERE id = ?", (name, person))


def merge_people(store: Store, everyone: Sequence[Who]) -> int:
    """They become the first. It keeps its name, or takes the first name among the others."""
    with store.writing() as db:
        people = list(dict.fromkeys(find_person(db, who) for who in everyone))
        if len(people) < 2:
            raise ValueError("name at least two different people to merge")
        query = "SELECT name FROM people WHERE id = ?"
        names = [db.execute(query, (person,)).fetchone()[0] for person in people]
        for other in people[1:]:
            db.execute("UPDATE tracks SET person = ? WHERE person = ?", (people[0], other))
        drop_empty_people(db)
        name_person(store, people[0], next(filter(None, names), None))
    return people[0]


def split_tracks(store: Store, tracks: Sequence[int]) -> int:
    if not tracks:
        raise ValueError("name at least one track to split off")
    with store.writing() as db:
        person = _new_person(db)
        for track in tracks:
            query = "UPDATE tracks SET person = ? WHERE id = ?"
            if not db.execute(query, (person, str(track))).rowcount:
                raise ValueError(
                    f"the library has no track {track}: search --name PERSON lists them"
                )
        drop_empty_people(db)
    return person


def erase_person(store: Store, who: Who) -> int:
    with store.writing() as db:
        person = find_person(db, who)
        tracks = db.execute("DELETE FROM tracks WHERE person = ?", (person,)).rowcount
        drop_empty_people(db)
    store.rebuild()
    return tracks


def _new_person(db: sqlite3.Connection) -> int:
    return db.execute("INSERT INTO people DEFAULT VALUES").lastrowid or 0
