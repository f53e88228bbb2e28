"""Find the templates nearest to a query, among very many."""

import numpy as np
from numpy.typing import NDArray

from facereel.pipeline import core_budget
from facereel.stages.geometry import Floats

#: Vectors converted to float32 at once.
CHUNK = 16_384


class Neighbours:
    """FAISS's RaBitQ scan, at one bit a dimension. It only shortlists: check its answers exactly.

    It needs no graph or trained lists, so it is built in memory and leaves nothing on disk.
    """

    def __init__(self, dimensions: int) -> None:
        import faiss  # Here, so that runs which never search do without it.

        faiss.omp_set_num_threads(core_budget())
        self._index = faiss.index_factory(dimensions, "RaBitQfs", faiss.METRIC_INNER_PRODUCT)
        self._index.train(np.zeros((1, dimensions), np.float32))  # Embeddings centre on zero.

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, vectors: Floats) -> None:
        for start in range(0, len(vectors), CHUNK):
            self._index.add(vectors[start : start + CHUNK].astype(np.float32))

    def nearest(self, queries: Floats, count: int) -> NDArray[np.int64]:
        """For each query, the positions of about the ``count`` nearest, roughly best first."""
        positions: NDArray[np.int64] = self._index.search(queries, min(count, len(self)))[1]
        return positions
