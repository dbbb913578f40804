"""LIBLINEAR's helpers for reading, scoring and scaling data."""

import sys
from itertools import pairwise
from typing import Any, Literal, overload

import numpy as np
import scipy.sparse as sp

from liblinear_gpu._dataset import Array
from liblinear_gpu._files import DataFile, Source, read_data_file
from liblinear_gpu._rows import Labels, as_vector

__all__ = ["csr_find_scale_param", "csr_scale", "evaluations", "svm_read_problem"]


@overload
def svm_read_problem(
    data_source: Source, return_scipy: Literal[False] = False
) -> tuple[list[float], list[dict[int, float]]]: ...
@overload
def svm_read_problem(data_source: Source, return_scipy: Literal[True]) -> tuple[Array, sp.csr_matrix]: ...
@overload
def svm_read_problem(data_source: Source, return_scipy: bool) -> tuple[Any, Any]: ...
def svm_read_problem(data_source: Source, return_scipy: bool = False) -> tuple[Any, Any]:
    """The labels and rows of a data file, which may be compressed: as lists, or as an array and a CSR matrix.

    The rows of the list are dictionaries with the file's indices. In the matrix, index 1 is column 0, unless
    the file has an index 0. A bad line raises ValueError.
    """
    file = read_data_file(data_source)
    if return_scipy:
        return file.labels, _as_csr(file)
    file.columns += 1
    rows = [
        dict(zip(file.columns[first:last].tolist(), file.values[first:last].tolist(), strict=True))
        for first, last in pairwise(file.offsets.tolist())
    ]
    return file.labels.tolist(), rows


def _as_csr(file: DataFile) -> Any:
    if file.has_index_zero:
        file.columns += 1
    shape = (len(file.labels), file.largest_index + file.has_index_zero)
    x = sp.csr_matrix((file.values, file.columns, file.offsets), shape=shape)
    if not file.has_value_zero:
        return x
    x.eliminate_zeros()
    return sp.csr_matrix((x.data, x.indices, x.indptr), shape=(shape[0], x.indices.max(initial=-1) + 1))


def evaluations(ty: Labels, pv: Labels, useScipy: bool = True) -> tuple[float, float, float]:
    """The accuracy in percent, mean squared error and squared correlation of predictions pv against ty.

    What is undefined, such as the correlation with a constant, is NaN. `useScipy` makes no difference.
    """
    if len(ty) != len(pv):
        raise ValueError("len(ty) must be equal to len(pv)")
    truth = as_vector(ty, "ty").astype(np.float64, copy=False)
    predicted = as_vector(pv, "pv").astype(np.float64, copy=False)
    count = np.float64(len(truth))
    with np.errstate(all="ignore"):
        accuracy = 100 * (np.count_nonzero(truth == predicted) / count)
        error = np.square(truth - predicted).sum() / count
        truth, predicted = _centred(truth), _centred(predicted)
        correlation = (truth * predicted).sum() ** 2 / (np.square(truth).sum() * np.square(predicted).sum())
    return float(accuracy), float(error), float(correlation)


def _centred(values: Array) -> Array:
    """A constant becomes exactly 0, which subtracting its rounded mean would not give."""
    centred: Array = values - values[:1]
    centred -= centred.sum() / len(centred)
    return centred


def _require_sparse(x: object) -> None:
    if not sp.issparse(x):
        raise TypeError(f"x must be a SciPy sparse matrix, not {type(x).__name__}")


def _warn_of_filling(fact: str) -> None:
    print(f"WARNING: {fact} Sparse values that are not negative stay sparse with lower=0.", file=sys.stderr)


def csr_find_scale_param(
    x: sp.spmatrix | sp.sparray, lower: float = -1, upper: float = 1
) -> dict[str, Array]:
    """For each column, the "coef" and "offset" that map its range to lower..upper; 0 if it is constant."""
    _require_sparse(x)
    if not lower < upper:
        raise ValueError(f"lower ({lower}) must be below upper ({upper})")
    x = x.tocsc()
    least, most = (bound.toarray().ravel().astype(np.float64) for bound in (x.min(axis=0), x.max(axis=0)))
    varies = most > least
    coef = np.divide(upper - lower, most - least, out=np.zeros_like(least), where=varies)
    offset = np.where(varies, lower - least * coef, 0)
    if np.count_nonzero(offset) * x.shape[0] > 2 * x.nnz:
        _warn_of_filling("Scaling will more than double the #nonzeros.")
    return {"coef": coef, "offset": offset}


def csr_scale(x: sp.spmatrix | sp.sparray, scale_param: dict[str, Array]) -> sp.csr_matrix:
    """x * coef + offset, as a new matrix. Columns that `scale_param` does not know become 0."""
    _require_sparse(x)
    rows, columns = x.shape
    coef, offset = scale_param["coef"], scale_param["offset"]
    if len(coef) != columns:
        print(
            "WARNING: The dimension of scaling parameters and feature number do not match.", file=sys.stderr
        )
        coef, offset = (np.pad(each, (0, max(columns - len(each), 0)))[:columns] for each in (coef, offset))
    dtype = np.float32 if x.dtype == np.float32 else np.float64
    scaled = sp.csr_matrix(x, dtype=dtype, copy=True)
    scaled.data *= coef[scaled.indices]
    scaled = scaled + sp.csr_matrix(np.ones((rows, 1), dtype)) @ sp.csr_matrix(offset, dtype=dtype)
    if scaled.nnz > x.nnz:
        _warn_of_filling(f"Scaling raised the #nonzeros from {x.nnz} to {scaled.nnz}.")
    return scaled
