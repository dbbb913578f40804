"""The optimum of a linear model's objective in float64, by Newton's method with direct solves.

It shares no code with the product. Kinks are rounded off, less and less. Whatever it returns is the true
objective of some weights, and so never below the optimum.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, cho_factor, cho_solve, solve_triangular
from scipy.special import expit, logsumexp, softmax


def rounded_size(t, width):
    """About |t|, and its two derivatives."""
    size = np.sqrt(t * t + width * width)
    return (size, t / size, width * width / size**3) if width else (size, np.sign(t), 0 * t)


@dataclass
class Objective:
    sparse: sp.csr_matrix
    numeric: np.ndarray  # The columns of any size, which follow the sparse ones.
    target: np.ndarray
    cost: np.ndarray
    solver: int
    insensitivity: float = 0.1
    free_bias: bool = False

    def losses(self, scores, width):
        """Each row's cost times loss, slope and curvature."""
        y = self.target
        if self.solver in (0, 6, 7):
            wrong = expit(-y * scores)
            return self.cost * np.array([np.logaddexp(0, -y * scores), -y * wrong, wrong * expit(y * scores)])
        sides = [(-y, 1 - y * scores)]
        if self.solver > 7:
            sides = [(sign, sign * (scores - y) - self.insensitivity) for sign in (1, -1)]
        total = 0
        for sign, excess in sides:
            size, slope, curvature = rounded_size(excess, width if self.solver in (3, 13) else 0)
            part, slope = (excess + size) / 2, sign * (1 + slope) / 2
            plain, squared = [part, slope, curvature / 2], [part**2, 2 * part * slope, 2 * slope**2]
            total += np.array(plain if self.solver in (3, 13) else squared)
        return self.cost * total

    def penalties(self, w, width):
        terms = np.array(rounded_size(w, width) if self.solver in (5, 6) else [w * w / 2, w, 1 + 0 * w])
        terms[:, -1] *= not self.free_bias
        return terms

    def scores(self, w):
        light = self.sparse.shape[1]
        return self.sparse @ w[:light] + (self.numeric.astype(np.longdouble) @ w[light:]).astype(float)

    def value(self, w, width=0):
        return self.losses(self.scores(w), width)[0].sum() + self.penalties(w, width)[0].sum()


@dataclass
class CrammerSinger(Objective):
    """Each row stands once for each pair of outputs, whose difference of scores it gives."""

    pairs: np.ndarray = None  # By pair and output: 1, -1 and zeros.

    @classmethod
    def of(cls, sparse, numeric, own_output, cost, outputs):
        unit = np.eye(outputs)
        pairs = np.array([unit[a] - unit[b] for a, b in combinations(range(outputs), 2)])
        return cls(sp.kron(sparse, pairs, "csr"), np.kron(numeric, pairs), own_output, cost, 4, pairs=pairs)

    def losses(self, scores, width):
        outputs = self.pairs.shape[1]
        scores = scores.reshape(len(self.cost), -1) @ self.pairs / outputs
        own = self.target[:, None] == np.arange(outputs)
        bids = scores - scores[own][:, None] + ~own
        if not width:
            return np.array([self.cost * bids.max(1)])
        shares = softmax(bids / width, axis=1)
        first, second = self.pairs.argmax(1), self.pairs.argmin(1)
        slopes = shares[:, first] * own[:, second] - shares[:, second] * own[:, first]
        values = width * logsumexp(bids / width, axis=1, keepdims=True) / len(first) + 0 * slopes
        curvatures = shares[:, first] * shares[:, second] / width
        return (self.cost[:, None] * np.array([values, slopes, curvatures])).reshape(3, -1)


def light_solver(x, curvature, diagonal):
    """Solves with x' curvature x + diagonal, by factoring a matrix of x's shorter side."""
    x = (sp.diags(np.sqrt(curvature)) @ x)[curvature > 0]
    if x.shape[1] <= x.shape[0]:
        matrix = (x.T @ x).toarray()
        factor = cho_factor(matrix + np.diag(diagonal + 1e-13 * matrix.diagonal()), check_finite=False)
        return lambda b: cho_solve(factor, b, check_finite=False)
    diagonal = diagonal + 1e-11 * (x.power(2).T @ np.ones(x.shape[0]))
    scaled = x @ sp.diags(1 / diagonal)
    factor = cho_factor((scaled @ x.T).toarray() + np.eye(x.shape[0]), check_finite=False)
    return lambda b: b / diagonal[:, None] - scaled.T @ cho_solve(factor, scaled @ b, check_finite=False)


def newton_step(problem, w, width):
    """The numeric columns are whitened, and solved for through their Schur complement."""
    x, light, count = problem.sparse, problem.sparse.shape[1], problem.numeric.shape[1]
    _, slope, curvature = problem.losses(problem.scores(w), width)
    _, pull, stiffness = problem.penalties(w, width)
    weighted = np.r_[problem.numeric * curvature[:, None] ** 0.5, np.diag((stiffness[light:] + 1e-12) ** 0.5)]
    basis = solve_triangular(np.linalg.qr(weighted, mode="r"), np.eye(count)) if count else np.eye(0)
    white = (problem.numeric.astype(np.longdouble) @ basis).astype(float)
    gradient, white_gradient = x.T @ slope + pull[:light], white.T @ slope + basis.T @ pull[light:]
    cross = x.T @ (white * curvature[:, None])
    solved = light_solver(x, curvature, stiffness[:light])(np.c_[gradient, cross])
    schur = (1 + 1e-12) * np.eye(count) - cross.T @ solved[:, 1:]
    white_step = -np.linalg.solve(schur, white_gradient - cross.T @ solved[:, 0])
    step = -solved[:, 0] - solved[:, 1:] @ white_step
    return np.r_[step, basis @ white_step], -(gradient @ step + white_gradient @ white_step)


def descend(problem, w, width, most_steps, precision):
    for _ in range(most_steps):
        try:
            step, decrease = newton_step(problem, w, width)
        except LinAlgError:
            break
        now = problem.value(w, width)
        if not decrease > precision * now:
            break
        lengths = 0.4 ** np.arange(25)
        length = next((t for t in lengths if problem.value(w + t * step, width) < now - t * decrease / 10), 0)
        if length == 0:
            break
        w = w + length * step
    return w


def least_objective(problem, start, most_steps=30):
    if problem.solver not in (3, 4, 5, 6, 13):
        return problem.value(descend(problem, start, 0, most_steps, 1e-10))
    # The widths are such that rounding off costs about these shares of the objective.
    w, least = start, problem.value(start)
    kinks = len(w) if problem.solver in (5, 6) else problem.cost.sum()
    for share in (1e-1, 1e-2, 1e-3, 1e-4, 1e-5):
        w = descend(problem, w, share * least / kinks, most_steps // 5, share / 10)
        least = min(least, problem.value(w))
    return least
