"""Synthetic problems, drawn from a seed, with the columns that everyday tables have."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from random_cases import BY_NEWTON, CRAMMER_SINGER, FREE_BIAS, ONE_CLASS, REGRESSION, Case, Dice

from bench.c_api import Options

SOLVERS = (0, 0, 0, 2, 2, 2, 11, 11, 5, 5, 5, 6, 6, 6, 1, 1, 7, 12, 3, 13, 4, 4, 21)


@dataclass
class EverydayCase(Case):
    numeric: int = 0  # The last so many columns.
    row_weights: np.ndarray = field(default_factory=lambda: np.ones(0))  # Whole numbers, or none.


def indicators(dice, rows, columns):
    """One-hot fields, or a bag of flags."""
    rng, length = dice.rng, int(min(dice.magnitude(2, 40), columns / 3))
    if dice.has("one-hot", 0.5):
        size = columns // length
        indices = rng.integers(size, size=(rows, length)) + size * np.arange(length)
    else:
        indices = rng.integers(columns, size=(rows, length))
    x = sp.csr_matrix(
        (np.ones(rows * length), indices.ravel(), np.arange(rows + 1) * length), (rows, columns)
    )
    x.sum_duplicates()
    return x.sign()


def text(dice, rows, columns):
    """Words by Zipf's law, as counts or as tf-idf."""
    length, zipf = int(dice.magnitude(5, 120)), 1 / np.arange(1, columns + 1)
    words = dice.rng.choice(columns, rows * length, p=zipf / zipf.sum())
    x = sp.csr_matrix((np.ones(rows * length), words, np.arange(rows + 1) * length), (rows, columns))
    x.sum_duplicates()
    if dice.has("tf-idf", 0.7):
        x.data *= 1 + np.log((1 + rows) / (1 + np.bincount(x.indices, minlength=columns)))[x.indices]
        x = sp.diags(1 / np.sqrt(x.power(2) @ np.ones(columns))) @ x
    return x.sorted_indices()


def numeric_columns(dice, rows):
    """The columns, and the quantities behind them that the labels may depend on."""
    rng, columns, causes = dice.rng, [], []

    def add(column, cause=None):
        columns.append(column * 1.0)
        causes.append(columns[-1] if cause is None else cause)

    if dice.has("year", 0.35):
        add(rng.integers(2000, 2024, rows))
    if dice.has("age", 0.2):
        add(rng.integers(18, 90, rows))
    if dice.has("timestamps", 0.35):
        unit = 1000 if dice.has("milliseconds", 0.25) else 1
        start = unit * 1_700_000_000 + rng.integers(0, unit * 86400 * dice.pick(1, 30, 365), rows)
        duration = rng.exponential(unit * 3600, rows).round()
        add(start)
        if dice.has("end", 0.6):
            add(start + duration, duration)
            if dice.has("duration", 0.3):
                add(duration)
    if dice.has("prices", 0.35):
        for _ in range(dice.pick(1, 1, 2, 5)):
            price = (dice.magnitude(5, 3e5) * rng.lognormal(0, 1, rows)).round(2)
            add(price * (rng.random(rows) < dice.pick(1, 1, 0.2)))
    if dice.has("refunds", 0.1):  # So few rows have one that a sample may miss them all.
        add((dice.magnitude(100, 1e7) * rng.lognormal(0, 1, rows)).round() * (rng.random(rows) < 3 / rows))
    if dice.has("many measures", 0.1):
        size = rng.lognormal(0, 0.5, rows)
        for _ in range(int(dice.magnitude(10, 100))):
            add((dice.magnitude(1, 1e5) * size * rng.lognormal(0, 0.5, rows)).round(2))
    if dice.has("id", 0.2):
        add(int(dice.magnitude(1, 1e8)) + np.arange(rows), rng.normal(size=rows))
    if columns and dice.has("near duplicate", 0.2):
        twin, error = dice.pick(*columns), rng.normal(size=rows)
        add(twin + dice.magnitude(1e-5, 1e-1) * twin.std() * error, error)
    if len(columns) > 1 and dice.has("sum", 0.25):
        add(columns[0] + columns[-1])
    return np.array(columns).reshape(-1, rows).T, np.array(causes).reshape(-1, rows).T


def draw_labels(dice, sparse, causes, solver):
    rng, rows = dice.rng, sparse.shape[0]
    outputs = (
        3
        if solver not in REGRESSION and dice.has("three classes", 0.8 if solver == CRAMMER_SINGER else 0.1)
        else 1
    )
    causes = np.c_[sparse @ rng.normal(size=(sparse.shape[1], outputs)), causes]
    causes = (causes - causes.mean(0)) / (causes.std(0) + 1e-9)
    scores = causes @ rng.normal(size=(causes.shape[1], outputs))
    if not dice.has("separable", 0.25):
        scores += dice.magnitude(0.1, 2) * rng.logistic(size=(rows, outputs))
    if solver in REGRESSION:
        return dice.magnitude(0.3, 1000) * (scores[:, 0] + 5 * dice.has("offset", 0.3))
    if outputs > 1:
        return scores.argmax(1) * 1.0
    share = dice.magnitude(0.005, 0.05) if dice.has("rare class", 0.25) else rng.uniform(0.2, 0.8)
    return np.where(scores[:, 0] > np.quantile(scores, 1 - share), 1.0, -1.0)


def draw_case(seed):
    dice = Dice(seed)
    solver, columns = dice.pick(*SOLVERS), int(dice.magnitude(10, 20_000))
    # The judge factors a matrix of the shorter side. Threads and float32 begin at 65,536 values.
    side = 300 if solver == CRAMMER_SINGER else 900
    rows = int(dice.magnitude(60, 12_000 if columns <= 0.45 * side else side))
    sparse = (text if dice.has("text", 0.4) else indicators)(dice, rows, columns)
    if dice.has("duplicate columns", 0.15):
        sparse = sp.hstack([sparse, sparse[:, :5]])
    numbers, causes = numeric_columns(dice, rows) if dice.has("numbers", 0.8) else np.ones((2, rows, 0))
    y = draw_labels(dice, sparse, causes, solver)
    bias = -1 if solver == ONE_CLASS else dice.pick(1, 1, 1, -1)
    options = Options(
        c=dice.magnitude(1e-4, 1e6) if dice.has("any C", 0.6) else 1,
        nu=dice.pick(0.5, 0.1, 0.01) if solver == ONE_CLASS else 0.5,
        eps=dice.pick(*[None] * 8, 0.1, 1e-3),
        free_bias=bias == 1 and solver in FREE_BIAS and dice.has("free bias", 0.25),
        class_weights=((1, dice.magnitude(0.1, 50)),)
        if solver <= 7 and dice.has("class weights", 0.15)
        else (),
    )
    weights = dice.rng.integers(4, size=rows * dice.has("row weights", 0.1 * (solver != ONE_CLASS)))
    weights[np.unique(y, return_index=True)[1][: 3 * bool(len(weights))]] = 1  # No class drops out.
    placements = ("gpu", "mix", "rows", "features") if solver in BY_NEWTON and rows < 2000 else ()
    x = sp.hstack([sparse, numbers], format="csr")
    x.sort_indices()
    threads, placement = dice.pick(1, 1, 2, 3, 8), dice.pick(*["cpu"] * 24, *placements)
    return EverydayCase(
        x, y, solver, options, bias, threads, placement, dice.traits, numbers.shape[1], weights
    )
