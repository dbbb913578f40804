"""L1 paths and elastic nets with a free intercept, against adelie, skglm and scikit-learn's saga.

Each contender's tolerance is tightened until every point is within 0.1% of its optimum. A rival is
stopped once a fit takes longer than the best rival's so far, or than a multiple of ours.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, expit

from bench import paths
from bench.jobs import Bench, array_digest
from bench.python_fits import MAX_EXCESS
from bench.python_jobs import OUR_PACKAGE
from bench.results import OURS, Run

PATH_RIVALS, SKGLM, SAGA = "the faster of adelie and skglm", "skglm", "scikit-learn's saga"
PATH_WORKLOADS = ("genes", "fashion", "news")
OPTIMUM_TOLERANCE, MOST_GAP = 1e-5, 1e-4


@dataclass(frozen=True)
class Contender:
    name: str  # in path_worker.py
    folder: Path
    settings: tuple[float, ...]  # from the loosest
    unit: str = "tolerance"
    one_thread: bool = False
    threaded_blas: bool = True


OUR_PATH = Contender("ours", OUR_PACKAGE, (1e-2, 1e-3, 1e-4))
# BLAS's threads only get in the way of adelie's own, and on some machines those slow it down too.
ADELIE = Contender(
    "adelie",
    paths.CACHE / "peers/l1-paths",
    tuple(10.0**-digits for digits in range(1, 10)),
    threaded_blas=False,
)
SERIAL_ADELIE = replace(ADELIE, one_thread=True)
PROX_NEWTON = Contender("skglm", ADELIE.folder, (0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4))
EPOCHS = Contender("saga", paths.ROOT, (2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 30, 50), "max_iter")


@cache
def worker(contender: Contender, threads: int) -> subprocess.Popen[str]:
    """It ends with this process, when its input closes."""
    if not contender.folder.is_dir():
        raise FileNotFoundError(f"{contender.name} is not installed")
    limits = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    limits["OPENBLAS_NUM_THREADS"] = str(threads if contender.threaded_blas else 1)
    return subprocess.Popen(
        [sys.executable, "-m", "bench.path_worker", contender.name],
        cwd=paths.ROOT,
        env=os.environ | limits | {"PYTHONPATH": str(contender.folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def objectives(x: Any, y: Any, costs: Any, ratio: float, weights: Any) -> Any:
    w = weights[:, :-1]
    losses = np.logaddexp(0, -y[:, None] * (x @ w.T + weights[:, -1])).sum(0)
    return costs * losses + ratio * abs(w).sum(1) + (1 - ratio) * (w**2).sum(1) / 2


def dual_values(x: Any, y: Any, costs: Any, ratio: float, weights: Any) -> Any:
    """Lower bounds on the optima, from the rows' chances of error, scaled down until they are feasible."""
    wrong = expit(-y[:, None] * (x @ weights[:, :-1].T + weights[:, -1]))
    sums = wrong[y > 0].sum(0), wrong[y < 0].sum(0)
    wrong *= np.minimum(*sums) / np.where(y[:, None] > 0, *sums)
    pulls = costs * abs(x.T @ (y[:, None] * wrong))
    if ratio == 1:
        wrong /= np.maximum(pulls.max(0), 1)
    price = 0 if ratio == 1 else (np.maximum(pulls - ratio, 0) ** 2).sum(0) / (2 - 2 * ratio)
    return costs * (entr(wrong) + entr(1 - wrong)).sum(0) - price


class PathRace:
    def __init__(self, bench: Bench, ratio: float, choose_costs: Callable[[float], Any]) -> None:
        """choose_costs() is told the largest cost at which all weights of the L1 model are 0."""
        x, y = bench.data.x, bench.data.y
        self.x = x.toarray() if x.nnz > 0.3 * x.shape[0] * x.shape[1] else x
        self.y = np.where(y > (y.min() + y.max()) / 2, 1.0, -1.0)
        self.threads, self.folder, self.ratio = bench.threads, bench.scratch, ratio
        self.costs = choose_costs(2 / abs(self.x.T @ (self.y - self.y.mean())).max())
        np.save(self.folder / "y.npy", self.y)
        if sp.issparse(self.x):
            sp.save_npz(self.folder / "x.npz", self.x, compressed=False)
        else:
            np.save(self.folder / "x.npy", self.x)
        self.optima = self.find_optima()

    def find_optima(self) -> Any:
        """Ours finds them, once, and dual points made here confirm them."""
        saved = (
            paths.CACHE / "data" / f"optima-{array_digest(self.y, self.costs.round(12), self.ratio)[:16]}.npy"
        )
        if not saved.exists():
            self.fit(OUR_PATH, OPTIMUM_TOLERANCE)
            arguments = self.x, self.y, self.costs, self.ratio, np.load(self.folder / "weights.npy")
            found = objectives(*arguments)
            if not (found <= (1 + MOST_GAP) * dual_values(*arguments)).all():
                raise ValueError("our logistic_path did not find the optima")
            saved.parent.mkdir(parents=True, exist_ok=True)
            np.save(saved, found)
        return np.load(saved)

    def fit(self, contender: Contender, setting: float, most_seconds: float = 0) -> Run | None:
        """None if it was stopped."""
        threads = 1 if contender.one_thread else self.threads
        process = worker(contender, threads)
        assert process.stdin and process.stdout
        request = {"folder": str(self.folder), "costs": self.costs.tolist()}
        limits = {"settings": [self.ratio, setting, threads], "most_seconds": most_seconds}
        print(json.dumps(request | limits), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            raise ChildProcessError(f"{contender.name} has failed")
        answer = json.loads(line)
        name = OURS if contender is OUR_PATH else contender.name + " on 1 thread" * contender.one_thread
        return answer and replace(Run(**answer), setting=f"{name} at {contender.unit} {setting:g}")

    def excess(self) -> float:
        """Of the last fit's worst point."""
        weights = np.load(self.folder / "weights.npy")
        if len(weights) < len(self.costs):
            return np.inf
        return float((objectives(self.x, self.y, self.costs, self.ratio, weights) / self.optima).max() - 1)

    def tighten(self, contender: Contender, most_seconds: float = 0) -> tuple[float, Run] | None:
        """The first setting that reaches the goal, or None if a fit outlasts the limit before."""
        for setting in contender.settings:
            if (run := self.fit(contender, setting, most_seconds)) is None:
                print(f"  {contender.name}: stopped after {most_seconds:.3g} s", flush=True)
                return None
            excess = self.excess()
            print(f"  {run.setting}: {run.seconds:.3g} s, {excess:.3%} above the optimum", flush=True)
            if excess <= MAX_EXCESS:
                return setting, run
        raise ValueError(f"{contender.name} did not reach the objectives")

    @cached_property
    def our_entry(self) -> tuple[float, Run]:
        entry = self.tighten(OUR_PATH)
        assert entry
        return entry

    def ours(self) -> Run:
        run = self.fit(OUR_PATH, self.our_entry[0])
        assert run
        return run

    def fastest_of(self, rivals: tuple[Contender, ...], most_ratio: float) -> Callable[[], Run]:
        """Rivals that are still short of the goal after `most_ratio` times our time are left there."""

        @cache
        def winner() -> tuple[Contender, float, Run] | float:
            limit, found = most_ratio * self.our_entry[1].seconds, None
            for rival in rivals:
                if entry := self.tighten(rival, limit):
                    limit, found = entry[1].seconds, (rival, *entry)
            return found or limit

        def run_once() -> Run:
            is_first = winner.cache_info().currsize == 0
            if isinstance(found := winner(), float):
                return Run(found, found, setting=f"a lower bound: not within 0.1% after {found:.3g} s")
            run = found[2] if is_first else self.fit(*found[:2])
            assert run
            return run

        return run_once


def l1_path(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = PathRace(bench, 1, lambda least: least / np.geomspace(0.9, 0.02, 20))
    return {OURS: race.ours, PATH_RIVALS: race.fastest_of((SERIAL_ADELIE, ADELIE, PROX_NEWTON), 6)}


def l1_fit(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = PathRace(bench, 1, lambda least: np.array([10 * least]))
    return {OURS: race.ours, SKGLM: race.fastest_of((PROX_NEWTON,), 20)}


def elastic_net(bench: Bench, _solver: int) -> dict[str, Callable[[], Run]]:
    race = PathRace(bench, 0.5, lambda _least: np.ones(1))
    return {OURS: race.ours, SAGA: race.fastest_of((EPOCHS,), 30)}
