"""LogisticRegressionCV.fit with 10 costs and 5 folds: ours against scikit-learn's."""

import signal
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from threadpoolctl import threadpool_limits

from bench import paths
from bench.calls import time_call
from bench.jobs import Bench
from bench.python_fits import MAX_EXCESS, OPTIMUM_TOLERANCE, OUR_ESTIMATOR, TOLERANCES, Estimator, Race
from bench.python_jobs import with_module
from bench.results import OURS, Run
from bench.softmax_fits import SCIKIT_LEARN

# Of the workloads' rows: few enough that scikit-learn's many runs end within minutes.
CV_SHARES = {"news": 0.1, "psm": 1.0, "glosses": 0.25}
CV_DEFAULT_SHARES = dict.fromkeys(CV_SHARES, 0.1)
MOST_RATIO = 8  # A fit of the rival is stopped after this many times our time.
MOST_WEIGHTS_TO_FACTOR = 2000
THEIRS = Estimator(SCIKIT_LEARN, paths.ROOT, "sklearn.linear_model")


class PathRace:
    def __init__(self, bench: Bench) -> None:
        from sklearn.model_selection import StratifiedKFold

        x, self.y, self.threads = bench.data.x, bench.data.y, bench.threads
        self.x = x.toarray() if x.nnz > Race.DENSE_SHARE * x.shape[0] * x.shape[1] else x
        self.splits = list(StratifiedKFold(5).split(self.x, self.y))

    def objectives(self, model: Any) -> np.ndarray:
        """By fold and cost."""
        numbers, found = np.searchsorted(model.classes_, self.y), np.empty((len(self.splits), len(model.Cs_)))
        for fold, (rows, _) in enumerate(self.splits):
            x, own = self.x[rows], numbers[rows]
            for step, table in enumerate(model.coefs_paths_[fold, 0].astype(np.float64)):
                scores = x @ table[:, :-1].T + table[:, -1]
                if len(table) == 1:
                    logs = log_expit(scores[:, 0] * (2 * own - 1))
                else:
                    logs = log_softmax(scores, axis=1)[np.arange(len(own)), own]
                found[fold, step] = (table[:, :-1] ** 2).sum() / 2 - model.Cs_[step] * logs.sum()
        return found

    def fit(self, estimator: Estimator, most_seconds: float = 0) -> tuple[Run, np.ndarray]:
        """In a new process. Raises TimeoutError if it outlasts `most_seconds`."""

        def job(module: Any) -> tuple[Run, np.ndarray]:
            from joblib import parallel_config

            model = module.LogisticRegressionCV(
                cv=self.splits, scoring="accuracy", n_jobs=self.threads, use_legacy_attributes=False
            ).set_params(**estimator.settings)
            # scikit-learn shares out the folds. Threads spare it the start of processes and copies of X.
            with parallel_config("threading"), threadpool_limits(1), warnings.catch_warnings():
                warnings.simplefilter("error" if estimator.name == OURS else "ignore")
                signal.setitimer(signal.ITIMER_REAL, most_seconds)
                run, _ = time_call(model.fit, (self.x, self.y))
                signal.setitimer(signal.ITIMER_REAL, 0)
                objectives = self.objectives(model)
            accuracy = float(model.scores_.mean(axis=0).max())
            return replace(run, objective=float(objectives.sum()), accuracy=accuracy), objectives

        return with_module(estimator.folder, estimator.module, self.threads, job)

    @cached_property
    def optima(self) -> np.ndarray:
        """Ours would warn, and so fail, unless it proved each point."""
        _, objectives = self.fit(OUR_ESTIMATOR.given(tol=OPTIMUM_TOLERANCE))
        return np.asarray(objectives * (1 - OPTIMUM_TOLERANCE))

    @cached_property
    def our_tolerance(self) -> float:
        """The loosest that leaves no point 0.1% above its optimum. None proves less than 1%."""
        for tol in TOLERANCES[1:]:
            if (self.fit(OUR_ESTIMATOR.given(tol=tol))[1] / self.optima).max() <= 1 + MAX_EXCESS:
                return tol
        raise ValueError("our LogisticRegressionCV did not reach the objectives")

    def ours(self) -> Run:
        run, _ = self.fit(OUR_ESTIMATOR.given(tol=self.our_tolerance))
        return replace(run, setting=f"{OURS} at tol {self.our_tolerance:g}")

    @cached_property
    def fastest_rival(self) -> Run:
        """Each solver's tolerance is tightened in the same way."""
        limit = MOST_RATIO * self.ours().seconds
        best, accuracy = None, None
        classes = len(np.unique(self.y))
        factors = self.x.shape[1] * (classes if classes > 2 else 1) <= MOST_WEIGHTS_TO_FACTOR
        for solver in ("newton-cholesky", "newton-cg", "lbfgs")[0 if factors else 1 :]:
            for tol in TOLERANCES[1:]:
                try:
                    run, theirs = self.fit(THEIRS.given(solver=solver, tol=tol, max_iter=100_000), limit)
                except TimeoutError:
                    print(f"  {solver} at tol {tol:g}: stopped after {limit:.3g} s", flush=True)
                    break
                excess, accuracy = (theirs / self.optima).max() - 1, run.accuracy
                print(f"  {solver} at tol {tol:g}: {run.seconds:.3g} s, up to {excess:+.2%}", flush=True)
                if excess <= MAX_EXCESS:
                    best, limit = replace(run, setting=f"{solver} at tol {tol:g}"), run.seconds
                    break
        return best or Run(limit, limit, accuracy=accuracy, setting="a lower bound")


def cv_race(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = PathRace(bench)
    return {OURS: race.ours, SCIKIT_LEARN: lambda: race.fastest_rival}


def cv_defaults(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = PathRace(bench)
    return {OURS: lambda: race.fit(OUR_ESTIMATOR)[0], SCIKIT_LEARN: lambda: race.fit(THEIRS)[0]}
