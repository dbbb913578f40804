from liblinear_gpu.liblinearutil import *
from liblinear_gpu.liblinearutil import __all__ as __all__
