"""List the models, and fetch them ahead of time."""

import os
from collections.abc import Iterable
from pathlib import Path

from facereel.weights import CATALOGUE
from facereel.weights.cache import write_atomically
from facereel.weights.fetch import Folder, fetch, find

DEFAULT_MODELS = ("full", "mesh", "w600k_mbf")
#: Landmark models that are of no use without their detector.
DETECTORS = {"hand": ("palm",), "blazepose": ("body",)}


def list_models(weights: Folder = None) -> list[tuple[str, str, str, str]]:
    """The name, role, licence and place on this machine of every model."""
    return [
        (spec.name, spec.role, spec.licence, str(find(spec, weights) or "not downloaded"))
        for spec in CATALOGUE.values()
    ]


def fetch_models(
    names: Iterable[str] = DEFAULT_MODELS,
    *,
    to: str | os.PathLike[str] | None = None,
    weights: Folder = None,
) -> list[Path]:
    """Put models in the cache and, for an offline machine, in the folder ``to`` as well."""
    names = [name.lower() for name in names]
    if unknown := [name for name in names if name not in CATALOGUE]:
        raise ValueError(f"no model is called {unknown[0]!r}: choose from {', '.join(CATALOGUE)}")
    paths = []
    names = [needed for name in names for needed in (*DETECTORS.get(name, ()), name)]
    for spec in map(CATALOGUE.__getitem__, dict.fromkeys(names)):
        path = fetch(spec, weights)
        if to is not None:
            for part in spec.files:
                if not (copy := Path(to, part.file)).exists():
                    write_atomically(copy, path.with_name(part.file).read_bytes())
            path = Path(to, spec.file)
        paths.append(path)
    return paths
