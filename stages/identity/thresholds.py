"""How similar two faces must be to count as one person."""

from statistics import NormalDist

from facereel.weights import ModelSpec

#: The chance that a stranger is given a name; and that searching for one finds anything.
FALSE_MATCH_RATE, SEARCH_RATE = 0.001, 0.005
#: A smaller library is searched as if it had this many tracks.
MIN_SEARCHED = 150
#: Added to the number of candidates. Strangers filmed by one camera are more alike than those in
#: the photos measured, which a small gallery's low threshold would not allow for.
EXTRA_CANDIDATES = 250


def match_threshold(recognizer: ModelSpec, candidates: int, chosen: float | None = None) -> float:
    """The cosine that holds false matches to the stated rate, unless the user has chosen one."""
    if chosen is not None:
        if not 0 < chosen < 1:
            raise ValueError(
                f"the threshold is a cosine similarity between 0 and 1, not a distance: {chosen}"
            )
        return chosen
    if recognizer.strangers is None:
        raise ValueError(
            f"the recogniser {recognizer.name} has no measured threshold: give --threshold "
            "(facereel eval angles measures one)"
        )
    return tail_threshold(recognizer.strangers, candidates)


def search_floor(recognizer: ModelSpec, candidates: int, chosen: float | None = None) -> float:
    """Lower than ``match_threshold``: a search's results are looked at, and a miss is not."""
    strict = match_threshold(recognizer, candidates, chosen)
    if chosen is not None or recognizer.strangers is None:
        return strict
    return recognizer.strangers.inv_cdf(1 - SEARCH_RATE / max(candidates, MIN_SEARCHED))


def tail_threshold(strangers: NormalDist, candidates: int) -> float:
    return strangers.inv_cdf(1 - FALSE_MATCH_RATE / (candidates + EXTRA_CANDIDATES))
