"""A model made ready to run: found, converted once, and handed to an engine."""

import importlib.util
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import orjson

from facereel.weights.backend import PRECISIONS, Backend
from facereel.weights.cache import cache_folder, digest, write_atomically
from facereel.weights.catalogue import CHECKPOINT_SUFFIXES, ModelSpec, file_sha256
from facereel.weights.engines import Engine, Graph, open_engine
from facereel.weights.errors import NEEDS_TORCH, ModelError
from facereel.weights.fetch import fetch, find

#: Raise this when conversion changes, so that cached graphs are made again.
CONVERSION_VERSION = 2
_loading = threading.Lock()


@dataclass(frozen=True)
class Model:
    #: Covers the weights and the preprocessing. Never compare embeddings across ids.
    id: str
    #: The (width, height) the network was made for, with 0 where its file leaves that open.
    size: tuple[int, int]
    engine: Engine
    labels: tuple[str, ...] = ()
    #: Whether it also takes multiples of 32 that are smaller than ``size``.
    shrinks: bool = False


def load_model(spec: ModelSpec, backend: Backend) -> Model:
    """Recently used models stay loaded, and are shared by every stage that asks for them."""
    needs_torch = spec.file.endswith(CHECKPOINT_SUFFIXES) and not find(spec, backend.weights)
    if needs_torch and importlib.util.find_spec("torch") is None:  # Said before a long download.
        raise ModelError(f"{spec.name} cannot be used: {NEEDS_TORCH}")
    with _loading:
        path = fetch(spec, backend.weights)
        return _load(spec, backend, path, path.stat().st_mtime_ns)


@lru_cache(maxsize=12)
def _load(spec: ModelSpec, backend: Backend, path: Path, _modified: int) -> Model:
    graph = prepare(spec, path, (backend.engine, backend.precision) == ("openvino", "auto"))
    if backend.precision == "auto" and backend.engine != "openvino":
        can_halve = backend.device != "cpu" and "f16" in PRECISIONS[backend.engine]
        backend = replace(backend, precision="f16" if can_halve and spec.half_precision else "f32")
    if backend.precision == "auto" and not spec.bfloat16:
        backend = replace(backend, precision="f32")
    if limit := spec.max_batch if graph.batches else 1:
        backend = replace(backend, max_batch=min(backend.max_batch, limit))
    engine = open_engine(graph, backend)
    return Model(f"{spec.name}-{graph.digest}", graph.size, engine, graph.labels, graph.shrinks)


def prepare(spec: ModelSpec, path: Path, quantised: bool = False) -> Graph:
    """The converted graph, from the cache if this very file has been converted before."""
    source = file_sha256(path)
    if is_ir := path.suffix.lower() == ".xml" and path.with_suffix(".bin").is_file():
        source += file_sha256(path.with_suffix(".bin"))
    key = digest(
        source, spec.scaling, spec.role, spec.outputs, quantised and is_ir, CONVERSION_VERSION
    )
    converted = cache_folder() / "converted" / f"{key}.onnx"
    notes = converted.with_suffix(".json")
    if not (notes.is_file() and converted.is_file()):
        from facereel.weights.convert import convert  # Importing onnx takes half a second.

        content, facts = convert(spec, path, quantised)
        write_atomically(converted, content)
        write_atomically(notes, orjson.dumps(facts))
    known = orjson.loads(notes.read_bytes())
    identity = digest(source, known["scaling"])
    size, labels = tuple(known["size"]), tuple(known["labels"])
    return Graph(
        converted, identity, size, known["batches"], labels, known["quantised"], known["shrinks"]
    )
