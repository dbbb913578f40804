"""Elastic nets, warm starts and paths, against SciPy's L-BFGS-B and scikit-learn's saga."""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from python_support import examples
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file

from bench import paths
from bench.certify import read_model
from liblinear_gpu import LogisticRegression, logistic_path
from liblinear_gpu.liblinearutil import train

pytestmark = pytest.mark.filterwarnings("error")
TRAIN = paths.BUILD / "bin" / "train"


@dataclass
class Objective:
    x: np.ndarray  # with a last column of ones
    y: np.ndarray  # -1 or 1
    cost: float
    ratio: float
    solver: int = 6
    free_bias: bool = True

    def smooth_part(self, w):
        margins = self.y * (self.x @ w)
        short = np.maximum(1 - margins, 0)
        logistic = np.logaddexp(0, -margins), -expit(-margins)
        losses, slopes = logistic if self.solver == 6 else (short**2, -2 * short)
        ridge = (1 - self.ratio) * self.penalised() * w
        return self.cost * losses.sum() + ridge @ w / 2, self.cost * (self.y * slopes) @ self.x + ridge

    def penalised(self):
        return np.r_[np.ones(self.x.shape[1] - 1), not self.free_bias]

    def value(self, w):
        return self.smooth_part(w)[0] + self.ratio * self.penalised() @ abs(w)

    def minimum(self):
        """Each weight is the difference of two that are not negative, in units that suit its column."""
        prices, units = self.ratio * self.penalised(), 1 / (1 + self.x.std(0))

        def both(parts):
            plus, minus = parts.reshape(2, -1) * units
            value, gradient = self.smooth_part(plus - minus)
            gradients = np.array([prices + gradient, prices - gradient]) * units
            return value + prices @ (plus + minus), gradients.ravel()

        size, options = 2 * len(units), {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 400}
        found = minimize(both, np.zeros(size), jac=True, bounds=[(0, None)] * size, options=options)
        return np.subtract(*found.x.reshape(2, -1)) * units


def table(shape):
    """One for each way in which the solver stores X, and one with a heavy column."""
    sizes = {"wide": (60, 200, 1), "long": (700, 170, 0.7), "sparse": (150, 420, 0.04)}
    rows, columns, filled = sizes.get(shape, (200, 12, 1))
    rng = np.random.default_rng(len(shape))
    x = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))) * (
        rng.random((rows, columns)) < filled
    )
    y = np.where(x[:, ::2] @ rng.normal(size=columns // 2) + rng.logistic(size=rows) > 0.5, 1.0, -1.0)
    if shape == "heavy":
        x[:, 0] *= 1e5
    return x, y


def with_ones(x):
    return np.c_[x, np.ones(len(x))]


@pytest.mark.parametrize("shape", ["tall", "wide", "long", "sparse", "heavy"])
@pytest.mark.parametrize("solver", [5, 6])
@pytest.mark.parametrize(("ratio", "free_bias"), [(0.5, True), (0.95, False), (1e-6, True), (0.1, False)])
def test_an_elastic_net_ends_with_a_true_proof(shape, solver, ratio, free_bias):
    x, y = table(shape)
    problem = Objective(with_ones(x), y, 0.7, ratio, solver, free_bias)
    least = problem.value(problem.minimum())
    for tolerance in (0.01, 1e-6):
        flags = f"-q -s {solver} -c 0.7 --l1-ratio {ratio} -e {tolerance} -B 1" + " -R" * free_bias
        model = train(y, sp.csr_matrix(x), flags)
        value, report = problem.value(np.r_[model.get_decfun()]), model.report
        assert report.converged and report.objective == pytest.approx(value, rel=1e-6)
        assert value - report.gap <= least * (1 + 1e-12) and report.gap <= tolerance * value


def test_the_estimator_finds_the_weights_and_zeros_of_saga():
    x, y = examples()
    settings = {"C": 0.05, "l1_ratio": 0.6, "tol": 1e-9, "max_iter": 10_000}
    theirs = sklearn.linear_model.LogisticRegression(solver="saga", **settings).fit(x.toarray(), y)
    ours = LogisticRegression(penalty="elasticnet", **settings).fit(x, y)
    np.testing.assert_allclose(
        np.c_[ours.coef_, ours.intercept_], np.c_[theirs.coef_, theirs.intercept_], 1e-5
    )
    assert 0 < np.count_nonzero(ours.coef_) < x.shape[1]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": None, "l1_ratio": 0.5}, {"C": np.inf}),
    ],
)
def test_a_penalty_overrides_a_ratio_with_a_warning(given, meant):
    x, y = examples(600)
    with pytest.warns(UserWarning, match="l1_ratio"):
        model = LogisticRegression(**given).fit(x, y)
    np.testing.assert_allclose(model.coef_, LogisticRegression(**meant).fit(x, y).coef_, atol=1e-3)


@pytest.mark.parametrize(("ratio", "saved_as"), [(0.3, "L1R_LR"), (0, "L2R_LR")])
def test_the_program_saves_each_class_against_the_rest_in_liblinears_format(ratio, saved_as, tmp_path):
    x, y = examples(classes=3)
    dump_svmlight_file(x, y, str(tmp_path / "data"), zero_based=False)
    flags = f"-q -s 6 -B 1 -e 1e-7 --l1-ratio {ratio} --report report data model"
    subprocess.run([TRAIN, *flags.split()], cwd=tmp_path, check=True)
    model = read_model(tmp_path / "model")
    assert (tmp_path / "model").read_text().startswith(f"solver_type {saved_as}\n")
    assert json.loads((tmp_path / "report").read_text())["converged"]
    for label, w in zip(model.labels, model.w.T, strict=True):
        problem = Objective(with_ones(x.toarray()), np.where(y == label, 1, -1), 1, ratio, free_bias=False)
        np.testing.assert_allclose(w, problem.minimum(), atol=1e-4)


@pytest.mark.parametrize("flags", ["-s 6 --l1-ratio 1.5", "-s 5 --l1-ratio nan", "-s 0 --l1-ratio 0.5"])
def test_a_ratio_that_means_nothing_is_refused(flags):
    done = subprocess.run([TRAIN, *flags.split(), paths.ROOT / "examples/train.svm"], capture_output=True)
    assert done.returncode != 0 and b"ratio" in done.stderr
    with pytest.raises(ValueError, match="ratio"):
        train(*examples()[::-1], flags)


@pytest.mark.parametrize("shape", ["tall", "wide", "long", "sparse", "heavy"])
@pytest.mark.parametrize(("ratio", "solver"), [(1, "lbfgs"), (1, "liblinear"), (0.5, "lbfgs"), (0, "lbfgs")])
def test_every_point_of_a_path_has_a_true_proof(shape, ratio, solver):
    x, y = table(shape)
    costs = np.geomspace(0.004, 0.3, 12)[np.random.default_rng(0).permutation(12)]
    path = logistic_path(x, y, costs, l1_ratio=ratio, solver=solver, tol=1e-3)
    for place, cost in enumerate(costs):
        problem = Objective(with_ones(x), y, cost, ratio, free_bias=solver != "liblinear")
        report = path.reports[place]
        value = problem.value(np.r_[path.coefs[place, 0], path.intercepts[place]])
        assert report.converged and report.objective == pytest.approx(value, rel=1e-5)
        if place % 4 == 0:
            assert value - report.gap <= problem.value(problem.minimum()) and report.gap <= 1e-3 * value


@pytest.mark.parametrize("sparse", [False, True])
def test_screening_leaves_no_gradient_above_the_penalty(sparse):
    """Columns of very different sizes, with outliers that make their one-byte copies coarse."""
    rng = np.random.default_rng(1)
    x = rng.standard_t(2, (150, 900)).clip(-30, 30) * rng.uniform(0.02, 0.5, 900)
    x *= rng.random(x.shape) < (0.1 if sparse else 1)
    y = np.sign(x[:, :200].sum(1))
    path = logistic_path(x, y, 40, tol=1e-6, n_jobs=2)
    for cost, [w], [intercept] in zip(path.Cs, path.coefs, path.intercepts, strict=True):
        gradient = Objective(with_ones(x), y, cost, 1).smooth_part(np.r_[w, intercept])[1][:-1]
        assert abs(gradient).max() < 1.001
        np.testing.assert_allclose(gradient[w != 0], -np.sign(w[w != 0]), atol=1e-3)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_path_on_long_and_rare_columns_meets_the_conditions_of_optimality(threads):
    """Threads share the long ones, and the rare ones are screened by their 1-norms."""
    rng = np.random.default_rng(2)
    parts = [sp.random(20_000, count, share, random_state=rng) for count, share in ((4, 0.8), (450, 0.003))]
    x = sp.hstack(parts, format="csr")
    y = np.sign(x @ rng.normal(size=454) + rng.logistic(size=20_000))
    path = logistic_path(x, y, np.geomspace(0.01, 0.5, 14), tol=1e-5, n_jobs=threads)
    for cost, [w], [intercept] in zip(path.Cs, path.coefs, path.intercepts, strict=True):
        gradient = x.T @ (-cost * y * expit(-y * (x @ w + intercept)))
        assert abs(gradient).max() < 1.002
        np.testing.assert_allclose(gradient[w != 0], -np.sign(w[w != 0]), atol=2e-3)
    assert np.count_nonzero(path.coefs[-1]) > 50


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {}),
        (2, {"fit_intercept": False, "l1_ratio": 0.3, "class_weight": "balanced"}),
        (3, {"solver": "liblinear", "intercept_scaling": 0.1, "class_weight": {0: 3}}),
    ],
)
def test_a_path_begins_where_the_first_weight_leaves_zero(classes, settings):
    x, y = examples(classes=classes)
    weights = np.random.default_rng(0).random(len(y))
    first = logistic_path(x, y, 1, sample_weight=weights, **settings).Cs[0]
    path = logistic_path(x, y, [0.99 * first, 1.01 * first], sample_weight=weights, tol=1e-8, **settings)
    assert not path.coefs[0].any() and path.coefs[1].any()


@pytest.mark.parametrize("settings", [{"l1_ratio": 0}, {"l1_ratio": 1, "solver": "liblinear"}])
def test_a_path_of_several_classes_has_the_estimators_models(settings):
    x, y = examples(classes=3)
    names = np.array(["c", "a", "b"])[y.astype(int)]
    path = logistic_path(x, names, [1, 0.01, 0.1, 0.1], tol=1e-8, **settings)
    for cost, coef, intercept in zip(path.Cs, path.coefs, path.intercepts, strict=True):
        alone = LogisticRegression(C=cost, tol=1e-8, **settings).fit(x, names)
        np.testing.assert_allclose(np.c_[coef, intercept], np.c_[alone.coef_, alone.intercept_], atol=1e-4)
    assert path.classes.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("costs", [0, [], [1, -1], [np.nan], [[1]], "many"])
def test_a_path_refuses_costs_that_mean_nothing(costs):
    with pytest.raises(ValueError, match="Cs must be"):
        logistic_path(*examples(), costs)


def test_a_warm_start_saves_iterations_and_a_bad_one_does_no_harm():
    x, y = table("wide")
    model = LogisticRegression(l1_ratio=1, warm_start=True).fit(x, y)
    cold, objective = model.n_iter_[0], model.report_.objective
    assert model.set_params(C=1.05).fit(x, y).n_iter_[0] < cold / 2
    model.coef_ = model.coef_ + 1e200
    assert model.set_params(C=1).fit(x, y).report_.objective == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize("solver", [5, 6])
def test_the_program_searches_for_a_cost_and_starts_from_a_model(solver, tmp_path):
    x, y = table("tall")
    x[:, 1] = 0.002 * y * (np.arange(len(y)) % 20 > 0)  # It counts only at large costs.
    x[:, ::2] = np.random.default_rng(0).normal(size=(len(y), 6))
    dump_svmlight_file(x, y, str(tmp_path / "data"), zero_based=False)

    def report(flags):
        command = [TRAIN, *f"-q -s {solver} --report report {flags}".split()]
        subprocess.run(command, cwd=tmp_path, check=True)
        return json.loads((tmp_path / "report").read_text())

    best = report("-C data")["search"]["best"]["accuracy"]
    assert best > 0.9 and best > report("-v 5 -c 0.1 data")["cross_validation"]["accuracy"]
    cold, warm = report("-e 1e-4 data first"), report("-i first data second")
    assert warm["converged"] and warm["iterations"] <= 1 < cold["iterations"]
    assert warm["objective"] == pytest.approx(cold["objective"], rel=1e-3)
