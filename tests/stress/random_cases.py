"""Training problems drawn from a seed: shapes, scales, oddities, solvers, options and placements."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from bench.c_api import SOLVERS, Options
from bench.shapes import uniform_pattern
from bench.workloads import zipf_pattern

REGRESSION = (11, 12, 13)
CRAMMER_SINGER = 4
ONE_CLASS = 21
BY_NEWTON = (0, 1, 2, 7, 11, 12)  # These can run on GPUs and ranks.
FREE_BIAS = (0, 2, 5, 6, 11)


@dataclass
class Case:
    x: sp.csr_matrix
    y: np.ndarray
    solver: int
    options: Options
    bias: float = -1
    threads: int = 1
    placement: str = "cpu"
    traits: list[str] = field(default_factory=list)

    def flags(self):
        options = self.options
        words = f"-s {self.solver} -c {options.c!r} -p {options.p!r} -n {options.nu!r} -m {self.threads}"
        words += f" -e {options.eps!r}" * (options.eps is not None)
        words += f" -B {self.bias!r}" * (self.bias >= 0) + " -R" * options.free_bias
        words += "".join(f" -w{label} {weight!r}" for label, weight in options.class_weights)
        return words.split()

    def __str__(self):
        rows, columns = self.x.shape
        shape = f"{rows} x {columns}, {self.x.nnz} values, {len(set(self.y))} labels"
        return f"{' '.join(self.flags())} on {self.placement}; {shape}; {', '.join(self.traits)}"


class Dice:
    """Notes down the traits that it deals out."""

    def __init__(self, seed):
        self.rng, self.traits = np.random.default_rng(seed), []

    def has(self, trait, chance):
        dealt = self.rng.random() < chance
        self.traits += [trait] * dealt
        return dealt

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def magnitude(self, least, most):
        """Even on a logarithmic scale."""
        return float(f"{np.exp(self.rng.uniform(np.log(least), np.log(most))):.3g}")


def draw_matrix(dice):
    rng = dice.rng
    # Threads and float32 begin at 65,536 values.
    values = dice.magnitude(7e4, 2e5) if dice.has("large", 0.15) else dice.magnitude(4, 1e4)
    length = min(dice.magnitude(1, 200), values / 2)
    rows = 1 if dice.has("one row", 0.01) else int(min(values / length, 20_000))
    if dice.has("dense", 0.35):
        x = sp.csr_matrix(np.ones((rows, max(1, int(length)))))
    else:
        columns = int(length * dice.magnitude(2, 1000))
        lengths = rng.binomial(columns, length / columns, rows).clip(1)
        x = (zipf_pattern if dice.has("zipf", 0.4) else uniform_pattern)(rng, lengths, columns).astype(float)
    if not dice.has("binary", 0.15 * (x.nnz < x.shape[0] * x.shape[1])):
        x.data = rng.uniform(0.05, 1, x.nnz) if dice.has("positive", 0.4) else rng.normal(size=x.nnz)
        x.data /= np.sqrt(length)
    return x


def draw_labels(dice, x, solver):
    rng, rows = dice.rng, x.shape[0]
    classes = 1 if solver in REGRESSION else dice.pick(2, 2, 2, 2, 3, 7)
    scores = x @ rng.normal(size=(x.shape[1], classes))
    scores /= scores.std() or 1
    if not dice.has("separable", 0.25):
        scores += dice.magnitude(0.05, 2) * rng.normal(size=scores.shape)
    if solver in REGRESSION:
        return (dice.magnitude(2, 1000) * (scores[:, 0] + 5 * dice.has("offset", 0.2))).round()
    if dice.has("one class", 0.02):
        return np.full(rows, 3.0)
    scores[:, 0] -= 2 * dice.has("imbalanced", 0.2)
    names = dice.pick((-1, 1), (0, 1), (2, 1)) if classes == 2 else rng.permutation(20)[:classes] - 5
    return np.array(names, float)[scores.argmax(1)]


def roughen(dice, x, y):
    rng, (rows, columns) = dice.rng, x.shape
    if dice.has("unscaled", 0.25):
        x.data *= (10 ** rng.uniform(-2, dice.pick(1, 2, 4), columns))[x.indices]
    if dice.has("heavy rows", 0.1):
        heavy = rng.random(rows) < dice.magnitude(0.003, 0.3)
        x.data *= np.repeat(np.where(heavy, dice.magnitude(10, 1000), 1), np.diff(x.indptr))
    if dice.has("shrunk", 0.05):
        x.data *= dice.magnitude(1e-6, 1e-2)
    if dice.has("empty rows", 0.15):
        x.data *= np.repeat(rng.random(rows) < 0.7, np.diff(x.indptr))
    if dice.has("empty columns", 0.15):
        x.data *= (rng.random(columns) < 0.7)[x.indices]
    x.data[-1] = x.data[-1] or 1
    x.eliminate_zeros()
    if dice.has("duplicate columns", 0.1):
        x = sp.hstack([x, x[:, rng.integers(columns, size=1 + columns // 4)]], format="csr")
    if dice.has("duplicate rows", 0.15):
        again = rng.integers(rows, size=1 + rows // 3)
        labels = rng.permutation(y[again]) if dice.has("conflicting", 0.5) else y[again]
        x, y = sp.vstack([x, x[again]], format="csr"), np.concatenate([y, labels])
    if dice.has("sorted", 0.1):
        order = np.argsort(y, kind="stable")
        x, y = x[order], y[order]
    return x, y


def draw_case(seed):
    dice = Dice(seed)
    solver = dice.pick(*SOLVERS, 0, 1, 2)
    x = draw_matrix(dice)
    x, y = roughen(dice, x, draw_labels(dice, x, solver))
    bias = dice.pick(-1, -1, -1, 1, 1, 0, 10) if solver != ONE_CLASS else -1
    weighs_classes = solver <= 7 and dice.has("class weights", 0.2)
    options = Options(
        c=dice.magnitude(1e-8, 1e8) if dice.has("extreme C", 0.1) else dice.magnitude(0.01, 100),
        eps=dice.pick(None, None, None, None, None, 0.1, 1e-3, 1e-5),
        p=dice.pick(0.1, 0.1, 0, 1, 5),
        nu=dice.pick(0.5, 0.5, 0.05, 0.9),
        free_bias=bias == 1 and solver in FREE_BIAS and dice.has("free bias", 0.4),
        class_weights=((int(y[0]), dice.magnitude(0.1, 20)),) if weighs_classes else (),
    )
    placements = ("gpu", "mix", "rows", "features") if solver in BY_NEWTON else ()
    placement = dice.pick(*["cpu"] * 12, *placements)
    return Case(x, y, solver, options, bias, dice.pick(1, 1, 2, 3, 8), placement, dice.traits)
