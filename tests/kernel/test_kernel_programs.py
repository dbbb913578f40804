"""The command lines, the files, and input that goes wrong."""

import re
import signal
import subprocess

import numpy as np
import pytest
from kernel_support import (
    MPI_TRAIN,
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
    run,
    write,
)

from bench.paths import BUILD
from bench.programs import time_program


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "data", *draw(80, 4, classes=3))


@pytest.fixture
def model(data):
    run(TRAIN, data, data.with_name("model"))
    return data.with_name("model")


@needs_libsvm
@pytest.mark.parametrize("labels", [(-1, 1), (1, -1), (0, 1), (4, 2, 3), (-1, 1, 0), (8,)])
def test_defaults_log_and_header_are_libsvms(tmp_path, labels):
    (tmp_path / "in").mkdir()
    data = tmp_path / "in/data"
    data.write_text("".join(f"{label} 0:1 {i + 1}:{i + 1}\n" for i, label in enumerate(labels * 2)))
    found = []
    for train, predict in ((THEIR_TRAIN, THEIR_PREDICT), (TRAIN, PREDICT)):
        log = run(train, "-s", 0, "-b", 0, "-n", 0.3, "-p", 1, data, cwd=tmp_path).stdout
        header = Model.read(tmp_path / "data.model", 7).header
        header["gamma"], header["rho"] = float(header["gamma"][0]), len(header["rho"])
        accuracy = run(predict, "-b", 0, data, "data.model", "out", cwd=tmp_path).stdout
        assert run(predict, "-q", data, "data.model", "out", cwd=tmp_path).stdout == ""
        found.append((re.sub(r"(WARNING|Device).*\n|-?[\d.]+", "", log), list(header.items()), accuracy))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-s 1 -n 1", "nu is infeasible"),
        ("-s 2 -n 0", "nu <= 0"),
        ("-s 3 -p -1", "p < 0"),
        ("-s 4 --one-vs-all", "needs -s 0 or 1"),
        ("-s 9", "unknown svm type"),
        ("-t 4", "data: row 1: with -t 4, the first column"),
        ("-t 5", "unknown kernel type"),
        ("-b 2", "probability != 0"),
        ("-W /dev/null", "has 0 row weights"),
        ("-g -1", "gamma < 0"),
        ("-c 0", "C <= 0"),
        ("-c 1e200", "C is too large"),
        ("-e 0", "eps <= 0"),
        ("-m 0", "cache_size <= 0"),
        ("-h 2", "shrinking != 0"),
        ("-t 1 -d -1", "degree"),
        ("-t 1 -d 5000 -g 9", "overflow"),
        ("-w1 -1", "negative"),
        ("-v 1", "n must >= 2"),
        ("--threads 0", "at least 1 thread"),
        ("-x", "unknown option"),
    ],
)
def test_refused_options_leave_the_model_whole(data, options, message):
    kept = data.with_name("model")
    kept.write_text("kept")
    assert message in run(TRAIN, *options.split(), data, kept, status=1).stderr
    assert kept.read_text() == "kept"


def test_refused_files(data, model):
    assert "overwrite" in run(TRAIN, data, data, status=1).stderr
    assert "overwrite" in run(PREDICT, data, model, model, status=1).stderr
    assert "train it with -b 1" in run(PREDICT, "-b", 1, data, model, "/dev/null", status=1).stderr
    assert "No space" in run(TRAIN, data, "/dev/full", status=1).stderr
    assert "No space" in run(PREDICT, data, model, "/dev/full", status=1).stderr
    for text, message in {"": "no rows", "1 1:1\n2 x\n3 1:y\n": "line 3"}.items():
        data.write_text(text)
        assert message in run(TRAIN, data, model, status=1).stderr


def test_ranks_give_one_message(data, model):
    data.write_text(data.read_text() + "1 2:oops\n")
    assert run(*on_ranks(2), data, model, status=1).stderr.count("Wrong input format at line 81") == 1


@pytest.mark.parametrize(
    "options", ["-t 0", "-c 1000", "-t 3 -g 5 -r 1 -c 100", "-t 1 -r -3", "-w0 0", "-w0 0 -w1 0"]
)
@pytest.mark.parametrize("distinct", [0, 1, 30])
def test_duplicates_and_indefinite_kernels_end_with_a_model(tmp_path, options, distinct):
    x = np.resize(draw(distinct, 3)[0], (700, 3))
    data = write(tmp_path / "data", x, np.arange(700) % 7 % 2)
    ended = run(TRAIN, *options.split(), data, tmp_path / "model")
    assert (ended.stderr, objectives(ended.stdout)[0] <= 0) == ("", True)
    found = set(predictions(PREDICT, data, tmp_path / "model"))
    assert found == {1} if options == "-w0 0" else found <= {0, 1}


@pytest.mark.parametrize("options", ["-t 1", "-t 2", "-t 3"])
def test_unscaled_data_ends_with_a_model(tmp_path, options):
    if options == "-t 1" and "sanitize" in BUILD.name:
        pytest.skip("its 20 million steps take too long")
    x, y = draw(16, 3)
    data = write(tmp_path / "data", x * [1e7, 1e3, 1], y)
    warnings = run(TRAIN, *options.split(), data, tmp_path / "model").stderr
    assert warnings == "" or "svm-scale" in warnings
    assert set(predictions(PREDICT, data, tmp_path / "model")) <= {0, 1}


def test_a_tolerance_out_of_reach_ends_with_a_warning(data):
    assert "the gap is" in run(TRAIN, "-e", 1e-300, "-c", 100, data, "/dev/null").stderr


def test_the_cache_stays_within_its_budget(tmp_path):
    data = write(tmp_path / "data", *draw(4000, 64))
    none, some, whole = (
        time_program(TRAIN, "-h", "0", "-m", size, data, "/dev/null").peak_mib
        for size in ("0.001", "16", "100")
    )
    assert some - none < 16 + 6 < 40 < whole - none


def test_a_gpu_that_is_too_small(tmp_path, data, model):
    command = [*on_simulated_gpu(TRAIN, tmp_path), "--gpu-memory", "1M"]
    assert "out of memory on the GPU" in run(*command, data, "/dev/null", status=1).stderr
    ended = run(*command, "--device", "mix", "-q", data, "/dev/stdout")
    assert "on the CPU" in ended.stderr
    assert ended.stdout == model.read_text()


def test_ranks_that_solve_differently_write_no_model(tmp_path):
    """Unlike tolerances stand in for unlike CPUs."""
    files = [write(tmp_path / "data", *draw(300, 5)), tmp_path / "model"]
    ended = run(*on_ranks(1), *files, ":", "-n", 1, MPI_TRAIN, "-e", 0.5, *files, status=1)
    assert "solved a working set differently" in ended.stderr
    assert not files[1].exists()


def test_an_interrupt_leaves_the_model_whole(tmp_path, model):
    x, y = draw(600, 3, classes=3)
    before = model.read_text()
    data = write(tmp_path / "data", 1e3 * x, y)
    command = ["env", "--default-signal", TRAIN, "-t", "0", "-c", "1e9", data, model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert (model.read_text(), len(list(tmp_path.iterdir()))) == (before, 2)


def test_models_as_editors_save_them(data, model):
    expected, text = predictions(PREDICT, data, model), model.read_text()
    for saved in (
        text.replace("\n", "\r\n"),
        "\ufeff" + text,
        text.replace(" ", "\t"),
        text.replace("\n", "\n\n"),
    ):
        model.write_bytes(saved.encode())
        assert np.array_equal(predictions(PREDICT, data, model), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "nu_svr", "nr_class must be 2"),
        ("c_svc", "c_svr", "line 1: unknown svm_type"),
        ("nr_sv", "probA 1 2 3\nprobB 1 2\nnr_sv", "probB has 2 values"),
        ("rbf", "precomputed", "support vector 1 lacks"),
        ("svm_type", "solver_type", "linear model"),
        ("gamma .*\n", "", "no gamma line"),
        ("gamma .*", "gamma nan", "line 3"),
        ("gamma", "gama", "line 3: unknown text"),
        ("nr_class 3", "nr_class 2000000000", "label has 3 values"),
        ("total_sv ", "total_sv 1", "do not add up"),
        ("(label.*\n)", r"\1\1", "given twice"),
        (r"SV\n\S+", "SV\n", "line 10: coefficient 2"),
        ("\n", "\r", "line 1: a carriage return"),
        (" 2:", " 2:x", "line 10"),
        (r"\n\Z", " 7\n", "index:value"),
        (r"(.*\n)\Z", r"\1\1", "total_sv is"),
    ],
)
def test_damaged_models(data, model, old, new, message):
    model.write_text(re.sub(old, new, model.read_text(), count=1))
    assert message in run(PREDICT, data, model, "/dev/null", status=1).stderr


def test_a_long_model_is_read_in_order_by_all_threads(tmp_path):
    x, y = draw(900, 100, classes=3)
    data, model = write(tmp_path / "data", x, y), tmp_path / "model"
    run(TRAIN, data, model)
    found = predictions(PREDICT, data, model, "--threads", 3, "--decision-values")
    assert pytest.approx(Model.read(model, 100).decisions(x), abs=1e-10) == found[:, 1:].T
    lines = model.read_text().splitlines(keepends=True)
    assert model.stat().st_size > 3 * 2**18  # Several chunks.
    model.write_text("".join([*lines[:-2], "1 1 x:\n", lines[-1]]))
    assert f"line {len(lines) - 1}:" in run(PREDICT, data, model, "/dev/null", status=1).stderr


def test_models_that_are_cut_short(data, model):
    text = model.read_text()
    for size in [*range(0, len(text), len(text) // 20), len(text) - 3]:
        model.write_text(text[:size])
        assert "can't open model file" in run(PREDICT, data, model, "/dev/null", status=1).stderr


@needs_libsvm
@pytest.mark.parametrize("options", ["-b 1", "-w0 0", "-w0 0 -b 1", "-s 2 -n 1"])
def test_their_models_with_probabilities_or_an_infinite_rho(data, model, options):
    run(THEIR_TRAIN, *options.split(), data, model)
    theirs, ours = (run(program, data, model, "/dev/stdout").stdout for program in (THEIR_PREDICT, PREDICT))
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())
