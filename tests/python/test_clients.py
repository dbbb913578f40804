"""Programs written for LIBLINEAR, run on its packages and on ours."""

import json

import pytest
from python_support import HERE, OURS, PEERS, run_python


def run_client(script, package, folder, *others):
    printed = run_python(HERE / script, path=(package, HERE.parent.parent, *others), cwd=folder)
    output = json.loads(printed.splitlines()[-1])
    assert output["package"].startswith(str(package))
    return output


def differences(ours, theirs, where):
    if isinstance(theirs, dict) and isinstance(ours, dict) and ours.keys() == theirs.keys():
        return [found for key in theirs for found in differences(ours[key], theirs[key], f"{where}/{key}")]
    if isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        return differences(dict(enumerate(ours)), dict(enumerate(theirs)), where)
    expected = pytest.approx(theirs, abs=1e-4, nan_ok=True) if isinstance(theirs, float) else theirs
    return [] if ours == expected and type(ours) is type(theirs) else [f"{where}: {ours} is not {theirs}"]


def test_one_script_gives_the_same_results_as_on_the_official_package(tmp_path):
    ours, theirs = (
        run_client("liblinear_client.py", package, tmp_path)["cases"]
        for package in (OURS, PEERS / "official")
    )
    assert differences(ours, theirs, "") == []
    for name, seen in ours.items():
        assert ("raised" in seen) == (name.startswith("refused") or name == "read: word"), name


def test_libmultilabel_scores_as_on_the_package_that_it_requires(tmp_path):
    ours, theirs = (
        run_client("multilabel_client.py", package, tmp_path, PEERS / "libmultilabel")["scores"]
        for package in (OURS, PEERS / "multicore")
    )
    for trainer, scores in theirs.items():
        assert ours[trainer] == pytest.approx(scores, abs=0.004), trainer
        assert scores["Micro-F1"] > 0.3, trainer
