import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from python_support import OURS, examples, run_python
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import liblinear_gpu
from liblinear_gpu import LinearSVC, LinearSVR, LogisticRegression

X, TWO = examples()
_, THREE = examples(classes=3)
NAMES = np.array(["pear", "apple", "fig"])
TARGETS = X @ np.arange(12.0) / 8 + THREE
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(TWO)).astype(float)
TIGHT = {"tol": 1e-9, "max_iter": 1_000_000}


def expected_failures(estimator):
    if isinstance(estimator, LogisticRegression):
        return {}
    reason = "it asks for 7 equal digits, more than the dual's tolerance gives; see test_weights_are_repeats"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [LogisticRegression(), LinearSVC(), LinearSVR()], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_same_model(ours, theirs):
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=2e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=2e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 0.1, "fit_intercept": False},
        {"dual": True, "intercept_scaling": 3},
        {"l1_ratio": 1, "C": 0.2},
        {"class_weight": "balanced"},
        {"solver": "newton-cg", "C": 0.05, "class_weight": {"pear": 3}},
    ],
    ids=str,
)
def test_logistic_regression_is_scikit_learns(settings):
    settings = {"solver": "liblinear"} | settings | TIGHT
    y = NAMES[TWO.astype(int)]
    ours = LogisticRegression(**settings).fit(X, y, WEIGHTS)
    theirs = linear_model.LogisticRegression(**settings).fit(X, y, WEIGHTS)
    assert_same_model(ours, theirs)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=2e-4)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_alpha_is_the_inverse_of_the_cost():
    assert_same_model(LogisticRegression(alpha=4).fit(X, TWO), LogisticRegression(C=0.25).fit(X, TWO))


def test_every_parameter_of_scikit_learn_is_taken():
    for theirs in (linear_model.LogisticRegression(), svm.LinearSVC(), svm.LinearSVR()):
        ours = getattr(liblinear_gpu, type(theirs).__name__)()
        assert {*theirs.get_params(), "device", "n_jobs"} <= ours.get_params().keys()


def test_the_liblinear_solver_is_one_against_the_rest():
    y = NAMES[THREE.astype(int)]
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(solver="liblinear", **TIGHT)).fit(X, y)
    ours = LogisticRegression(solver="liblinear", **TIGHT).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert ours.predict_proba(X * 1e6).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": {0: 2}},
        {"dual": True, "class_weight": "balanced"},
        {"loss": "hinge"},
        {"penalty": "l1"},
        {"multi_class": "crammer_singer", "intercept_scaling": 2},
    ],
    ids=str,
)
def test_svc_is_scikit_learns(settings, y):
    settings = settings | TIGHT | {"C": 0.05}
    assert_same_model(LinearSVC(**settings).fit(X, y), svm.LinearSVC(**settings).fit(X, y))


@pytest.mark.parametrize(
    "settings",
    [{}, *({"loss": "squared_epsilon_insensitive", "epsilon": 0.3, "dual": dual} for dual in (True, False))],
    ids=str,
)
def test_svr_is_scikit_learns(settings):
    settings = settings | TIGHT | {"C": 0.05}
    ours, theirs = (kind(**settings).fit(X, TARGETS, WEIGHTS) for kind in (LinearSVR, svm.LinearSVR))
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, LinearSVR])
def test_weights_are_repeats(kind):
    repeated = np.repeat(np.arange(len(THREE)), WEIGHTS.astype(int))
    assert_same_model(kind(**TIGHT).fit(X, THREE, WEIGHTS), kind(**TIGHT).fit(X[repeated], THREE[repeated]))


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(solver="liblinear", **TIGHT),
        LogisticRegression(solver="liblinear", l1_ratio=1, **TIGHT),
        LinearSVC(dual=True, **TIGHT),
        LinearSVC(loss="hinge", **TIGHT),
        LinearSVC(multi_class="crammer_singer", **TIGHT),
    ],
    ids=str,
)
def test_a_class_without_weight_is_one_with_next_to_none(model, y):
    weightless = y == y[0]
    fitted = clone(model).fit(X, y, 1.0 * ~weightless)
    assert np.array_equal(fitted.classes_, np.unique(y))
    assert_same_model(fitted, clone(model).fit(X, y, np.where(weightless, 1e-12, 1)))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), LinearSVC(class_weight="balanced"), LinearSVC(dual=True)], ids=str
)
def test_bagging_with_a_rare_class(model, classes):
    y = np.r_[0, 1 + np.arange(X.shape[0] - 1) % (classes - 1)]
    bag = BaggingClassifier(model, n_estimators=10, random_state=0).fit(X, y)
    assert any(0 not in rows for rows in bag.estimators_samples_)
    assert bag.predict_proba(X).shape == (len(y), classes)
    assert np.isfinite(bag.decision_function(X)).all()


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_sparse_rows_are_predicted_without_a_copy_of_the_weights(y):
    fitted = LinearSVC().fit(X, y)
    assert fitted.coef_.T.flags.c_contiguous
    assert fitted.sparsify().densify().coef_.T.flags.c_contiguous


@pytest.mark.parametrize("y", [TWO + 0.5, TARGETS, THREE.astype(object)], ids=["two", "many", "objects"])
def test_what_are_no_classes_is_refused(y):
    with pytest.raises(ValueError, match="Unknown label type"):
        LinearSVC().fit(X, y)


def test_pandas_input_and_pickling():
    frame = pd.DataFrame(X.toarray(), columns=list("abcdefghijkl"))
    y = pd.Series(NAMES[THREE.astype(int)])
    expected = LinearSVC().fit(X, y.to_numpy(str)).predict(X)
    for labels in (y, y.astype("category")):
        fitted = pickle.loads(pickle.dumps(LinearSVC().fit(frame, labels, pd.Series(np.ones(len(y))))))
        assert list(fitted.feature_names_in_) == list(frame)
        assert np.array_equal(fitted.predict(frame), expected)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, LinearSVR])
def test_stopping_short_warns(kind):
    with pytest.warns(ConvergenceWarning) as caught:
        assert kind(tol=1e-9, max_iter=1).fit(X, TWO).n_iter_ == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("y", [TWO, 2 - THREE], ids=["two", "three"])
@pytest.mark.parametrize("solver", ["liblinear", "lbfgs"])
def test_a_warm_start_goes_on_from_the_last_fit(y, solver):
    estimator = LogisticRegression(solver=solver, warm_start=True, intercept_scaling=2, **TIGHT).fit(X, y)
    cold = clone(estimator).set_params(tol=1e-4).fit(X, y)
    assert estimator.set_params(tol=1e-4).fit(X[::-1], y[::-1]).n_iter_ <= 1 < cold.n_iter_


def test_grid_search_in_workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(OURS))
    pipeline = make_pipeline(StandardScaler(with_mean=False), LogisticRegression(solver="liblinear"))
    grid = {"logisticregression__C": [1e-3, 1], "logisticregression__penalty": ["l1", "l2"]}
    alone, shared = (
        GridSearchCV(pipeline, grid, n_jobs=jobs, error_score="raise").fit(X, THREE) for jobs in (1, 2)
    )
    assert np.array_equal(alone.cv_results_["mean_test_score"], shared.cv_results_["mean_test_score"])
    assert shared.best_score_ > 0.7 and shared.best_params_["logisticregression__C"] == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"C": 0},
        {"C": np.nan},
        {"alpha": 0},
        {"alpha": 2, "C": 2},
        {"tol": "tight"},
        {"penalty": "l3"},
        {"l1_ratio": 1.5},
        {"solver": "best"},
        {"max_iter": -1},
        {"n_jobs": 0},
        {"device": "tpu"},
        {"class_weight": "even"},
        {"class_weight": {"0": 2}},
        {"intercept_scaling": 0, "solver": "liblinear"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        LogisticRegression(**setting).fit(X, TWO)


def test_a_warning_names_the_callers_class():
    with pytest.warns(ConvergenceWarning) as said:
        LogisticRegression(solver="liblinear", max_iter=1, tol=1e-9).fit(X, NAMES[THREE.astype(int)])
    assert {str(each.message).split("'")[1] for each in said} == set(NAMES[THREE.astype(int)])


@pytest.mark.parametrize("settings", [{"loss": "hinge"}, {"multi_class": "crammer_singer"}], ids=str)
def test_descent_leaves_iterations_for_the_method_that_takes_over(settings):
    assert LinearSVC(**settings).fit(*load_digits(return_X_y=True)).report_.converged


def test_a_bad_row_is_named():
    x = X.toarray()
    x[17, 2] = np.nan
    for rows in (x, sp.csr_array(x)):
        with pytest.raises(ValueError, match="row 17 has the value NaN"):
            LinearSVC().fit(rows, TWO)
    with pytest.raises(ValueError, match="sample_weight, first in row 0"):
        LinearSVC().fit(X, TWO, -np.ones(len(TWO)))


def test_scikit_learn_is_optional():
    script = """
import sys, pytest
sys.modules["sklearn"] = None
from liblinear_gpu.liblinearutil import train
train([1, -1], [[1], [2]], "-q")
with pytest.raises(ImportError, match="need scikit-learn"):
    from liblinear_gpu import LinearSVC
"""
    run_python("-c", script)


def test_the_report_proves_each_class_in_the_order_of_classes():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 4))
    y = np.r_[2, 1, 0, rng.choice(3, 297, p=[0.1, 0.3, 0.6])]
    fitted = LogisticRegression(solver="liblinear", fit_intercept=False).fit(x, y)
    report = fitted.report_
    for label, (w, problem) in enumerate(zip(fitted.coef_, report.problems, strict=True)):
        objective = w @ w / 2 + np.logaddexp(0, np.where(y == label, -1, 1) * (x @ w)).sum()
        assert problem.objective == pytest.approx(objective)
        assert problem.converged and 0 < problem.gap <= 1e-4 * objective
    assert report.gap == pytest.approx(sum(problem.gap for problem in report.problems))


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, LinearSVR])
def test_no_iterations_and_no_tolerance(kind):
    with pytest.warns(ConvergenceWarning, match="max_iter is 0"):
        untrained = kind(max_iter=0).fit(X, THREE)
    with pytest.warns(ConvergenceWarning):
        short = kind(tol=0, max_iter=3).fit(X, THREE)
    assert short.n_iter_ == 3 and untrained.n_iter_ == 0
    assert untrained.coef_.shape == short.coef_.shape and not untrained.coef_.any()


def test_no_iterations_keep_a_warm_start():
    model = LogisticRegression(warm_start=True).fit(X, THREE)
    before = model.decision_function(X)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=0).fit(X[::-1], THREE[::-1])
    assert np.array_equal(model.decision_function(X), before)


@pytest.mark.parametrize(("penalty", "given", "meant"), [("l2", 1, 0), ("l1", 0.5, 1)])
def test_a_given_penalty_overrides_the_ratio(penalty, given, meant):
    with pytest.warns(UserWarning, match="ignored"):
        model = LogisticRegression(penalty, l1_ratio=given).fit(X, TWO)
    assert np.array_equal(model.coef_, LogisticRegression(l1_ratio=meant).fit(X, TWO).coef_)
