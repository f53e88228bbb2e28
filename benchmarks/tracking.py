"""Tracks and templates on composed clips: python benchmarks/tracking.py"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

import click
import numpy as np
from composed import FPS, Placed, compose
from material import MODELS
from peer import overlap

from facereel import FinishedTrack, Frame, Frames, face_stages

OWNER_IOU = 0.4


@dataclass
class Tally:
    appearances: int = 0
    #: For each track, how many of its frames each person owns.
    tracks: list[Counter[str]] = field(default_factory=list)
    templates: list[tuple[str, np.ndarray]] = field(default_factory=list)
    #: The same tracks summed up by the plain mean over all their embedded frames.
    means: list[tuple[str, np.ndarray]] = field(default_factory=list)
    faces: int = 0
    embeddings: int = 0

    @property
    def mixed(self) -> int:
        return sum(len(owners) > 1 for owners in self.tracks)


def owner(box: np.ndarray, present: list[Placed]) -> str | None:
    """Whose face a box is on. None if it is on nobody's, or on two that overlap."""
    overlaps = overlap(box, np.array([placed.box for placed in present]))
    order = overlaps.argsort()[::-1]
    is_clear = overlaps[order[0]] >= OWNER_IOU and overlaps[order[1]] < OWNER_IOU / 2
    return present[order[0]].person if is_clear else None


def tally(seeds: Iterable[int], embed: str = "track") -> Tally:
    result = Tally()
    for seed in seeds:
        images, truth = zip(*compose(seed), strict=True)
        result.appearances += len({placed.person for present in truth for placed in present})
        owners: defaultdict[int, Counter[str]] = defaultdict(Counter)
        embedded = defaultdict(list)
        for entry in (Frames(images, fps=FPS) | face_stages(embed=embed, weights=MODELS)).events():
            if isinstance(entry, Frame):
                for face in entry.faces:
                    result.faces += 1
                    owners[face.track].update(filter(None, [owner(face.box, truth[entry.index])]))
                    embedded[face.track] += [] if face.embedding is None else [face.embedding]
            elif isinstance(entry, FinishedTrack):
                result.tracks.append(owners[entry.id])
                result.embeddings += len(embedded[entry.id])
                if owners[entry.id] and entry.template is not None:
                    person, mean = (
                        owners[entry.id].most_common(1)[0][0],
                        np.mean(embedded[entry.id], 0),
                    )
                    result.templates.append((person, entry.template))
                    result.means.append((person, mean / np.linalg.norm(mean)))
    return result


def verification(labelled: list[tuple[str, np.ndarray]]) -> tuple[float, float]:
    """Over all pairs: the share of true ones accepted at 0.1% false accepts, and d-prime."""
    cosines: dict[bool, list[float]] = {True: [], False: []}
    for (a, first), (b, second) in combinations(labelled, 2):
        cosines[a == b].append(first @ second)
    same, different = np.array(cosines[True]), np.array(cosines[False])
    separation = (same.mean() - different.mean()) / np.sqrt((same.var() + different.var()) / 2)
    return float(np.mean(same > np.quantile(different, 0.999))), float(separation)


@click.command()
@click.option(
    "--first-seed", default=1000, show_default=True, help="Seeds below 100 were used for tuning."
)
@click.option("--clips", default=60, show_default=True)
def main(first_seed: int, clips: int) -> None:
    seeds = range(first_seed, first_seed + clips)
    for embed in ("track", "every", "off"):
        result = tally(seeds, embed)
        print(
            f"--embed {embed}: {len(result.tracks)} tracks for {result.appearances} appearances "
            f"({len(result.tracks) / result.appearances:.2f} each), "
            f"{result.mixed} hold two people; "
            f"{result.embeddings / result.faces:.0%} of faces embedded"
        )
        if embed != "off":
            name, vectors = (
                ("templates", result.templates)
                if embed == "track"
                else ("plain means", result.means)
            )
            print(
                "  {}: {:.1%} accepted at 0.1% false accepts, d' {:.2f}".format(
                    name, *verification(vectors)
                )
            )


if __name__ == "__main__":
    main()
