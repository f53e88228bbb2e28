"""Search, grouping and naming; indexing speed; a large library: python benchmarks/library.py"""

import argparse
import functools
import itertools
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from composed import FPS, compose, identities
from material import COMMAND, MODELS, PORTRAIT, STREET, looped

from facereel import Gallery, Library, Moment, build_chain
from facereel.jobs.library.moments import Sighting
from facereel.jobs.library.sources import FileVersion, store_file
from facereel.stages.identity.subjects import read_subjects
from facereel.stages.output.encode import VideoWriter

TOLERANCE_SECONDS = 0.5


class Appearance(NamedTuple):
    person: str
    source: str
    start: float
    end: float

    def is_at(self, moment: Moment) -> bool:
        error = max(abs(moment.start - self.start), abs(moment.end - self.end))
        return moment.source == self.source and error <= TOLERANCE_SECONDS


def write_clips(folder: Path, seeds: range) -> list[Appearance]:
    """Made of each person's first five photos, which leaves the sixth to search with."""
    truth = []
    for seed in seeds:
        path = folder.resolve() / f"clip{seed}.mp4"
        writer, times = VideoWriter(path), defaultdict(list)
        for index, (image, present) in enumerate(compose(seed, photos_each=5)):
            writer.write(image, index / FPS)
            for placed in present:
                times[placed.person].append(index / FPS)
        writer.close()
        truth += [Appearance(name, str(path), own[0], own[-1]) for name, own in times.items()]
    return truth


@functools.cache
def sixth_photos() -> dict[str, np.ndarray]:
    """Their templates. Where a photo has two people, LFW's is the one in the middle."""
    photos = {name: own[5] for name, own in identities().items()}
    templates = read_subjects(list(photos.values()), "central", weights=MODELS)
    return dict(zip(photos, templates, strict=True))


def search_scores(library: Library, truth: list[Appearance]) -> tuple[float, float]:
    """Recall and precision over searches for all hundred people, most of whom appear."""
    found = right = results = 0
    for name, template in sixth_photos().items():
        own = [appearance for appearance in truth if appearance.person == name]
        moments = library.search_template(template)
        found += sum(any(map(appearance.is_at, moments)) for appearance in own)
        right += sum(any(appearance.is_at(moment) for appearance in own) for moment in moments)
        results += len(moments)
    return found / len(truth), right / results


def grouping_f1(library: Library, truth: list[Appearance]) -> float:
    """Over pairs of tracks. A track's owner is whichever of its scene's three it is most like."""
    with library.store.reading() as db:
        vectors = dict(db.execute("SELECT * FROM templates").fetchall())
    labelled = []
    for person in library.people():
        for moment in person.appearances:
            middle = (moment.start + moment.end) / 2
            cast = [a for a in truth if a.source == moment.source and -0.1 < middle - a.start < 3]
            for track in moment.tracks:
                template = np.frombuffer(vectors[track], np.float16)
                owner = max(cast, key=lambda a: sixth_photos()[a.person] @ template)
                labelled.append((person.id, owner.person))
    pairs = np.array([(a[0] == b[0], a[1] == b[1]) for a, b in itertools.combinations(labelled, 2)])
    return 2 * pairs.all(axis=1).sum() / pairs.sum()


def naming(folder: Path, truth: list[Appearance]) -> tuple[int, int, int, int]:
    """With 50 people enrolled: wrong names, strangers, members named, and members."""
    photos = {photos[5].stem: (name, photos[5]) for name, photos in list(identities().items())[:50]}
    gallery = Gallery(*(photo for _, photo in photos.values()), weights=MODELS)
    members = {photos[stem][0] for stem in gallery.names}
    wrong, named = 0, set()
    for track in build_chain(folder.resolve(), gallery=gallery, weights=MODELS).tracks():
        if track.name:
            key, middle = (photos[track.name][0], track.source), (track.start + track.end) / 2
            own = [a for a in truth if a[:2] == key and a.start <= middle <= a.end]
            wrong += not own
            named.update(own)
    strangers = sum(appearance.person not in members for appearance in truth)
    return wrong, strangers, len(named), len(truth) - strangers


def accuracy(folder: Path) -> None:
    truth = write_clips(folder, range(2000, 2030))
    with Library(folder / "library.db", weights=MODELS) as library:
        print(library.index(folder))
        print("search: recall {:.1%}, precision {:.1%}".format(*search_scores(library, truth)))
        print(f"grouping: pairwise F1 {grouping_f1(library, truth):.3f}")
    print("naming: {} wrong among {} strangers; {} of {} members".format(*naming(folder, truth)))


def bare_decoding_seconds(path: Path) -> float:
    began = time.perf_counter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass
    return time.perf_counter() - began


def speed(folder: Path) -> None:
    for clip, frames in ((PORTRAIT, 9000), (STREET, 7500)):
        path = looped(clip, folder, frames)
        command = [*COMMAND, "index", "-q", "--weights", MODELS, "--library"]
        subprocess.run([*command, folder / "warm.db", clip], check=True)
        bare, began = bare_decoding_seconds(path), time.perf_counter()
        subprocess.run([*command, folder / "speed.db", path], check=True)
        ratio = bare / (time.perf_counter() - began)
        print(f"{clip.name}: the index command runs at {ratio:.2f} of bare decoding's speed")


def synthetic_views(random: np.random.Generator, faces: np.ndarray) -> np.ndarray:
    """Two views of one face then have a cosine near 0.6, as LFW's do."""
    noise = random.standard_normal(faces.shape, np.float32) / np.sqrt(np.float32(faces.shape[1]))
    views = 0.775 * faces + 0.632 * noise
    return views / np.linalg.norm(views, axis=1, keepdims=True)


def synthetic_library(
    path: Path, tracks: int, people: int
) -> tuple[Library, np.ndarray, np.ndarray]:
    """With each person's face, and each track's owner. A few people appear very often."""
    random = np.random.default_rng(5)
    faces = random.standard_normal((people, 512), np.float32) / np.sqrt(np.float32(512))
    owners = (people * random.random(tracks) ** 3).astype(int)
    library = Library(path)
    with library.store.writing() as db:
        db.execute("INSERT INTO recognizer VALUES ('synthetic', 'w600k_mbf')")
    for number, part in enumerate(np.array_split(owners, -(-tracks // 10_000))):
        views = enumerate(synthetic_views(random, faces[part]))
        sightings = [Sighting(5 * n, 5 * n + 1, 1, view, b"") for n, view in views]
        store_file(library.store, FileVersion(Path(f"/{number}"), "", str(number)), sightings, 1)
    return library, faces, owners


def large_grouping(folder: Path) -> None:
    library, _, owners = synthetic_library(folder / "group.db", 100_000, 50_000)
    began = time.perf_counter()
    people = library.people()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"100,000 tracks of {len(set(owners))} people: {len(people)} groups in "
        f"{time.perf_counter() - began:.0f} s and {peak:.2f} GB"
    )


def large_search(folder: Path) -> None:
    library, faces, owners = synthetic_library(folder / "search.db", 1_000_000, 300_000)
    random = np.random.default_rng(6)
    queries = synthetic_views(random, faces[random.choice(np.unique(owners), 200)])
    began = time.perf_counter()
    library.search_template(queries[0])
    print(f"1,000,000 templates: the first search takes {time.perf_counter() - began:.1f} s")
    seconds, bests = [], []
    for query in queries:
        began = time.perf_counter()
        moments = library.search_template(query)
        seconds.append(time.perf_counter() - began)
        bests.append(max(moments, key=lambda m: m.similarity).tracks[0] if moments else 0)
    with library.store.reading() as db:
        cursor, exact = db.execute("SELECT vector FROM templates ORDER BY track"), []
        while rows := cursor.fetchmany(20_000):
            block = np.frombuffer(b"".join(row[0] for row in rows), np.float16).reshape(-1, 512)
            exact.append(queries @ block.astype(np.float32).T)
    recall = np.mean(np.hstack(exact).argmax(axis=1) + 1 == bests)
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    print(f"later ones {median:.0f} ms (p99 {slow:.0f} ms), with recall@1 {recall:.3f}")


def main() -> None:
    parts = {part.__name__: part for part in (large_grouping, accuracy, speed, large_search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
