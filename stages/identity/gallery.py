"""Named people, enrolled from a folder of their photos and clips."""

import logging
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from facereel.pipeline import SourceError
from facereel.stages.face.standard import FaceOptions, open_recognizer
from facereel.stages.face.templates import mean_template
from facereel.stages.geometry import Floats
from facereel.stages.identity.subjects import for_photos, read_subjects
from facereel.stages.identity.thresholds import match_threshold
from facereel.stages.text import name_key, tidy
from facereel.stages.video.inputs import Stamp, display_name, expand, stamp_of

logger = logging.getLogger("facereel")

#: The best match must beat the runner-up by this much.
MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Match:
    name: str
    similarity: float
    #: Whether the similarity reaches the threshold, and clears the runner-up's too.
    is_clear: bool


@dataclass(frozen=True, eq=False)
class Roster:
    """A gallery's people at one moment."""

    names: tuple[str, ...]
    templates: Floats
    threshold: float

    def match(self, template: Floats) -> Match:
        if not self.names:
            return Match("", -1.0, False)
        similarities = self.templates @ template
        best = int(similarities.argmax())
        similarity = float(similarities[best])
        similarities[best] = -1
        is_clear = similarity >= max(self.threshold, float(similarities.max()) + MARGIN)
        return Match(self.names[best], similarity, is_clear)


class Gallery:
    """Reads ``FOLDER/Name.jpg`` and ``FOLDER/Name/*``, photos or clips, when it is made.

    A file that cannot be used is logged and listed in ``problems``, and the rest are enrolled.

    Args:
        places: Folders, or single files.
        threshold: The least cosine similarity for a name. By default it follows from the
            recogniser and the number of people.
        options: Those of ``face_stages``. The recogniser must be the chain's own.
    """

    roster: Roster

    def __init__(
        self,
        *places: str | os.PathLike[str],
        threshold: float | None = None,
        **options: Unpack[FaceOptions],
    ) -> None:
        self._places = [Path(place).expanduser() for place in places]
        for place in self._places:
            if not place.exists():
                raise ValueError(f"{place} does not exist: name a folder of people's photos")
        self._threshold, self._options = threshold, for_photos(options)
        recognizer = open_recognizer(options)
        self._recognizer = recognizer.spec
        #: The id of the recogniser that made its templates.
        self.model = recognizer.model.id
        self._enrolled: dict[tuple[Path, Stamp], Floats | SourceError] = {}
        self.roster = Roster((), np.empty((0, 0)), match_threshold(self._recognizer, 0, threshold))
        self.refresh()

    @property
    def names(self) -> tuple[str, ...]:
        return self.roster.names

    @property
    def problems(self) -> list[SourceError]:
        return [found for found in self._enrolled.values() if isinstance(found, SourceError)]

    def check_not_empty(self) -> None:
        if not self.names:
            places = ", ".join(map(display_name, self._places))
            raise ValueError(f"{places} holds no usable photo or clip of anyone")

    def refresh(self) -> bool:
        """Take in files added, changed or removed since the last look. True if there were any."""
        listing = self._list()
        if listing.keys() == self._enrolled.keys():
            return False
        new = [key for key in listing if key not in self._enrolled]
        found = list(read_subjects([path for path, _ in new], **self._options))
        for problem in found:
            if isinstance(problem, SourceError):
                logger.warning("%s", problem)
        known = self._enrolled | dict(zip(new, found, strict=True))
        self._enrolled = {key: known[key] for key in listing}

        spellings: dict[str, str] = {}
        people = defaultdict(list)
        for key, name in listing.items():
            if not isinstance(template := self._enrolled[key], SourceError):
                people[spellings.setdefault(name_key(name), name)].append(template)
        self.roster = Roster(
            tuple(people),
            np.array([mean_template(templates) for templates in people.values()]),
            match_threshold(self._recognizer, len(people), self._threshold),
        )
        return True

    def _list(self) -> dict[tuple[Path, Stamp], str]:
        """Each file as it now is, and whose it is."""
        listing = {}
        for place in self._places:
            for path in expand(place):
                if isinstance(path, Path):
                    parts = path.relative_to(place).parts
                    name = display_name(parts[0] if len(parts) > 1 else path.stem)
                    with suppress(OSError):  # Removed since the folder was listed.
                        listing[path, stamp_of(path)] = tidy(name)
        return listing

    def __repr__(self) -> str:
        return f"Gallery({len(self.names)} people, threshold {self.roster.threshold:.2f})"
