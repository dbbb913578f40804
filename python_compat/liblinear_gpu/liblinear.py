"""LIBLINEAR's C structures, and as `liblinear` its C functions."""

from liblinear_gpu._model import model, toPyModel
from liblinear_gpu._native import linear_h
from liblinear_gpu._parameter import PRINT_STRING_FUN as PRINT_STRING_FUN
from liblinear_gpu._parameter import ctypes_print_null as ctypes_print_null
from liblinear_gpu._parameter import parameter, print_null, solver_names
from liblinear_gpu._problem import feature_node, gen_feature_nodearray, problem

__all__ = [
    "feature_node",
    "gen_feature_nodearray",
    "liblinear",
    "model",
    "parameter",
    "print_null",
    "problem",
    "solver_names",
    "toPyModel",
]

liblinear = linear_h
