from liblinear_gpu.liblinear import *
from liblinear_gpu.liblinear import PRINT_STRING_FUN as PRINT_STRING_FUN
from liblinear_gpu.liblinear import __all__ as __all__
from liblinear_gpu.liblinear import ctypes_print_null as ctypes_print_null
