"""`train`'s metrics, stratified folds and plot, against scikit-learn's models and metrics."""

import ctypes
import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from bench.paths import BUILD

SVG = "{http://www.w3.org/2000/svg}"
LOGISTIC = LogisticRegression(fit_intercept=False, tol=1e-10, solver="newton-cholesky")
PEERS = {
    "-s 0": OneVsRestClassifier(LOGISTIC),
    "--multinomial": LOGISTIC,
    "-s 2": LinearSVC(fit_intercept=False, tol=1e-10, dual=False),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_examples(classes=2, rows=153):
    x, y = make_classification(rows, 6, n_informative=4, n_classes=classes, flip_y=0.2, random_state=1)
    y = np.array([7, 2, 5])[y]
    dump_svmlight_file(x, y, "data", zero_based=False)
    return x, y


def train(options, data="data", status=0):
    command = [BUILD / "bin/train", "--device", "cpu", "--report", "report", *options.split(), data]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == status, ended.stderr
    if status:
        return ended.stderr
    return json.loads(Path("report").read_text()) | {"stdout": ended.stdout}


def liblinear_folds(rows, count):
    libc, order = ctypes.CDLL(None), list(range(rows))
    libc.srand(1)
    for i in range(rows):
        j = i + libc.rand() % (rows - i)
        order[i], order[j] = order[j], order[i]
    return [order[rows * fold // count : rows * (fold + 1) // count] for fold in range(count)]


def expected_scores(metric, peer, x, y, folds):
    classes = np.unique(y)
    predicted, values = np.empty_like(y), np.empty((len(y), len(classes)))
    for test in folds:
        peer.fit(np.delete(x, test, 0), np.delete(y, test))
        predicted[test] = peer.predict(x[test])
        if hasattr(peer, "predict_proba"):
            values[test] = peer.predict_proba(x[test])
        else:
            scores = peer.decision_function(x[test])
            values[test] = scores if scores.ndim == 2 else np.c_[-scores, scores]

    def score(rows):
        if metric == "auc":
            return metrics.roc_auc_score(y[rows, None] == classes, values[rows])
        if metric == "f1":
            kind = {"pos_label": classes[1]} if len(classes) == 2 else {"average": "macro"}
            return metrics.f1_score(y[rows], predicted[rows], **kind)
        if metric == "logloss":
            return metrics.log_loss(y[rows], values[rows])
        return metrics.accuracy_score(y[rows], predicted[rows])

    by_fold = [score(test) for test in folds]
    return np.mean(by_fold) if metric == "auc" else score(np.arange(len(y))), by_fold


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", PEERS)
def test_metrics_are_scikit_learns(solver, classes):
    x, y = write_examples(classes)
    for metric in ("accuracy", "auc", "f1", "logloss")[: 3 if solver == "-s 2" else 4]:
        overall, by_fold = expected_scores(metric, PEERS[solver], x, y, liblinear_folds(len(y), 4))
        got = train(f"{solver} -q -e 1e-10 -v 4 --metric {metric}")
        assert got["cross_validation"][metric] == pytest.approx(overall, abs=1e-6)
        assert got["cross_validation"]["fold_scores"] == pytest.approx(by_fold, abs=1e-6)
        printed = float(got["stdout"].split("=")[1].strip("%\n"))
        assert printed == pytest.approx(overall * (100 if metric == "accuracy" else 1), rel=1e-5)


@pytest.mark.parametrize(("metric", "best"), [("auc", max), ("f1", max), ("logloss", min)])
def test_a_search_takes_the_best_of_what_cross_validation_gives(metric, best):
    write_examples(3)
    options = f"--multinomial -e 1e-10 --stratify -v 3 --metric {metric}"
    search = train(f"{options} -C")["search"]
    assert search["best"] == best(search["tried"], key=lambda tried: tried[metric])
    alone = train(f"{options} -c {search['best']['c']}")["cross_validation"]
    assert search["best"]["fold_scores"] == pytest.approx(alone["fold_scores"], abs=1e-6)


def test_ties_count_half_and_an_unseen_class_is_all_but_impossible():
    dump_svmlight_file(np.ones((40, 1)), np.arange(40) % 2, "data", zero_based=False)
    assert train("-s 0 -v 4 --metric auc")["cross_validation"]["auc"] == 0.5
    dump_svmlight_file(np.ones((3, 1)), [1, 2, 3], "data", zero_based=False)
    assert train("--multinomial -v 3 --metric logloss")["cross_validation"]["logloss"] == pytest.approx(
        52 * np.log(2)
    )
    assert "two classes" in train("-s 0 -v 3 --metric auc", status=1)


@pytest.mark.parametrize(("rows", "rare", "folds"), [(50, 5, 5), (53, 11, 4), (101, 16, 7)])
def test_stratified_folds_share_a_class_evenly(rows, rare, folds):
    """Every model predicts the common class, so a fold's errors are its rare rows."""
    dump_svmlight_file(np.ones((rows, 1)), np.arange(rows) < rare, "data", zero_based=False)
    sizes = np.diff(rows * np.arange(folds + 1) // folds)
    for seed in range(4):
        scores = train(f"-s 0 --stratify -v {folds} --seed {seed}")["cross_validation"]["fold_scores"]
        counts = (sizes * (1 - np.array(scores))).round()
        assert counts.sum() == rare
        assert np.ptp(counts) <= 1


@pytest.mark.parametrize(
    ("options", "key"), [("-s 0 --metric logloss", "logloss"), ("-s 11", "mean_squared_error")]
)
def test_the_plot_shows_the_report_and_keeps_a_name_as_text(options, key):
    write_examples()
    Path("data").rename(name := os.fsdecode(b'<script>&"\x01\xff\xef\xbf\xbf.svm'))
    search = train(f"-C -B 1 --plot plot.svg {options}", name)["search"]
    tried = [each for each in search["tried"] if each.get("p") == search["best"].get("p")]
    assert search["best"]["nonzero_weights"] == 6
    plot = ElementTree.parse("plot.svg").getroot()
    assert plot.find(f"{SVG}text").text == '<script>&"\ufffd\ufffd\ufffd.svm'

    def points(shape):
        text = plot.find(f"{SVG}g/{SVG}{shape}").get("points")
        return np.array([point.split(",") for point in text.split()], float)

    scores = [each[key] for each in tried]
    folds = np.array([each["fold_scores"] for each in tried])
    heights = np.r_[points("polyline")[:, 1], points("polygon")[:, 1]]
    assert np.corrcoef(heights, np.r_[scores, folds.max(1), folds.min(1)[::-1]])[0, 1] < -0.9999
    assert np.corrcoef(points("polyline")[:, 0], np.log([each["c"] for each in tried]))[0, 1] > 0.9999


def test_the_plot_skips_empty_models_and_labels_powers_of_ten():
    write_examples()
    counts = [each["nonzero_weights"] for each in train("-C -s 6 --plot plot.svg")["search"]["tried"]]
    panel = ElementTree.parse("plot.svg").getroot().find(f"{SVG}g")
    assert len(panel.findall(f"{SVG}circle")) == 2 + np.count_nonzero(counts) < len(counts)
    assert {"0.1", "1", "10"} <= {each.text for each in panel.findall(f"{SVG}text[@dy='16']")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric auc", "needs -v or -C"),
        ("--stratify", "needs -v or -C"),
        ("-v 3 --metric mean_squared_error", "logloss"),
        ("-v 3 --metric logloss", "needs -s 0"),
        ("-v 3 -s 11 --stratify", "needs a classifier"),
        ("-v 3 -s 21 --metric f1", "needs a classifier"),
        ("-v 3 --plot plot.svg", "needs -C"),
        ("-C --plot data", "overwrite"),
        ("-C --plot report", "of its own"),
        ("-C --plot missing/plot.svg", "can't save plot"),
        ("-C --plot /dev/full", "can't save plot"),
    ],
)
def test_refusals(options, message):
    write_examples()
    assert message in train(options, status=1)
