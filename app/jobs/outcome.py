"""What a job over many files gives back."""

import logging
from dataclasses import dataclass, field

from facereel.pipeline import SourceError

logger = logging.getLogger("facereel")


@dataclass(kw_only=True)
class JobOutcome:
    #: The files that failed or were damaged. The rest were done all the same.
    errors: list[SourceError] = field(default_factory=list)

    def report(self, error: SourceError) -> None:
        self.errors.append(error)
        logger.warning("%s", error)
