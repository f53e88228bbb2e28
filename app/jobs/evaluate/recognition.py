"""The protocols by which ArcFace is judged (Deng et al., 2019)."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Unpack

import numpy as np

from facereel.jobs.evaluate.labels import media_in, people_in, read_pairs
from facereel.jobs.evaluate.similarities import Similarities
from facereel.pipeline import SourceError
from facereel.stages.face.standard import FaceOptions
from facereel.stages.face.templates import mean_template
from facereel.stages.faces import Flags
from facereel.stages.geometry import Floats
from facereel.stages.identity.subjects import read_subjects
from facereel.stages.identity.thresholds import tail_threshold
from facereel.stages.video.inputs import Place

logger = logging.getLogger("facereel")

FALSE_ACCEPT_RATES = (0.01, 0.001, 0.0001)
#: The tail is fitted from this false-match rate down to the last that has this many pairs.
TAIL_START, TAIL_PAIRS = 1e-2, 10
#: Angles are measured among this many pictures at most: 50 million pairs.
MAX_PICTURES = 10_000


def evaluate_verification(
    pairs: Place, images: Place, **options: Unpack[FaceOptions]
) -> Similarities:
    """LFW's protocol. A side that is a clip or a folder of frames becomes one template.

    A pair with an unusable side is judged to be two people.
    """
    listed, folds = read_pairs(pairs, images)
    templates = _templates((f for pair in listed for f in pair.first + pair.second), options)

    def similarity(*sides: Sequence[Path]) -> float:
        first, second = ([templates[f] for f in side if f in templates] for side in sides)
        return float(mean_template(first) @ mean_template(second)) if first and second else -1

    cosines = np.array([similarity(pair.first, pair.second) for pair in listed])
    same = np.array([pair.same for pair in listed])
    accuracies, thresholds = fold_accuracies(cosines, same, min(max(folds, 2), len(same)))
    figures = {
        "pairs": len(listed),
        "unusable_pairs": int((cosines == -1).sum()),
        "accuracy": float(accuracies.mean()),
        "accuracy_deviation": float(accuracies.std()),
        "threshold": float(thresholds.mean()),
    }
    figures |= true_accept_rates(cosines[same], cosines[~same])
    return Similarities(cosines[same], cosines[~same], figures)


def fold_accuracies(cosines: Floats, same: Flags, folds: int) -> tuple[Floats, Floats]:
    """Each fold's accuracy at the threshold that is best on the others, and those thresholds."""
    thresholds = np.arange(0, 1, 0.005)
    right = (cosines > thresholds[:, None]) == same
    accuracies, chosen = [], []
    for fold in np.array_split(right, folds, axis=1):
        elsewhere = right.sum(axis=1) - fold.sum(axis=1)
        best = np.flatnonzero(elsewhere == elsewhere.max())
        middle = best[(len(best) - 1) // 2]
        accuracies.append(fold[middle].mean())
        chosen.append(thresholds[middle])
    return np.array(accuracies), np.array(chosen)


def true_accept_rates(same: Floats, different: Floats) -> dict[str, float]:
    """At each false-accept rate for which there are enough pairs."""
    worst_first = np.sort(different)[::-1]
    return {
        f"tar_at_far_{rate:g}": float((same > worst_first[allowed]).mean())
        for rate in FALSE_ACCEPT_RATES
        if (allowed := int(rate * len(different)))
    }


def evaluate_identification(
    people: Place,
    *,
    distractors: Place | None = None,
    enrol: int = 1,
    **options: Unpack[FaceOptions],
) -> dict[str, float]:
    """Each person's first ``enrol`` pictures make a template, and the rest search for it.

    People with no picture left to search with are distractors too.
    """
    if enrol < 1:
        raise ValueError(f"enrol at least 1 picture of each person, not {enrol}")
    files = list(people_in(people).values())
    files += [[file] for file in media_in(distractors)] if distractors else []
    templates = _templates((file for own in files for file in own), options)
    enrolled: list[Floats] = []
    probes = []
    for own in files:
        if first := [templates[file] for file in own[:enrol] if file in templates]:
            probes += [(len(enrolled), templates.get(file)) for file in own[enrol:]]
            enrolled.append(mean_template(first))
    if not probes:
        raise ValueError(f"nobody in {people} has more than {enrol} pictures")
    gallery = np.array(enrolled)
    ranks = np.array(
        [
            np.inf if probe is None else ((cosines := gallery @ probe) > cosines[owner]).sum() + 1
            for owner, probe in probes
        ]
    )
    figures = {"gallery": len(gallery), "probes": len(probes)}
    return figures | {f"rank_{rank}": float((ranks <= rank).mean()) for rank in (1, 5)}


def evaluate_angles(people: Place, **options: Unpack[FaceOptions]) -> Similarities:
    """Every pair of pictures in ``people/Name/``: angles within and between classes."""
    owners = {file: n for n, own in enumerate(people_in(people).values()) for file in own}
    if len(owners) > MAX_PICTURES:
        logger.warning("measuring the first %d of %d pictures", MAX_PICTURES, len(owners))
    templates = _templates(list(owners)[:MAX_PICTURES], options)
    labels = np.array([owners[file] for file in templates])
    if not 1 < len(set(labels.tolist())) < len(labels):
        raise ValueError(f"{people} needs two people, and two usable pictures of one of them")
    vectors = np.array(list(templates.values()))
    cosines = (vectors @ vectors.T).clip(-1, 1)
    same = cosines[np.triu(labels == labels[:, None], 1)]
    different = cosines[np.triu(labels != labels[:, None], 1)]
    figures: dict[str, float] = {"same_pairs": len(same), "different_pairs": len(different)}
    for kind, values in (("same", same), ("different", different)):
        angles = np.degrees(np.arccos(values))
        figures |= {f"{kind}_angle": float(angles.mean()), f"{kind}_spread": float(angles.std())}
    figures |= true_accept_rates(same, different)
    if tail := fit_tail(different):
        figures |= {"tail_mean": tail.mean, "tail_deviation": tail.stdev}
        figures |= {f"threshold_for_{n}": tail_threshold(tail, n) for n in (1, 1000, 100_000)}
    return Similarities(same, different, figures)


def fit_tail(different: Floats) -> NormalDist | None:
    """The normal curve whose upper quantiles are those measured, if there are enough pairs."""
    rarest = TAIL_PAIRS / len(different)
    if rarest > TAIL_START / 10:
        return None
    shares = 1 - np.geomspace(TAIL_START, rarest, 12)
    deviations = [NormalDist().inv_cdf(share) for share in shares]
    slope, intercept = np.polyfit(deviations, np.quantile(different, shares), 1)
    return NormalDist(intercept, slope)


def _templates(files: Iterable[Path], options: FaceOptions) -> dict[Path, Floats]:
    """Of the central face in each file, which is the one that data sets label."""
    distinct = list(dict.fromkeys(files))
    templates = {}
    for file, found in zip(distinct, read_subjects(distinct, "central", **options), strict=True):
        if isinstance(found, SourceError):
            logger.warning("%s", found)
        else:
            templates[file] = found
    return templates
