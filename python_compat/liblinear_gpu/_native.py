"""The compiled library: the functions of native/entry_points.cpp, and their failures as exceptions."""

import ctypes
import os
import re
import warnings
from collections.abc import Sequence
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_uint32,
    c_void_p,
)
from typing import Any

from liblinear_gpu._programs import compiled_file, python_path

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_PATH = compiled_file("lib/liblinear-gpu-python.so")

# As a PyDLL, calls keep the interpreter's lock and raise what a signal handler raised meanwhile. The long
# ones release the lock themselves.
library = ctypes.PyDLL(_PATH)
linear_h = ctypes.CDLL(_PATH)


class Training(Structure):
    _fields_ = (
        ("dataset", c_void_p),
        ("prob", c_void_p),
        ("param", c_void_p),
        ("row_weights", c_void_p),
        ("device", c_char_p),
        ("print", c_void_p),
        ("threads", c_int),
        ("max_iterations", c_int),
        ("seed", c_uint32),
        ("quiet", c_bool),
        ("keeps_weightless_classes", c_bool),
        ("keeps_packed", c_bool),
    )


class Convergence(Structure):
    _fields_ = (
        ("converged", c_bool),
        ("iterations", c_int),
        *((name, c_double) for name in ("objective", "gap", "rho", "first_gradient_norm")),
    )


class Outcome(Structure):
    _fields_ = (
        ("trained", c_void_p),
        ("problems", POINTER(Convergence)),
        ("count", ctypes.c_size_t),
        ("device", c_char_p),
    )


class FileContents(Structure):
    _fields_ = (
        ("owner", c_void_p),
        ("labels", c_void_p),
        ("offsets", c_void_p),
        ("columns", c_void_p),
        ("values", c_void_p),
        ("rows", c_int64),
        ("largest_index", c_int64),
        ("has_index_zero", c_bool),
        ("has_value_zero", c_bool),
    )


def declare(dll: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(dll, name)
    function.restype, function.argtypes = result, list(arguments)
    return function


_last_error = declare(library, "lgpu_last_error", c_char_p)
_last_warnings = declare(library, "lgpu_python_warnings", c_char_p)

_FILE_ERROR = 3
_EXCEPTIONS = {1: ValueError, 2: MemoryError, _FILE_ERROR: OSError}  # By liblinear_gpu.h's statuses.


def _in_python_terms(message: str) -> str:
    """The engine counts rows from 1, and spells NaN as C does."""
    message = re.sub(r"\brow (\d+)", lambda found: f"row {int(found[1]) - 1}", message)
    return re.sub(r"the value -?nan\b", "the value NaN", message)


def _raise_on_failure(status: int, *_call: object) -> int:
    if status != 0:
        reason = os.fsdecode(_last_error())
        raise _EXCEPTIONS.get(status, RuntimeError)(
            reason if status == _FILE_ERROR else _in_python_terms(reason)
        )
    return status


def _checked(name: str, *arguments: Any) -> Any:
    function = declare(library, name, c_int, *arguments)
    function.errcheck = _raise_on_failure
    return function


_array, _handle = c_void_p, c_void_p
dataset_from_csr = _checked(
    "lgpu_dataset_from_csr", *[c_int64] * 3, _array, _array, c_int, _array, c_int, POINTER(_handle)
)
dataset_from_dense = _checked(
    "lgpu_dataset_from_dense", c_int64, c_int64, _array, c_int, c_int64, c_int64, POINTER(_handle)
)
free_dataset = declare(library, "lgpu_dataset_free", None, _handle)
train = _checked("lgpu_python_train", POINTER(Training), POINTER(Outcome))
cross_validate = _checked("lgpu_python_cross_validate", POINTER(Training), c_int, _array)
search = _checked("lgpu_python_search", POINTER(Training), c_int, c_double, c_double, _array)
predict = _checked("lgpu_python_predict", c_void_p, _handle, _array, _array, _array)
save_model = _checked("lgpu_python_save_model", c_char_p, c_void_p)
load_model = _checked("lgpu_python_load_model", c_char_p, POINTER(c_void_p))
read_file = _checked("lgpu_python_read_file", c_char_p, POINTER(FileContents))
free_file = declare(library, "lgpu_python_free_file", None, _handle)
_list_devices = _checked("lgpu_python_list_devices", POINTER(c_char_p))

declare(library, "lgpu_python_set_path", None, c_char_p)(os.fsencode(python_path()))


def version() -> str:
    return str(declare(library, "lgpu_version", c_char_p)().decode())


def list_devices() -> bytes:
    _list_devices(text := c_char_p())
    return text.value or b""


def encode_path(path: FilePath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} has a null byte")
    return encoded


def last_warnings() -> list[str]:
    """Those of this thread's last training or reading."""
    return os.fsdecode(_last_warnings()).splitlines()


def issue_training_warnings(
    stacklevel: int, stopped_short: type[Warning] = RuntimeWarning, classes: Sequence[object] = ()
) -> None:
    """`classes` are those that the library knows by their places."""
    for message in last_warnings():
        if classes:
            message = re.sub(r"(?<=for class )\d+", lambda number: repr(classes[int(number[0])]), message)
        category = stopped_short if "stopped short" in message else RuntimeWarning
        warnings.warn(_in_python_terms(message), category, stacklevel=stacklevel + 1)
