import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from bench.paths import BUILD
from liblinear_gpu import liblinearutil

RELEASES = sorted(folder for folder in Path(__file__).parent.iterdir() if (folder / "data.svm").exists())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

# By the name of their expected results.
COMMANDS = {
    "s0": "predict -q -b 1 data.svm s0.model /dev/stdout",
    "s4": "predict -q data.svm s4.model /dev/stdout",
    "s11": "predict -q data.svm s11.model /dev/stdout",
    "s21": "predict -q data.svm s21.model /dev/stdout",
    "rbf": "svm-predict -q data.svm rbf.model /dev/stdout",
    "one-vs-all": "svm-predict -q data.svm one-vs-all.model /dev/stdout",
    "mf": "mf-predict -q ratings mf.model /dev/stdout",
    "range": "svm-scale -r data.range data.svm",
}
RESCORE = "rescore -Y -U --static -W search.weights search.pin"
METHODS = {"logistic": "predict_proba", "svc": "decision_function", "svr": "predict"}


def output_of(command, release):
    program, *words = command.split()
    ended = subprocess.run([BUILD / "bin" / program, *words], cwd=release, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def unpickled(release, name):
    """The object, and what it gave."""
    expected = json.loads((release / "pickles.expected.json").read_text())[name]
    return pickle.loads((release / f"{name}.pickle").read_bytes()), expected


def test_no_file_is_left_untested(release):
    read = {word for command in (*COMMANDS.values(), RESCORE) for word in command.split()}
    read |= {f"{name}.expected" for name in (*COMMANDS, "search")}
    read |= {"pickles.expected.json", *(f"{name}.pickle" for name in (*METHODS, "liblinear"))}
    assert {path.name for path in release.iterdir()} <= read


@pytest.mark.parametrize("name", COMMANDS)
def test_a_model_or_range_file_gives_its_results(release, name):
    got, expected = output_of(COMMANDS[name], release), (release / f"{name}.expected").read_text()
    # Processors round differently, which can move the last digit: the 17th, or that of a float's six.
    if tolerance := {"s11": 1e-12, "mf": 1e-5}.get(name):
        np.testing.assert_allclose(
            np.array(got.split(), float), np.array(expected.split(), float), rtol=tolerance
        )
    else:
        assert got == expected


def test_rescores_weights_give_their_scores(release):
    def scores_in(text):
        header, *rows = (line.split("\t") for line in text.splitlines())
        return {row[header.index("PSMId")]: float(row[header.index("score")]) for row in rows}

    expected = scores_in((release / "search.expected").read_text())
    assert scores_in(output_of(RESCORE, release)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", METHODS)
def test_a_pickled_estimator_gives_its_results(release, name):
    estimator, expected = unpickled(release, name)
    x, _ = load_svmlight_file(release / "data.svm")
    np.testing.assert_allclose(getattr(estimator, METHODS[name])(x), expected, rtol=1e-10)
    assert type(estimator)(**estimator.get_params()).get_params() == estimator.get_params()


def test_a_pickled_model_gives_its_decision_values(release):
    model, expected = unpickled(release, "liblinear")
    y, x = liblinearutil.svm_read_problem(release / "data.svm")
    np.testing.assert_allclose(liblinearutil.predict(y, x, model, "-q")[2], expected, rtol=1e-10)
