"""The other four types, probabilities, weights and precomputed kernels, against LIBSVM and NumPy."""

import gzip
import re
import subprocess
import sys

import numpy as np
import pytest
from kernel_support import (
    PREDICT,
    THEIR_PREDICT,
    THEIR_TRAIN,
    TRAIN,
    Model,
    draw,
    needs_libsvm,
    objectives,
    on_ranks,
    on_simulated_gpu,
    predictions,
    public_rows,
    run,
    trainer,
    write,
)

from bench.paths import BUILD, LIBSVM
from bench.programs import time_program


def draw_targets(rows, columns, density=1.0):
    x, _ = draw(rows, columns, density)
    noise = np.random.default_rng(0).normal(size=rows)
    return x, (np.abs(x[:, ::2].sum(1)) + x[:, 1] + 0.2 * noise).round(3)


def drawn_for(options, *shape):
    """Classes are of one size, which leaves every nu feasible."""
    x, y = draw_targets(*shape[:3])
    if re.search("-s [34]", options):
        return x, y
    return x, y.argsort().argsort() * (shape[3] if len(shape) > 3 else 2) // len(y)


def header_of(model):
    return {
        key: values for key, *values in map(str.split, model.read_text().partition("SV\n")[0].splitlines())
    }


def check_type(folder, options, data, places):
    """Rows on the one class's boundary fall either way, so there the decision values are compared."""
    log = run(THEIR_TRAIN, *options.split(), data, folder / "theirs").stdout
    expected = predictions(THEIR_PREDICT, data, folder / "theirs")
    assert predictions(PREDICT, data, folder / "theirs") == pytest.approx(expected, abs=1e-9)
    their_values = predictions(PREDICT, data, folder / "theirs", "--decision-values")[:, 1]
    for place in places:
        found_log = run(*trainer(place, folder), *options.split(), data, folder / "ours").stdout
        assert objectives(found_log) == pytest.approx(objectives(log), rel=1e-4)
        twins = (re.findall(r"^(C|nu|epsilon) = (\S+)", each, re.M) for each in (found_log, log))
        for (our_name, ours), (name, theirs) in zip(*twins, strict=True):
            assert (our_name, float(ours)) == (name, pytest.approx(float(theirs), rel=0.01, abs=1e-3))
        assert list(header_of(folder / "ours")) == list(header_of(folder / "theirs"))
        found = predictions(
            on_simulated_gpu(PREDICT, folder) if place == "gpu" else PREDICT, data, folder / "ours"
        )
        if re.search("-s [34]", options):
            targets = [float(line.split()[0]) for line in data.read_text().splitlines()]
            assert np.abs(found - expected).max() <= 1e-3 * np.ptp(targets)
        elif "-s 2" in options:
            values = predictions(PREDICT, data, folder / "ours", "--decision-values")[:, 1]
            assert values == pytest.approx(their_values, abs=2e-3)
        else:
            assert np.mean(found == expected) >= 0.998
    clear = np.abs(their_values) > 4e-3 if "-s 2" in options else slice(None)
    assert predictions(THEIR_PREDICT, data, folder / "ours")[clear] == pytest.approx(found[clear], abs=1e-9)


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "shape", "places"),
    [
        ("-s 1 -n 0.4 -g 0.3 -e 1e-5", (900, 10, 1, 3), ["cpu", 2]),
        ("-s 1 -n 0.3 -g 1 -e 1e-5", (500, 6, 1, 6), ["cpu"]),
        ("-s 2 -n 0.2 -g 0.1", (900, 600, 0.01), ["cpu", "2 gpus"]),
        ("-s 3 -c 2 -m 0.3", (700, 70, 1), ["cpu", 3]),
        ("-s 3 -t 0 -c 0.1 -p 0", (600, 5, 1), ["cpu", "gpu"]),
        ("-s 4 -t 1 -d 2 -r 1 -n 0.3 -c 0.1", (700, 8, 1), ["cpu", 2, "gpu"]),
    ],
)
def test_each_type_is_libsvms_and_models_go_both_ways(tmp_path, options, shape, places):
    check_type(tmp_path, options, write(tmp_path / "data", *drawn_for(options, *shape)), places)


@needs_libsvm
@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("heart_scale", "-s 1", None),
        ("heart_scale", "-s 2 -n 0.1", None),
        ("a9a", "-s 1 -n 0.45", 1200),
        ("a9a", "-s 2", 1200),
        ("housing_scale", "-s 3 -c 100", None),
        ("housing_scale", "-s 4 -c 10", None),
    ],
)
def test_public_data(tmp_path, name, options, rows):
    check_type(tmp_path, options, public_rows(name, tmp_path, rows), ["cpu"])


@needs_libsvm
def test_one_class_differs_from_libsvm_only_on_its_boundary(tmp_path):
    """Unscaled rows are all far apart, so every one is a free support vector."""
    data = public_rows("breast-cancer", tmp_path)
    values = []
    for program in (TRAIN, THEIR_TRAIN):
        run(program, "-s", 2, "-n", 0.3, data, tmp_path / "model")
        values.append(predictions(PREDICT, data, tmp_path / "model", "--decision-values")[:, 1])
    on_boundary = np.all(np.abs(values) < 1e-3, axis=0)
    assert on_boundary.mean() > 0.9
    assert np.all(on_boundary | (values[0] * values[1] > 0))


@pytest.mark.parametrize("threads", [1, 16])
def test_regression_meets_the_optimality_conditions(tmp_path, threads):
    """Many threads multiply beside the steps. Large targets must not be lost in float32."""
    x, y = draw_targets(4000, 6)
    y += 1e6
    run(
        TRAIN,
        "-s",
        3,
        "-p",
        0.3,
        "-c",
        0.1,
        "--threads",
        threads,
        write(tmp_path / "data", x, y),
        tmp_path / "m",
    )
    model = Model.read(tmp_path / "m", 6)
    errors = y - model.decisions(x)[0]
    value_of = dict(zip(map(bytes, model.support), model.coefficients[:, 0], strict=True))
    values = np.array([value_of.get(bytes(row + 0.0), 0) for row in x])
    assert abs(values.sum()) < 1e-9
    assert np.all(np.abs(errors[np.abs(values) < 0.1]) < 0.3 + 1e-3)
    assert np.all((errors * np.sign(values))[values != 0] > 0.3 - 1e-3)


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "classes", "place"),
    [("-c 3", 2, "gpu"), ("-s 1 -n 0.4 -g 1", 3, 2), ("-c 3", 7, "cpu"), ("-c 3", 7, 2), ("-s 3", 0, 2)],
)
def test_probabilities_are_libsvms(tmp_path, options, classes, place):
    """The folds are the same, and so the fits are."""
    data = write(tmp_path / "data", *drawn_for(options, 300, 5, 1, classes))
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    run(*trainer(place, tmp_path), "--threads", 1, "-b", 1, "-e", 1e-5, *options.split(), data, ours)
    run(THEIR_TRAIN, "-b", 1, "-e", 1e-5, *options.split(), data, theirs)
    assert list(header_of(ours)) == list(header_of(theirs))
    for key in ("probA", "probB")[: 2 if classes else 1]:
        found, expected = (np.array(header_of(model)[key], float) for model in (ours, theirs))
        assert found == pytest.approx(expected, abs=2e-3)
    for model in (ours, theirs):
        logs = [
            run(each, "-b", 1, data, model, tmp_path / f"{i}").stdout
            for i, each in enumerate((PREDICT, THEIR_PREDICT))
        ]
        found, expected = ((tmp_path / name).read_text().splitlines() for name in "01")
        assert logs[0] == logs[1]
        assert found[0] == expected[0] or not classes
        assert np.loadtxt(found[1:]) == pytest.approx(np.loadtxt(expected[1:]), rel=2e-5)


def test_probabilities_of_one_class_and_of_one_against_all(tmp_path):
    x, y = draw(500, 4, classes=3)
    data, model = write(tmp_path / "data", x, y), tmp_path / "model"
    run(TRAIN, "-s", 2, "-b", 1, data, model)
    found = predictions(PREDICT, data, model, "-b", 1)
    by_decision = found[np.argsort(Model.read(model, 4).decisions(x)[0])]
    assert np.all(np.diff(by_decision[:, 1]) >= 0)
    assert by_decision[:, 1] == pytest.approx(np.linspace(0, 1, 500), abs=0.1)
    assert found[:, 1] + found[:, 2] == pytest.approx(1)

    run(TRAIN, "--one-vs-all", "-b", 1, data, model)
    found = predictions(PREDICT, data, model, "-b", 1)
    assert np.mean(found[:, 0] == y) > 0.8
    assert found[:, 1:].max(axis=1).mean() == pytest.approx(np.mean(found[:, 0] == y), abs=0.07)


@pytest.mark.parametrize("options", ["-s 0", "-s 1 -n 0.3", "-s 2", "-s 4"])
def test_decision_values(tmp_path, options):
    x, y = drawn_for(options, 100, 4, 1, 3)
    data, model = write(tmp_path / "data", x, y), tmp_path / "model"
    run(TRAIN, *options.split(), data, model)
    found = predictions(PREDICT, data, model, "--decision-values")
    assert pytest.approx(Model.read(model, 4).decisions(x), abs=1e-10) == found[:, 1:].T
    assert np.array_equal(found[:, 0], predictions(PREDICT, data, model))


@needs_libsvm
@pytest.mark.parametrize("options", ["-s 1 -n 0.3", "-s 2", "-s 3", "-s 4"])
def test_cross_validation(tmp_path, options):
    x, y = drawn_for(options, 90, 5)
    words = ["-q", "-v", 4, "-e", 1e-6, *options.split(), write(tmp_path / "data", x, y)]
    found, expected = (
        run(*program, *words).stdout
        for program in (on_ranks(2) if "3" in options else [TRAIN], [THEIR_TRAIN])
    )
    assert re.sub(r"[\d.]+", "", found) == re.sub(r"[\d.]+", "", expected)
    numbers = (np.array(re.findall(r"[\d.]+", text), float) for text in (found, expected))
    assert next(numbers) == pytest.approx(next(numbers), rel=1e-4)


@needs_libsvm
@pytest.mark.parametrize("svm_type", range(5))
def test_weights_are_repeats(tmp_path, svm_type):
    options = f"-s {svm_type} -n 0.4 -g 0.5 -e 1e-6"
    x, y = drawn_for(options, 150, 4, 1, 3)
    repeats = np.random.default_rng(0).integers(0, 3, len(y))
    np.savetxt(tmp_path / "weights", repeats)
    data, model = write(tmp_path / "data", x, y), tmp_path / "model"
    run(
        THEIR_TRAIN,
        *options.split(),
        write(tmp_path / "repeated", x.repeat(repeats, 0), y.repeat(repeats)),
        model,
    )
    expected = Model.read(model, 4).decisions(x)
    run(
        *trainer(2 if svm_type == 1 else "cpu", tmp_path),
        *options.split(),
        "-W",
        tmp_path / "weights",
        data,
        model,
    )
    assert Model.read(model, 4).decisions(x) == pytest.approx(expected, abs=1e-3)


def test_refused_weights(tmp_path):
    data, weights = write(tmp_path / "data", *draw(3, 2)), tmp_path / "weights"
    for text, message in {
        "0 0 0": "all rows have the weight 0",
        "1\n-1 1": "weights:2",
        "1e200 1 1": "too large",
    }.items():
        weights.write_text(text)
        assert message in run(TRAIN, "-W", weights, data, "/dev/null", status=1).stderr
    assert "overwrite" in run(TRAIN, "-W", weights, data, weights, status=1).stderr


def write_kernel(path, kernel, y, serials):
    rows = (
        " ".join(f"{j}:{value:.6g}" for j, value in enumerate([serial, *row]))
        for serial, row in zip(serials, kernel, strict=True)
    )
    path.write_text("".join(f"{label} {row}\n" for label, row in zip(y, rows, strict=True)))
    return path


@needs_libsvm
@pytest.mark.parametrize(("options", "places"), [("-c 3", ["cpu", "gpu"]), ("-s 3", [2])])
def test_precomputed_kernels(tmp_path, options, places):
    """The rows are shuffled, and some are left out."""
    x, y = drawn_for(options, 560, 3)
    kernel = np.exp(-np.abs(x[:, None] - x).sum(axis=2)).round(6)
    rows = np.random.default_rng(0).permutation(560)[:540]
    check_type(
        tmp_path, f"-t 4 {options}", write_kernel(tmp_path / "data", kernel[rows], y[rows], rows + 1), places
    )


def test_damaged_precomputed_kernels(tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    for text, message in {
        "1 0:1 1:1 2:0\n2 0:3 1:0 2:1\n": "row 2: sample_serial_number out of range",
        "1 0:1.5 1:1 2:0\n": "row 1: sample_serial_number",
        "1 0:1 1:1 2:0\n2 0:2 2:1\n": "row 2 leaves out",
        "1 0:1 1:1\n2 0:2 1:0 2:1\n": "row 1 lacks a kernel value",
    }.items():
        data.write_text(text)
        assert message in run(TRAIN, "-t", 4, data, model, status=1).stderr
    data.write_text("1 0:1 1:1 2:0\n2 0:2 1:0 2:1\n")
    run(TRAIN, "-t", 4, data, model)
    data.write_text("1 0:-7 1:1 2:0\n2 1:0 2:1\n")
    assert list(predictions(PREDICT, data, model)) == [1, 2]
    data.write_text("1 0:1 1:1 2:0\n2 0:2 2:1\n")
    assert "data: row 2 lacks" in run(PREDICT, data, model, "/dev/null", status=1).stderr


def test_a_damaged_row_is_named_in_its_ranks_file(tmp_path):
    (tmp_path / "part0").write_text("1 0:1 1:1 2:0 3:0\n")
    (tmp_path / "part1").write_text("")
    (tmp_path / "part2").write_text("2 0:2 1:0 2:1 3:0\n2 0:3 3:1\n")
    ended = run(*on_ranks(3), "-t", 4, tmp_path / "part%r", "/dev/null", status=1)
    assert "part2: row 2 leaves out" in ended.stderr


def test_prediction_streams(tmp_path):
    x, y = draw(1000, 100)
    data, model, output = write(tmp_path / "data", x, y), tmp_path / "model", tmp_path / "output"
    run(TRAIN, write(tmp_path / "few", x[:20], y[:20]), model)
    expected, text = predictions(PREDICT, data, model), data.read_bytes()
    peaks = []
    for copies in (30, 90):  # A plain file is read in parts of 16 MiB.
        data.write_bytes(text * copies)
        peaks.append(time_program(PREDICT, data, model, output).peak_mib)
        assert np.array_equal(np.loadtxt(output), np.tile(expected, copies))
    assert peaks[1] < 1.3 * peaks[0] or "sanitize" in BUILD.name
    packed = gzip.compress(text, 1) * 25
    subprocess.run([PREDICT, "-q", "/dev/stdin", model, output], input=packed, check=True)
    assert np.array_equal(np.loadtxt(output), np.tile(expected, 25))
    data.write_bytes(text * 20 + b"1 2:x\n")
    assert "line 20001" in run(PREDICT, data, model, output, status=1).stderr
    assert len(np.loadtxt(output)) == 25_000


@pytest.mark.skipif(not (LIBSVM / "svm-easy").exists(), reason="libsvm-tools is not installed")
def test_svm_easy_and_svm_grid_drive_our_programs(tmp_path):
    """svm-easy looks for the programs in the folder above, and for svm-grid as ./grid.py."""

    def easy(programs):
        tools = tmp_path / str(len(list(tmp_path.iterdir()))) / "tools"
        tools.mkdir(parents=True)
        for name in ("svm-scale", "svm-train", "svm-predict"):
            (tools.parent / name).symlink_to(programs / name)
        grid = f"{sys.executable} {LIBSVM / 'svm-grid'} -log2c -1,5,3 -log2g 1,-5,-3"
        (tools / "grid.py").write_text(f'#!/bin/sh\nexec {grid} "$@"\n')
        (tools / "grid.py").chmod(0o755)
        write(tools / "data", *draw(100, 4))
        log = run(sys.executable, LIBSVM / "svm-easy", "data", "data", cwd=tools).stdout
        rates = sorted((tools / "data.scale.out").read_text().splitlines())
        return re.findall("Best c.*|Accuracy.*", log), rates, (tools / "data.predict").read_text()

    ours = easy(BUILD / "bin")
    assert (len(ours[0]), len(ours[1])) == (2, 9)
    assert ours == easy(LIBSVM)
