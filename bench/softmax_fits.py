"""LogisticRegression.fit of many classes, with an intercept: ours against scikit-learn's and intelex's."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from bench import paths
from bench.jobs import Bench
from bench.python_fits import OPTIMUM_TOLERANCE, OUR_ESTIMATOR, RIVALS, Estimator, Fit, Race, intelex
from bench.results import OURS, Run

SCIKIT_LEARN = "scikit-learn"
MOST_RATIO = 4  # A rival that is still short of the goal after this many times our time is left there.
ITERATIONS_RESOLUTION = 1.1


def certify_softmax(x: Any, y: np.ndarray, model: Any, cost: float) -> tuple[float, float]:
    """The objective of an estimator with a free intercept, and half the square of its gradient's norm."""
    w = np.asarray(model.coef_, np.float64)
    own = np.arange(len(y)), np.searchsorted(model.classes_, y)
    logs = log_softmax(x @ w.T + model.intercept_, axis=1)
    slopes = cost * np.exp(logs)
    slopes[own] -= cost
    squares = ((w + slopes.T @ x) ** 2).sum() + (slopes.sum(0) ** 2).sum()
    return float((w**2).sum() / 2 - cost * logs[own].sum()), float(squares / 2)


class SoftmaxRace(Race):
    """Tolerances overshoot by minutes here, so the rivals are held to a number of iterations instead."""

    DENSE_SHARE = 0

    def __init__(self, bench: Bench, **settings: Any) -> None:
        self.cost = settings.get("C", 1)
        super().__init__(bench, settings=settings)

    def objective(self, model: Any) -> float:
        return certify_softmax(self.x, self.y, model, self.cost)[0]

    def find_optimum(self, module: Any) -> float:
        x = self.x.astype(np.float64)
        model = module.LogisticRegression(tol=OPTIMUM_TOLERANCE, **self.settings).fit(x, self.y)
        objective, gap = certify_softmax(x, self.y, model, self.cost)
        if not gap <= OPTIMUM_TOLERANCE * objective:
            raise ValueError("our LogisticRegression did not find the optimum")
        return objective - gap

    def fastest_rival(self) -> Run:
        if self.best_fit.reaches_goal:
            return self.time(self.best_fit.estimator)
        remark = f"a lower bound: no rival was within 0.1% after {self.best_fit.run.seconds:.3g} s"
        return replace(self.best_fit.run, objective=None, setting=remark)

    @cached_property
    def best_fit(self) -> Fit:
        """The quickest that reached the goal, unless a rival was left short of it even sooner."""
        limit, fits = MOST_RATIO * self.ours().seconds, []
        for solver in ("newton-cg", "lbfgs"):
            for rival in (Estimator(SCIKIT_LEARN, paths.ROOT, "sklearn.linear_model"), intelex(self.threads)):
                named = replace(rival, name=f"{rival.name}'s {solver}").given(solver=solver, tol=1e-12)
                try:
                    fit = self.in_child(named, partial(self.iterate, estimator=named, most_seconds=limit))
                except (FileNotFoundError, ChildProcessError) as error:
                    print(f"  {named.name}: {error}", flush=True)
                    continue
                excess = (fit.run.objective or 0) / self.goal - 1
                print(f"  {named.name}: {fit.run.seconds:.3g} s, {excess:+.2%} from the goal", flush=True)
                if fit.reaches_goal or fit.run.seconds >= limit:
                    fits.append(fit)
                    limit = min(limit, fit.run.seconds)
        if not fits:
            raise ValueError("no rival reached the objective")
        return min(fits, key=lambda fit: fit.run.seconds)

    def iterate(self, module: Any, estimator: Estimator, most_seconds: float) -> Fit:
        """About the shortest fit that reaches the goal, or one that outlasts the limit or ends itself."""
        # Newton's steps grow dearer as it goes.
        growth = 1.4 if estimator.settings["solver"] == "newton-cg" else 8
        too_few, count, enough = 0, 4, None
        while True:
            fit = self.fit(module, estimator.given(max_iter=count))
            if fit.reaches_goal:
                enough = replace(fit, iterations=count)
            elif enough is None and (fit.run.seconds >= most_seconds or fit.iterations < count):
                return fit
            else:
                too_few = count
            if enough is None:
                count = math.ceil(count * min(growth, ITERATIONS_RESOLUTION * most_seconds / fit.run.seconds))
            elif enough.iterations <= max(too_few + 1, too_few * ITERATIONS_RESOLUTION):
                return enough
            else:
                count = (too_few + enough.iterations) // 2


def softmax_race(bench: Bench, _solver: int, cost: float) -> dict[str, Callable[[], Run]]:
    race = SoftmaxRace(bench, C=cost, max_iter=100_000)
    return {OURS: race.ours, RIVALS: race.fastest_rival}


def softmax_defaults(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = SoftmaxRace(bench)
    theirs = Estimator(SCIKIT_LEARN, paths.ROOT, "sklearn.linear_model")
    return {each.name: partial(race.time_as_it_is, each) for each in (OUR_ESTIMATOR, theirs)}
