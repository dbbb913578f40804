"""What LogisticRegressionCV and logistic_path share: a list of costs, of which some may be infinite."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from liblinear_gpu._dataset import Array
from liblinear_gpu._fold_paths import train_paths
from liblinear_gpu._parameter import parameter
from liblinear_gpu._problem import problem
from liblinear_gpu._report import Report


def checked_costs(given: Any) -> Array:
    costs = np.array(given)
    if not (costs.ndim == 1 and len(costs) > 0 and costs.dtype.kind in "iuf" and (costs > 0).all()):
        raise ValueError(f"Cs must be an integer above 0, or a list of numbers above 0. Got {given!r}.")
    return costs.astype(np.float64)


def train_at_costs(
    prob: problem,
    param: parameter,
    weights: Array | None,
    trainings: Sequence[Array],
    costs: Array,
    paths: Array,
) -> tuple[list[list[Report]], str]:
    """train_paths(), which takes either finite costs or infinite ones, for both."""
    finite = np.isfinite(costs)
    if finite.all():
        return train_paths(prob, param, weights, trainings, costs, paths)
    reports = np.empty(paths.shape[:2], object)
    if finite.any():
        penalised = paths[:, finite]
        reports[:, finite], _ = train_paths(prob, param, weights, trainings, costs[finite], penalised)
        paths[:, finite] = penalised
    given, param.C, limits = param.C, math.inf, np.empty_like(paths[:, :1])
    reports[:, ~finite], device = train_paths(prob, param, weights, trainings, np.array([math.inf]), limits)
    param.C, paths[:, ~finite] = given, limits
    return reports.tolist(), device


def warn_of_unproven(ends: Sequence[Report], costs: Array) -> None:
    if unproven := [end for end in ends if not end.converged]:
        worst = max(unproven, key=lambda end: end.gap / max(end.objective, np.finfo(float).tiny))
        warning = ConvergenceWarning(
            f"{len(unproven)} of {len(ends)} fits stopped short of the tolerance; raise max_iter or tol"
            + (". " if np.isfinite(costs).all() else ", or, if the classes are separable, drop C=inf. ")
            + f"The worst has objective {worst.objective:g} and duality gap {worst.gap:g}"
        )
        vars(warning).update(label=None, objective=worst.objective, gap=worst.gap)
        warnings.warn(warning, stacklevel=3)
