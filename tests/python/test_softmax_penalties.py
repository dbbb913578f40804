"""Softmax under L1 and elastic-net penalties, and logistic regression without a penalty."""

import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from python_support import examples
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from test_softmax import everyday_problem, optimum

from bench import paths
from bench.certify import read_model
from liblinear_gpu import LogisticRegression, LogisticRegressionCV, logistic_path

pytestmark = pytest.mark.filterwarnings("error")


def elastic_objective(x, y, w, b, costs, ratio):
    loss = -costs @ log_softmax(x @ w.T + b, axis=1)[np.arange(len(y)), y]
    return loss + ratio * abs(w).sum() + (1 - ratio) * (w**2).sum() / 2


def lowest_found(x, y, w, b, costs, ratio, has_intercept):
    """L-BFGS-B goes on from these weights, on their positive and negative parts and on scaled columns."""
    centre = x.mean(0) * has_intercept
    scale = np.maximum(np.sqrt(((x - centre) ** 2).mean(0)), 1)
    z, size = (x - centre) / scale, w.size

    def value(v):
        up, down = v[:size].reshape(w.shape), v[size : 2 * size].reshape(w.shape)
        scores, own = z @ (up - down).T + v[2 * size :], (up - down) / scale
        slopes = (softmax(scores, axis=1) - np.eye(len(w))[y]) * costs[:, None]
        smooth = slopes.T @ z + (1 - ratio) * own / scale
        found = -costs @ log_softmax(scores, axis=1)[np.arange(len(y)), y] + (1 - ratio) * (own**2).sum() / 2
        parts = ratio / scale + smooth, ratio / scale - smooth, slopes.sum(0) * has_intercept
        return found + ratio * ((up + down) / scale).sum(), np.concatenate([each.ravel() for each in parts])

    start = np.r_[np.maximum(w * scale, 0).ravel(), np.maximum(-w * scale, 0).ravel(), b + w @ centre]
    bounds = [(0, None)] * 2 * size + [(None, None)] * len(w)
    return minimize(value, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "maxiter": 150}).fun


@pytest.mark.parametrize("seed", [*range(24), 385, 540, 670, 717, 1212, 1908])  # Those have timestamps.
def test_the_gap_under_an_l1_penalty_is_true_and_within_the_tolerance(seed):
    x, y, weights, cost, tolerance = everyday_problem(seed)
    cost, ratio, has_intercept = cost if seed > 24 else min(cost, 100), [1, 0.3][seed // 2 % 2], seed % 3 > 0
    model = LogisticRegression(C=cost, l1_ratio=ratio, tol=tolerance, fit_intercept=has_intercept)
    model.fit(sp.csr_matrix(x) if seed % 2 else x, y, weights)
    point = x, y, model.coef_, model.intercept_ + np.zeros(y.max() + 1), cost * weights, ratio
    reached = elastic_objective(*point)
    assert model.report_.objective == pytest.approx(reached, rel=1e-7)
    assert reached - lowest_found(*point, has_intercept) <= model.report_.gap + 1e-9 * reached
    assert model.report_.gap <= tolerance * reached


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_l1_softmax_has_the_weights_and_the_zeros_of_saga(ratio):
    x, y = examples(classes=5)
    settings = {"C": 0.2, "l1_ratio": ratio, "tol": 1e-10, "solver": "saga", "max_iter": 10_000}
    theirs = sklearn.linear_model.LogisticRegression(**settings).fit(x.toarray(), y)
    ours = LogisticRegression(**settings).fit(x, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(x), abs=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("scales", [1, np.geomspace(1e-7, 1e7, 12)], ids=["even", "uneven"])
@pytest.mark.parametrize("settings", [{"C": np.inf}, {"penalty": None, "l1_ratio": 1}])
def test_no_penalty_gives_the_likeliest_model(classes, scales, settings):
    x, y = examples(600, classes=classes)
    x, y, ones = x.toarray(), y.astype(int), np.ones(600)
    model = LogisticRegression(**settings).fit(x * scales, y)
    loss, best = optimum(np.c_[x, ones], y, ones, np.zeros(13))
    assert model.predict_proba(x * scales) == pytest.approx(
        softmax(np.c_[x, ones] @ best.T, axis=1), abs=2e-3
    )
    assert model.report_.objective == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(("rows", "message"), [(100, "the classes are separable"), (150, "partly separable")])
def test_no_penalty_warns_of_separable_classes(rows, message):
    x, y = (each[:rows] for each in load_iris(return_X_y=True))
    with pytest.warns(ConvergenceWarning, match=message):
        model = LogisticRegression(C=np.inf).fit(x, y)
    assert model.score(x, y) > 0.97


@pytest.mark.parametrize("row", range(12))
def test_no_penalty_warns_of_a_column_that_separates_one_row(row):
    x, y = examples(150, 5, classes=2 + row % 2, seed=row)
    with pytest.warns(ConvergenceWarning, match="partly separable"):
        LogisticRegression(C=np.inf).fit(np.c_[x.toarray(), np.arange(150) == row], y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_list_of_costs_may_hold_infinity(classes):
    x, y = examples(600, classes=classes)
    costs = [np.inf, 0.01, 0.1]
    path = logistic_path(x, y, costs, tol=1e-7)
    for cost, coef in zip(costs, path.coefs, strict=True):
        assert coef == pytest.approx(
            LogisticRegression(C=cost, l1_ratio=1, tol=1e-7).fit(x, y).coef_, abs=2e-3
        )
    search = LogisticRegressionCV(Cs=[1e-6, np.inf], cv=3, tol=1e-7, use_legacy_attributes=False).fit(x, y)
    assert np.isinf(search.C_) and search.coef_ == pytest.approx(path.coefs[0], abs=2e-3)
    first_split = np.sort(next(StratifiedKFold(3).split(x, y))[0])
    alone = LogisticRegression(C=np.inf, tol=1e-7).fit(x[first_split], y[first_split])
    assert search.coefs_paths_[0, 0, 1, :, :-1] == pytest.approx(alone.coef_, abs=2e-3)


def test_an_infinite_cost_in_a_list_warns_of_separable_classes():
    with pytest.warns(ConvergenceWarning, match="1 of 2 fits.*separable"):
        logistic_path(*load_iris(return_X_y=True), [1, np.inf])


def test_the_stages_share_the_iteration_limit():
    with pytest.warns(ConvergenceWarning, match="max number of iterations"):
        assert LogisticRegression(C=np.inf, max_iter=5).fit(*examples(600, classes=3)).n_iter_ == 5


def test_a_path_has_the_estimators_intercept_and_refuses_what_it_cannot_do():
    x, y = examples()
    settings = {"solver": "liblinear", "intercept_scaling": 10, "l1_ratio": 0, "tol": 1e-8}
    expected = LogisticRegression(**settings).fit(x, y).intercept_
    assert logistic_path(x, y, [1.0], **settings).intercepts[0] == pytest.approx(expected, abs=1e-5)
    for labels, given, message in [(np.c_[y, y], {}, "1d array"), (y, {"penalty": None}, "needs a penalty")]:
        with pytest.raises(ValueError, match=message):
            logistic_path(x, labels, [1.0], **given)


@pytest.mark.parametrize(("options", "name"), [("-s 6 -c 0.2 --l1-ratio 0.5", "L1R"), ("-c inf", "L2R")])
def test_train_has_both(options, name, tmp_path):
    x, y = examples(600, classes=3)
    dump_svmlight_file(x, y, str(tmp_path / "data"), zero_based=False)
    command = [paths.BUILD / "bin/train", *f"--multinomial -q -e 1e-6 -B 1 -R {options} data model".split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    saved = read_model(tmp_path / "model")
    assert saved.solver == f"{name}_MULTINOMIAL_LR"
    penalty = {"C": 0.2, "l1_ratio": 0.5} if name == "L1R" else {"C": np.inf}
    model = LogisticRegression(tol=1e-8, **penalty).fit(x, y)
    assert pytest.approx(model.coef_, abs=5e-3) == saved.w[:-1, np.argsort(saved.labels)].T


@pytest.mark.filterwarnings("error")
def test_balanced_classes_are_proven_where_all_weights_are_zero():
    x, y = load_iris(return_X_y=True)
    for cost in np.geomspace(1e-4, 0.0087, 200):
        model = LogisticRegression(C=cost, l1_ratio=1).fit(x, y)
        assert not model.coef_.any()
        assert model.report_.objective == pytest.approx(150 * cost * np.log(3))


def test_an_l1_cost_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="numerical failure"):
        LogisticRegression(C=1e160, l1_ratio=1).fit(*load_iris(return_X_y=True))
