"""Runs LibMultiLabel's linear trainers on whichever `liblinear` package it finds, and prints their scores."""

import json
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

import liblinear
from liblinear.liblinearutil import parameter

# Only the clustering of many labels uses this dependency, which would bring all of LLVM.
if find_spec("sparsekmeans") is None:
    sys.modules["sparsekmeans"] = SimpleNamespace(LloydKmeans=None, ElkanKmeans=None)

from libmultilabel import linear

rng = np.random.default_rng(0)
x = sp.random(900, 400, density=0.05, format="csr", random_state=0)
truth = x @ rng.normal(size=(400, 5))
several = sp.csr_matrix(truth + rng.normal(size=truth.shape) / 2 > 1.5, dtype=int)
single = sp.csr_matrix(np.eye(5, dtype=int)[truth.argmax(axis=1)])
fitting, testing = slice(600), slice(600, None)


class SummedByLabel(sp.csc_matrix):
    """train_thresholding sums its labels along a third axis, which SciPy refuses."""

    def sum(self, *_arguments, **_options):
        return super().sum(axis=0)


try:
    takes_threads = bool(parameter("-m 1"))
except ValueError:  # The official package. Only the trainers that take -m out again can use it.
    takes_threads = False

scores = {}
for trainer, y, options in [
    ("train_1vsrest", several, ""),
    ("train_1vsrest", several, "-s 0 -B 1 -c 4"),
    ("train_thresholding", SummedByLabel(several), "-s 2"),
    ("train_cost_sensitive", several, "-s 2 -B 1"),
    ("train_cost_sensitive_micro", several, "-s 2"),
    ("train_binary_and_multiclass", single, "-s 1 -B 1"),
    ("train_tree", several, "-s 2"),
]:
    if not takes_threads and trainer not in ("train_1vsrest", "train_tree"):
        continue
    np.random.seed(0)  # noqa: NPY002 (LibMultiLabel draws its folds from this generator.)
    model = getattr(linear, trainer)(y[fitting], x[fitting], options=f"{options} -e 1e-6 -m 1", verbose=False)
    values = linear.predict_values(model, x[testing])
    metrics = ["P@1", "Micro-F1", "Macro-F1"]
    scores[f"{trainer} {options}"] = linear.compute_metrics(values, y[testing].toarray(), metrics)
print(json.dumps({"package": liblinear.__file__, "scores": scores}, default=float))
