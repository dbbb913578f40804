from liblinear_gpu.commonutil import *
from liblinear_gpu.commonutil import __all__ as __all__
