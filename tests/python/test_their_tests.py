"""scikit-learn's own tests, from its installed package, with our estimators patched in."""

import json
import os

import sklearn
from python_support import HERE, OURS, run_python

MODULES = (
    "sklearn.linear_model.tests.test_logistic",
    *(f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse", "bounds")),
)
LISTED_RELEASE = "1.9."  # Others have other tests, and are held only to the share that passes.

PRIVATE = (
    "test_get_default_scorer",
    "test_logistic_cv_multinomial_score",
    "test_logreg_predict_proba_multinomial",
)
DIFFERENCES = {
    "we train what it refuses": (
        "test_check_solver_option",
        "test_large_sparse_matrix",
        "test_liblinear_multiclass_raises",
        "test_liblinear_with_large_values",
        "test_linearsvc_parameters",
    ),
    "we deprecate nothing": (
        "test_l1_ratio_None_deprecated",
        "test_logisticregression_warns_with_n_jobs",
        "test_logisticregressioncv_warns_with_use_legacy_attributes",
        "test_lr_scoring_warns",
        "test_penalty_deprecated",
    ),
    "our solvers take other steps": (
        "test_linear_svm_convergence_warnings",
        "test_newton_cholesky_fallback_to_lbfgs",
        "test_warm_start_newton_solver",
    ),
    "there are no callbacks": (
        "test_logistic_regression_callback_fitted_estimator",
        "test_logistic_regression_callback_support",
        "test_logistic_regression_callback_support_warning",
    ),
}


def test_nine_in_ten_pass_and_the_others_are_listed(tmp_path):
    log = run_python(
        *("-m", "pytest", "-q", "--tb=line", "-p", "patched_in", "-p", "no:cacheprovider"),
        *("-c", os.devnull, "--rootdir", tmp_path, "--pyargs", *MODULES),
        path=(OURS, HERE),
        env={"OUTCOMES": str(tmp_path / "outcomes"), "OMP_NUM_THREADS": "1"},
        cwd=tmp_path,
    )
    outcomes = [
        (name.partition("[")[0], outcome)
        for name, outcome in json.loads((tmp_path / "outcomes").read_text()).items()
    ]
    if sklearn.__version__.startswith(LISTED_RELEASE):
        failed = {name for name, outcome in outcomes if not outcome["passed"]}
        assert failed <= set(PRIVATE).union(*DIFFERENCES.values()), log
    counted = [each["passed"] for name, each in outcomes if not each["wording"] and name not in PRIVATE]
    print(f"{sum(counted)} of {len(counted)} pass; {len(outcomes) - len(counted)} are not counted")
    assert len(counted) > 200
    assert sum(counted) >= 0.9 * len(counted), log
