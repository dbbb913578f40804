"""Percolator's learning, step by step and as plainly as NumPy allows, for `rescore` to be compared with."""

from dataclasses import dataclass, field

import numpy as np
from rescore_support import FIRST_FEATURE, Table
from threadpoolctl import threadpool_limits


def q_values(scores: np.ndarray, target: np.ndarray, added_decoys: int = 1) -> np.ndarray:
    def at_or_above(some: np.ndarray) -> np.ndarray:
        return len(some) - np.searchsorted(np.sort(some), scores)

    fdr = np.minimum(
        1, (at_or_above(scores[~target]) + added_decoys) / np.maximum(at_or_above(scores[target]), 1)
    )
    order = np.argsort(scores)
    q = np.empty(len(scores))
    q[order] = np.minimum.accumulate(fdr[order])
    return q


def scramble(x: int) -> int:
    for _ in range(2):
        x = (x ^ x >> 16) * 0x45D9F3B % 2**32
    return x ^ x >> 16


def deal_folds(scans: list[int], state: int) -> np.ndarray:
    rows = len(scans)
    room = [0, (rows - rows // 3) // 2, rows // 3]
    room[0] = rows - sum(room)
    folds, last_scan = np.empty(rows, int), None
    for row in sorted(range(rows), key=lambda row: (scramble(scans[row]) << 1) % 2**32):
        while scans[row] != last_scan:
            state = state * 279470273 % 4294967291
            if room[state % 3] > 0:
                last_scan = scans[row]
        folds[row] = state % 3
        room[state % 3] -= 1
    return folds


def fit_svm(x: np.ndarray, y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    def objective(w: np.ndarray) -> float:
        return w @ w + costs @ np.maximum(0, 1 - y * (x @ w)) ** 2

    w = np.zeros(x.shape[1])
    while True:
        inside = y * (x @ w) < 1
        weighted = x[inside].T * costs[inside]
        step = np.linalg.solve(np.eye(len(w)) + weighted @ x[inside], weighted @ y[inside]) - w
        if np.array_equal(y * (x @ (w + step)) < 1, inside):
            return w + step
        while objective(w + step) > objective(w):
            step /= 2
        w += step


@dataclass
class Method:
    seed: int = 1
    rounds: int = 10
    initial_fdr: float = 0.01
    train_fdr: float = 0.01
    test_fdr: float = 0.01
    costs: list[tuple[float, float]] = field(default_factory=list)
    unit_range: bool = False
    start: int | None = None  # A feature, from 1, with its sign.
    best_positive: bool = False
    sized_cost: bool = False  # As by default, and not with Percolator's folds.

    def count(self, scores: np.ndarray, target: np.ndarray, fdr: float) -> int:
        return np.sum(target & (q_values(scores, target, 0) < fdr))

    def train(self, x: np.ndarray, target: np.ndarray, scans: np.ndarray, balance: float) -> np.ndarray:
        units = np.eye(x.shape[1])
        starts = [sign * unit for unit in units[:-1] for sign in (-1, 1)]
        if self.start:
            starts = [np.sign(self.start) * units[abs(self.start) - 1]]
        w = max(starts, key=lambda w: self.count(x @ w, target, self.initial_fdr))
        costs = self.costs or [(c, c * balance * ratio) for c in (10, 1, 0.1) for ratio in (1, 3, 10)]
        for number in range(self.rounds):
            positive = target & (
                q_values(x @ w, target, 0) <= (self.train_fdr if number else self.initial_fdr)
            )
            if self.best_positive:
                positive &= [
                    score == (x @ w)[positive & (scans == scan)].max(initial=-np.inf)
                    for score, scan in zip(x @ w, scans, strict=True)
                ]
            if self.sized_cost:
                cost = min(1, positive.sum() / (100 * (x.shape[1] - 1)))
                costs = [(cost, cost * balance * ratio) for ratio in (1, 3, 10)]
            used = positive | ~target
            y = np.where(target[used], 1, -1)
            models = [fit_svm(x[used], y, np.where(y > 0, *pair)) for pair in costs]
            w = max(reversed(models), key=lambda w: self.count(x @ w, target, self.test_fdr))
        return w

    @threadpool_limits.wrap(1)  # BLAS's threads only slow such small products down.
    def scores(self, pin: Table) -> np.ndarray:
        x = np.array([row[FIRST_FEATURE:-2] for row in pin[1:]], float)
        x = (x - x.min(0)) / np.ptp(x, axis=0) if self.unit_range else (x - x.mean(0)) / x.std(0)
        x = np.column_stack([x, np.ones(len(x))])
        target = np.array([row[1] == "1" for row in pin[1:]])
        scans = np.array([row[2] for row in pin[1:]], int)
        folds = deal_folds(scans.tolist(), self.seed)
        merged = np.empty(len(x))
        for held in (folds == fold for fold in range(3)):
            scores = x[held] @ self.train(
                x[~held], target[~held], scans[~held], target.sum() / (~target).sum()
            )
            decoys = -np.sort(-scores[~target[held]])
            median = decoys[len(decoys) // 2 - 1]
            passed = (q_values(scores, target[held]) < self.train_fdr) & (scores >= median)
            zero = scores[passed].min(initial=scores.max())
            merged[held] = (scores - zero) / (zero - median)
        return merged
