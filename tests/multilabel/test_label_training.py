"""Each label's weights, against an optimum that shares no code with the product."""

import json
import re

import numpy as np
import pytest
import scipy.sparse as sp
from label_support import check_proof, documents, objective_of, run, train
from sklearn.datasets import dump_svmlight_file

from bench.certify import certify, read_model
from bench.label_data import Tagged

GAPS = {0: 0.01, 1: 0.005, 2: 0.01, 3: 0.005, 5: 0.01, 6: 0.01, 7: 0.005}


def check_labels(data, model, solver, labels, costs=lambda label: 1.0, tolerance=None, **bias):
    assert model.report["converged"] and model.labels == list(range(data.y.shape[1]))
    for label in labels:
        end, objective = (
            model.report["problems"][label],
            objective_of(data, label, solver, costs(label), **bias),
        )
        check_proof(objective, model.w[:, label], end["objective"], end["gap"], tolerance or GAPS[solver])


@pytest.mark.parametrize("labels", [3, 20])
@pytest.mark.parametrize("solver", GAPS)
def test_every_solver_proves_its_pruned_weights(tmp_path, solver, labels):
    (data := documents(labels=labels, seed=solver, columns=60)).write(tmp_path / "data")
    check_labels(data, train(tmp_path, f"-s {solver} -B 1"), solver, (0, labels - 1), bias=True)


@pytest.mark.parametrize(("solver", "cost"), [(1, 1), (2, 1), (3, 1), (1, 1e-3), (2, 100)])
def test_rows_far_from_the_first_working_set_are_found(tmp_path, solver, cost):
    """There are enough values for float32, and several times the rows that a label begins with."""
    (data := documents(rows=6000, columns=220, labels=40, words=16)).write(tmp_path / "data")
    model = train(tmp_path, f"-s {solver} -c {cost}")
    assert model.report["method"] == "descent" or cost == 100
    check_labels(data, model, solver, (7, 39), lambda _: cost)


@pytest.mark.parametrize(("solver", "ones"), [(1, False), (2, True), (3, False)])
def test_labels_that_start_in_panels_are_proven(tmp_path, solver, ones):
    """The last panel is not full, and some rows are empty or weigh nothing."""
    data = documents(rows=2500, columns=900, labels=261)
    rng = np.random.default_rng(solver)
    x = sp.diags(1.0 * (np.arange(2500) >= 9)) @ (data.x.sign() if ones else data.x)
    x.eliminate_zeros()
    (data := Tagged(x.sorted_indices(), data.y)).write(tmp_path / "data")
    np.savetxt(tmp_path / "weights", weights := rng.choice([0, 0.5, 1], 2500))
    model = train(tmp_path, f"-s {solver} -c 0.5 -w4 10 -w5 0 -W weights")
    assert model.report["method"] == "descent"

    def costs(label):
        return 0.5 * weights * np.where(data.y[:, [label]].toarray()[:, 0], {4: 10, 5: 0}.get(label, 1), 1)

    check_labels(data, model, solver, (0, 4, 5, 260), costs)


def test_dense_rows_keep_all_their_weights(tmp_path):
    rng = np.random.default_rng(0)
    y = documents(rows=1300).y
    x = ((y @ rng.normal(size=(20, 101)) + rng.normal(size=(1300, 101)) + 1) / 12).round(4)
    (data := Tagged(sp.csr_matrix(x), y)).write(tmp_path / "data")
    model = train(tmp_path, "-s 1")
    assert np.all(model.w != 0) and model.report["method"] == "descent"
    check_labels(data, model, 1, (0, 19))


@pytest.mark.parametrize("solver", [0, 1])
def test_weights_of_rows_and_labels_multiply_the_cost(tmp_path, solver):
    (data := documents()).write(tmp_path / "data")
    np.savetxt(tmp_path / "weights", weights := np.random.default_rng(1).choice([0, 0.5, 3], 400))
    model = train(tmp_path, f"-s {solver} -c 2 -w4 10 -W weights")
    own = 1 + 9 * data.y[:, [4]].toarray()[:, 0]
    check_labels(data, model, solver, (3, 4), lambda label: 2 * weights * (own if label == 4 else 1))


def test_a_free_bias_and_a_fine_tolerance(tmp_path):
    (data := documents()).write(tmp_path / "data")
    check_labels(data, train(tmp_path, "-s 2 -B 1 -R"), 2, (0, 9), bias=True, free_bias=True)
    check_labels(data, train(tmp_path, "-s 1 -e 1e-5"), 1, (0, 9), tolerance=1e-6)


def test_a_column_of_years_and_a_label_that_every_row_has(tmp_path):
    data = documents()
    years = np.random.default_rng(0).integers(1990, 2025, (400, 1))
    Tagged(sp.hstack([data.x, years], "csr"), y := sp.hstack([data.y, np.ones((400, 1))], "csr")).write(
        tmp_path / "data"
    )
    model = train(tmp_path, "-s 1")
    for label in (0, 20):
        objective, end = objective_of(Tagged(data.x, y), label, 1), model.report["problems"][label]
        objective.numeric = years.astype(float)
        check_proof(objective, model.w[:, label], end["objective"], end["gap"], GAPS[1])


def test_solver_4_gives_the_first_output_of_its_two_class_model(tmp_path):
    (data := documents(labels=2)).write(tmp_path / "data")
    order = np.argsort(-(y := data.y[:, [1]].toarray()[:, 0]), kind="stable")
    dump_svmlight_file(data.x[order], y[order], str(tmp_path / "two"), zero_based=False)
    run(tmp_path, "train -s 4 -e 1e-5 two two.model")
    expected = read_model(tmp_path / "two.model").w[:, 0]
    assert train(tmp_path, "-s 4 -e 1e-5").w[:, 1] == pytest.approx(expected, abs=0.02)


def test_pruning_drops_just_the_small_weights_and_reports_their_price(tmp_path):
    (data := documents(rows=1500, columns=3000)).write(tmp_path / "data")
    whole, usual, pruned = (train(tmp_path, f"-B 1 {option}") for option in ("--prune 0", "", "--prune 0.1"))
    assert pruned.report["weights"] < usual.report["weights"] < whole.report["weights"]
    small = abs(whole.w) < 0.1
    small[-1] = False
    assert np.array_equal(pruned.w == 0, small)
    assert pruned.w[~small] == pytest.approx(whole.w[~small], abs=0.001)
    value = objective_of(data, 0, 1, bias=True).value(pruned.w[:, 0])
    assert pruned.report["problems"][0]["objective"] == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("ratio", [0, 0.4])
def test_a_pruned_elastic_net_reports_its_own_objective(tmp_path, ratio):
    (data := documents(labels=2)).write(tmp_path / "data")
    model = train(tmp_path, f"-s 6 --l1-ratio {ratio} --prune 0.05")
    lasso, ridge = (objective_of(data, 0, solver).value(model.w[:, 0]) for solver in (6, 0))
    assert model.report["problems"][0]["objective"] == pytest.approx(ratio * lasso + (1 - ratio) * ridge)


@pytest.mark.parametrize("options", ["-s 2 -c 0.01", "-s 2 -c 0.01 -B 1", "-s 1 -B 1"])
def test_default_pruning_keeps_the_order_of_the_labels(tmp_path, options):
    data = documents(rows=3000, columns=1500, labels=100, words=30)
    Tagged(data.x[:1000], data.y[:1000]).write(tmp_path / "data")
    unseen = sp.hstack([data.x[1000:], np.ones((2000, 1))]).tocsr()
    whole, usual = (train(tmp_path, f"{options} {option}").w for option in ("--prune 0", ""))
    first, pruned_first = ((unseen[:, : len(w)] @ w).argmax(axis=1) for w in (whole, usual))
    assert np.mean(first != pruned_first) < 0.01


def test_columns_of_one_row_are_merged_and_still_pruned_truly(tmp_path):
    data, rng = documents(rows=500), np.random.default_rng(0)
    own = sp.csr_matrix((rng.uniform(0, 0.1, 80_000).round(3), range(80_000), range(0, 80_001, 160)))
    (data := Tagged(sp.hstack([data.x, own], "csr"), data.y)).write(tmp_path / "data")
    model = train(tmp_path)
    assert 0 < np.count_nonzero(model.w[150:, 3]) < own.nnz
    check_labels(data, model, 1, (3,))


@pytest.mark.parametrize("labels", [150, 300])
def test_threads_do_not_change_working_sets(tmp_path, labels):
    documents(rows=4000, columns=2000, labels=labels, words=20).write(tmp_path / "data")
    assert np.array_equal(train(tmp_path, "-m 1").w, train(tmp_path, "-m 16").w)


@pytest.mark.parametrize("solver", [0, 7])
def test_groups_of_labels_are_solved_side_by_side(tmp_path, solver):
    """Each group has one thread, so a thread more or less changes nothing."""
    (data := documents(rows=1500, columns=300, labels=200, words=30)).write(tmp_path / "data")
    many, again, three, four = (train(tmp_path, f"-s {solver} -m {threads}") for threads in (16, 16, 3, 4))
    check_labels(data, many, solver, (0, 199))
    assert np.array_equal(many.w, again.w) and np.array_equal(three.w, four.w)


def test_many_threads_solve_a_group_in_parts_to_save_memory(tmp_path):
    (data := documents(rows=30000, columns=200, labels=128, words=22)).write(tmp_path / "data")
    check_labels(data, train(tmp_path, "-s 0 -m 16"), 0, (127,))


def test_stopping_short_gives_few_warnings(tmp_path):
    documents().write(tmp_path / "data")
    report = train(tmp_path, "-s 2 -e 1e-8 --max-iter 1").report
    assert not report["converged"] and len(report["warnings"]) == 6
    assert "for 20 labels in all" in report["warnings"][-1]


def test_cross_validation_scores_rows_that_were_held_out(tmp_path):
    data = documents(columns=2000)
    data.write(tmp_path / "data")
    Tagged(data.x, data.y[::-1]).write(tmp_path / "noise")

    def precision(name):
        return float(
            re.search("Precision@1 = (.*)%", run(tmp_path, f"train --multilabel -c 9 -v 4 {name}").stdout)[1]
        )

    assert precision("noise") < 15 and precision("data") > 45


@pytest.mark.parametrize("solver", [1, 2, 3])
def test_many_classes_are_trained_on_working_sets_too(tmp_path, solver):
    data = documents(rows=3000, columns=150, labels=30)
    y = np.asarray(data.y.argmax(axis=1))[:, 0]
    dump_svmlight_file(data.x, y, str(tmp_path / "data"), zero_based=False)
    run(tmp_path, f"train -s {solver} --report report data model")
    model, report = read_model(tmp_path / "model"), json.loads((tmp_path / "report").read_text())
    objective, gradient_ratio = certify(data.x, y, model)
    assert report["method"] == "descent" and (gradient_ratio or 0) <= 1
    assert report["objective"] == pytest.approx(objective, rel=1e-6)
    classes = Tagged(data.x, sp.csr_matrix(y[:, None] == model.labels, dtype=float))
    for place in (0, 29):
        end = report["problems"][place]
        check_proof(
            objective_of(classes, place, solver),
            model.w[:, place],
            end["objective"],
            end["gap"],
            GAPS[solver],
        )


def test_folds_of_many_classes_agree_with_a_search_at_that_cost(tmp_path):
    """A search starts warm, and so takes the other methods."""
    data = documents(rows=1500, labels=20)
    dump_svmlight_file(
        data.x, np.asarray(data.y.argmax(axis=1))[:, 0], str(tmp_path / "data"), zero_based=False
    )
    searched = run(tmp_path, "train -s 2 -C -c 1 -v 3 -e 1e-4 --report report data")
    expected = json.loads((tmp_path / "report").read_text())["search"]["tried"][0]
    run(tmp_path, "train -s 2 -v 3 -e 1e-4 --report report data")
    found = json.loads((tmp_path / "report").read_text())["cross_validation"]
    assert found["accuracy"] == pytest.approx(expected["accuracy"], abs=0.003), searched.stdout


def test_many_classes_with_few_features_keep_newtons_method(tmp_path):
    rng = np.random.default_rng(0)
    dump_svmlight_file(
        rng.normal(size=(900, 8)), np.arange(900) % 20, str(tmp_path / "data"), zero_based=False
    )
    run(tmp_path, "train --report report data model")
    assert json.loads((tmp_path / "report").read_text())["method"] == "newton"
