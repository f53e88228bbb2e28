"""Read a TFLite file's tensors as plain numbers, however they are packed."""

from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from facereel.weights.errors import ModelError

DTYPES: dict[int, Any] = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
    tflite.TensorType.INT8: np.int8,
    tflite.TensorType.UINT8: np.uint8,
}
INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def shape_of(tensor: Any) -> list[int]:
    return [int(tensor.Shape(axis)) for axis in range(tensor.ShapeLength())]


def is_quantised(tensor: Any) -> bool:
    return tensor.Quantization() is not None and tensor.Quantization().ScaleLength() > 0


def quantised_range(tensor: Any) -> NDArray[np.float32]:
    """The lowest and the highest real value that a quantised tensor can hold."""
    limits, packing = np.iinfo(DTYPES[tensor.Type()]), tensor.Quantization()
    steps = np.array([limits.min, limits.max]) - packing.ZeroPoint(0)
    return np.array(steps * packing.Scale(0), np.float32)


def read_constant(model: Any, tensor: Any) -> NDArray[Any]:
    """Dense, and float32 unless it holds indices or sizes."""
    values: NDArray[Any] = model.Buffers(tensor.Buffer()).DataAsNumpy().view(DTYPES[tensor.Type()])
    shape = shape_of(tensor)
    if tensor.Sparsity() is not None:
        values = _densify(values, shape, tensor.Sparsity())
    values = values.reshape(shape)
    if is_quantised(tensor):
        packing = tensor.Quantization()
        along = [-1 if axis == packing.QuantizedDimension() else 1 for axis in range(len(shape))]
        if len(shape) == 1:  # Some converters give a bias the axis of its weights.
            along = [-1]
        zeros, scales = packing.ZeroPointAsNumpy(), packing.ScaleAsNumpy()
        values = (values - zeros.reshape(along)) * scales.reshape(along)
    return values if values.dtype == np.int32 else np.asarray(values, np.float32)


def _densify(values: NDArray[Any], shape: list[int], sparsity: Any) -> NDArray[Any]:
    """Each level of the tree is dense or compressed rows. Trailing levels are blocks."""
    levels = list(map(sparsity.DimMetadata, range(sparsity.DimMetadataLength())))
    if sparsity.TraversalOrderAsNumpy().tolist() != list(range(len(levels))):
        raise ModelError("sparse TFLite weights in a permuted order are not supported")
    coordinates = np.zeros((0, 1), np.intp)
    for level in levels:
        if level.Format() == tflite.DimensionType.DENSE:
            children: Any = level.DenseSize()
            own = np.tile(np.arange(children), coordinates.shape[1])
        else:
            children = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
            own = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        coordinates = np.vstack([coordinates.repeat(children, axis=1), own])
    for block in range(sparsity.BlockMapLength()):
        axis, level = sparsity.BlockMap(block), len(shape) + block
        coordinates[axis] = coordinates[axis] * levels[level].DenseSize() + coordinates[level]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(coordinates[: len(shape)])] = values
    return dense


def _indices(kind: int, table: Any) -> NDArray[np.intp]:
    vector = INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy(), np.intp)
