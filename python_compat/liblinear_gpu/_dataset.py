"""NumPy and SciPy arrays behind the engine's dataset handle."""

import weakref
from ctypes import c_void_p
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from liblinear_gpu import _native

Array = NDArray[Any]

# liblinear_gpu.h's numbers for the types that it reads in place.
_VALUE_TYPES: dict[np.dtype[Any], int] = {np.dtype(np.float32): 1, np.dtype(np.float64): 2}
_INDEX_TYPES: dict[np.dtype[Any], int] = {np.dtype(np.int32): 3, np.dtype(np.int64): 4}


def _value_type(values: Array) -> np.dtype[Any]:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"x must hold real numbers, not {values.dtype}")
    return values.dtype if values.dtype in _VALUE_TYPES else np.dtype(np.float64)


def _readable(array: Array, dtype: Any, copy: bool) -> Array:
    return np.array(array, dtype) if copy else np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


class Dataset:
    """A matrix that the engine can read. Unless `copy` is set, it borrows every array of a suitable type."""

    def __init__(self, x: Any, copy: bool = False) -> None:
        if x.ndim != 2:
            raise ValueError(f"x must have 2 dimensions, not {x.ndim}")
        self.rows: int = x.shape[0]
        self.columns: int = x.shape[1]
        self.handle = c_void_p()
        self._arrays = self._from_csr(x.tocsr(), copy) if sp.issparse(x) else self._from_dense(x, copy)
        # At exit, a daemon thread may still be training.
        weakref.finalize(self, _native.free_dataset, self.handle).atexit = False

    def _from_csr(self, x: Any, copy: bool) -> tuple[Array, ...]:
        if len(x.indptr) != self.rows + 1:
            raise ValueError(f"x has {self.rows} rows, but its indptr has {len(x.indptr)} elements")
        values = _readable(x.data, _value_type(x.data), copy)
        indices = _readable(x.indices, x.indices.dtype if x.indices.dtype in _INDEX_TYPES else np.int64, copy)
        offsets = _readable(x.indptr, np.int64, copy)
        _native.dataset_from_csr(
            self.rows,
            self.columns,
            min(len(values), len(indices)),
            offsets.ctypes.data,
            indices.ctypes.data,
            _INDEX_TYPES[indices.dtype],
            values.ctypes.data,
            _VALUE_TYPES[values.dtype],
            self.handle,
        )
        return values, indices, offsets

    def _from_dense(self, x: Array, copy: bool) -> tuple[Array, ...]:
        dtype = _value_type(x)
        if copy or x.dtype != dtype or not x.flags.aligned or min(x.strides) < 0:
            x = np.array(x, dtype)
        strides = (stride // x.itemsize for stride in x.strides)
        _native.dataset_from_dense(*x.shape, x.ctypes.data, _VALUE_TYPES[dtype], *strides, self.handle)
        return (x,)

    def to_csr(self) -> Any:
        arrays = self._arrays if len(self._arrays) > 1 else self._arrays[0]
        return sp.csr_matrix(arrays, shape=(self.rows, self.columns))
