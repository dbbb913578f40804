"""Some of `./dev proofs`' cases, and tables on which LIBLINEAR's rules stop too soon."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from differential import TRAIN, train_peer
from everyday_cases import EverydayCase, text
from optimum import least_objective
from proofs import check_gaps, judge, judge_seed, problems_of, train, write_exactly
from random_cases import Dice
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bench.c_api import Options

QUICK_SEEDS = np.arange(120).reshape(12, -1).tolist()
# Dependent columns under an L1 penalty; its bounds on rounding; rare columns; solver 4.
HARD_SEEDS = [[36, 222, 1574], [221, 1076], [107, 648, 782, 2805, 3035], [143, 438, 488, 680]]


@pytest.mark.parametrize("seeds", QUICK_SEEDS + HARD_SEEDS, ids=lambda seeds: f"from {seeds[0]}")
def test_everyday_cases_end_with_a_true_proof(seeds):
    verdicts = {seed: judge_seed(seed) for seed in seeds}
    assert {seed: each for seed, each in verdicts.items() if each.fault or not each.proven} == {}


def table(solver, numbers, columns=100, rows=4000):
    """Flags beside timestamps or a year, and the scores behind the labels."""
    rng = np.random.default_rng(0)
    flags = np.zeros((rows, columns))
    flags[np.arange(rows)[:, None], rng.integers(columns, size=(rows, 8))] = 1
    year, start = rng.integers(2000, 2024, rows), 1.7e9 + rng.integers(0, 365 * 86400, rows)
    seconds = rng.exponential(3600, rows).round()
    numeric, cause = {"year": (year, year / 3), "times": (np.c_[start, start + seconds], seconds / 1500)}[
        numbers
    ]
    scores = 0.4 * flags @ rng.normal(size=columns) + cause
    scores -= scores.mean()
    y = np.where(rng.random(rows) < expit(scores), 1.0, -1.0)
    y = scores + 0.3 * rng.normal(size=rows) if solver == 11 else y
    x = sp.csr_matrix(np.c_[flags, numeric])
    return EverydayCase(x, y, solver, Options(), bias=1, numeric=x.shape[1] - columns), scores


@pytest.mark.parametrize(
    ("solver", "numbers", "columns", "placement"),
    [
        *((solver, "times", 100, "cpu") for solver in (0, 1, 2, 3, 5, 6, 11)),
        *((solver, "year", 500, "cpu") for solver in (5, 6)),
        *((2, "times", 100, placement) for placement in ("gpu", "mix", "rows", "features")),
    ],
)
def test_unscaled_columns_predict_as_well_as_the_true_scores(solver, numbers, columns, placement, tmp_path):
    case, truth = table(solver, numbers, columns)
    model, report = train(replace(case, placement=placement), tmp_path)
    assert report["converged"] and not check_gaps(case, model, report)
    [(problem, w)] = problems_of(case, model)
    if solver == 11:
        assert np.std(problem.scores(w) - case.y) < 0.31
    else:
        assert np.mean(problem.scores(w) * case.y > 0) > np.mean(truth * case.y > 0) - 0.005


@pytest.mark.parametrize("options", [Options(), Options(c=100), Options(free_bias=True)])
def test_an_l1_penalty_finds_a_threshold_in_the_year(options, tmp_path):
    year = 2000.0 + np.arange(24_000) % 24
    case = EverydayCase(sp.csr_matrix(year[:, None]), np.sign(year - 2011.5), 6, options, bias=1, numeric=1)
    model, report = train(case, tmp_path)
    assert report["converged"]
    assert np.array_equal(np.sign(model.w[0] * year + model.w[1]), case.y)


@pytest.mark.parametrize("cost", [100, 1000])
def test_l1_logistic_regression_with_a_large_cost_ends_below_liblinear(cost, tmp_path):
    dice = Dice(3)
    x = text(dice, 4000, 4000)
    scores = x @ (dice.rng.normal(size=4000) * (dice.rng.random(4000) < 0.1))
    case = EverydayCase(x, np.sign(scores - np.quantile(scores, 0.9)), 6, Options(c=cost), bias=1)
    model, report = train(case, tmp_path)
    [(problem, w)], [(_, peers)] = problems_of(case, model), problems_of(case, train_peer(case))
    assert report["converged"]
    assert problem.value(w) <= problem.value(peers)


def test_a_search_on_unscaled_columns_finds_what_the_default_cost_does(tmp_path):
    rng = np.random.default_rng(1)
    y = rng.choice([1.0, -1.0], 600)
    amount, age = rng.lognormal(5 + 0.5 * y, 2).round(), rng.normal(32 + y, 10).round()
    write_exactly(tmp_path / "data", sp.csr_matrix(np.c_[amount, age, rng.random(600) < 0.5 + 0.38 * y]), y)

    def report(*flags):
        subprocess.run([TRAIN, "-q", *flags, "--report", tmp_path / "report", tmp_path / "data"], check=True)
        return json.loads((tmp_path / "report").read_text())

    default = report("-s", "2", "-v", "5")["cross_validation"]["accuracy"]
    assert report("-C")["search"]["best"]["accuracy"] >= default > 0.85


@pytest.mark.parametrize("solver", ["0", "2"])
def test_a_search_on_small_values_beside_a_bias_reaches_the_costs_at_which_they_count(solver, tmp_path):
    x = 0.003 * np.random.default_rng(0).normal(size=(2000, 5))
    write_exactly(tmp_path / "data", sp.csr_matrix(x), 1.0 * (x.sum(1) > 0.004))
    command = [TRAIN, "-q", "-s", solver, "-B", "1", "-C", "--report", tmp_path / "report", tmp_path / "data"]
    subprocess.run(command, check=True)
    assert json.loads((tmp_path / "report").read_text())["search"]["best"]["accuracy"] > 0.9


@pytest.mark.parametrize("solver", [0, 6])
def test_the_judge_finds_scikit_learns_optimum_from_zero(solver, tmp_path):
    case, _ = table(solver, "year", 20, 500)
    case.x.data[case.x.data > 1] -= 2012
    [(problem, w)] = problems_of(case, train(case, tmp_path)[0])
    peer = LogisticRegression(l1_ratio=solver / 6, solver="liblinear", tol=1e-10, max_iter=10_000)
    peer.fit(case.x, case.y)
    theirs = problem.value(np.r_[peer.coef_[0], peer.intercept_])
    assert least_objective(problem, 0 * w, most_steps=100) == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("solver", [0, 2, 3, 4, 5, 6, 11])
def test_the_judge_sees_through_a_model_that_ignores_the_duration(solver, tmp_path):
    case, _ = table(solver, "times", rows=600)
    without_end = case.x.copy()
    without_end.data[without_end.indices == 101] = 0
    model, report = train(replace(case, x=without_end), tmp_path)
    assert report["converged"]
    assert "false gap" in check_gaps(case, model, report)


def test_the_judge_sees_through_a_one_class_model_that_has_been_changed(tmp_path):
    case = replace(table(21, "year", rows=600)[0], bias=-1)
    model, report = train(case, tmp_path)
    assert report["converged"] and not check_gaps(case, model, report)
    model.w[-1] *= 1.1
    assert "false gap" in check_gaps(case, model, report)


def test_an_unproven_model_must_be_as_good_as_liblinears(monkeypatch):
    case, _ = table(6, "year", rows=600)
    case = replace(case, x=case.x[:, :100], numeric=0)
    flags = case.flags()
    monkeypatch.setattr(case, "flags", lambda: [*flags, "--max-iter", "1"])
    verdict = judge(case)
    assert not verdict.proven and "above LIBLINEAR's" in verdict.fault
