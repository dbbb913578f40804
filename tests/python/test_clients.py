"""Programs written for LIBLINEAR, run on its packages and on ours."""

import json

import pytest
from python_support import HERE, OURS, PEERS, run_python

from bench import paths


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


def test_libmultilabel_scores_as_on_liblinears_packages(tmp_path):
    ours, official, multicore = (
        run_client("multilabel_client.py", package, tmp_path, paths.python_peer("libmultilabel"))["scores"]
        for package in (OURS, PEERS / "official", PEERS / "multicore")
    )
    assert official and multicore.keys() == ours.keys()
    for trainer, scores in [*official.items(), *multicore.items()]:
        assert ours[trainer] == pytest.approx(scores, abs=0.004), trainer
        assert scores["Micro-F1"] > 0.3, trainer


def test_both_packages_serve_one_process_and_share_model_files(tmp_path):
    script = """
import liblinear.liblinearutil as official, liblinear_gpu.liblinearutil as ours
assert official.train is not ours.train
y, x = [1, 2, 3], [{1: 1}, {2: 1}, {3: 1}]
for writer, reader in ((ours, official), (official, ours)):
    m = writer.train(y, x, "-q -s 0 -B 1")
    writer.save_model("model", m)
    print(reader.predict(y, x, reader.load_model("model"), "-q")[2] == writer.predict(y, x, m, "-q")[2])
"""
    assert run_python("-c", script, path=(PEERS / "official", OURS), cwd=tmp_path) == "True\nTrue\n"
