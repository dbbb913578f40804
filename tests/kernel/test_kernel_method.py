"""The solutions, against the optimality conditions in NumPy and against LIBSVM."""

import re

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
    launcher,
    needs_libsvm,
    objectives,
    on_ranks,
    on_simulated_gpu,
    predictions,
    public_file,
    public_rows,
    run,
    trainer,
    write,
)

KERNELS = ("-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 3 -r -1")


def check_optimal(model, log, x, y, cost):
    """No row is on the wrong side of the margin for its alpha, and the log has the true objective."""
    ((weights, _),) = model.pairs()
    margins = np.where(y == model.number("label"), 1, -1) * model.decisions(x)[0]
    alpha_of = {row.tobytes(): abs(weight) for row, weight in zip(model.support, weights, strict=True)}
    alphas = np.array([alpha_of.get((row + 0.0).tobytes(), 0) for row in x])
    assert abs(weights.sum()) < 1e-9 * np.abs(weights).sum()
    assert np.all(alphas <= cost)
    assert np.all(margins[alphas < cost] > 1 - 2e-3)
    assert np.all(margins[alphas > 0] < 1 + 2e-3)
    assert objectives(log) == pytest.approx(model.dual_objectives(), rel=1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_random_problems_meet_the_optimality_conditions(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns, density = [(7, 1), (70, 1), (150, 0.2), (90, 0.2)][seed // 4]
    x, y = draw(rng.integers(300, 1500), columns, density, seed=seed)
    cost, weight = rng.choice([0.3, 3]), rng.choice([1, 2.5])
    options = (
        f"{KERNELS[seed % 4]} -c {cost} -w0 {weight} -h {rng.integers(2)} -m {rng.choice([0.001, 0.3, 100])}"
    )
    options += f" --threads {rng.integers(1, 4)} -e {rng.choice([1e-3, 1e-6])}"  # The second takes float64.
    program = trainer(rng.integers(2, 5) if seed % 3 == 0 else "cpu", tmp_path)
    log = run(*program, *options.split(), write(tmp_path / "data", x, y), tmp_path / "model").stdout
    check_optimal(Model.read(tmp_path / "model", columns), log, x, y, np.where(y == 0, weight, 1) * cost)


@pytest.mark.parametrize("place", ["cpu", "2 gpus"])
@pytest.mark.parametrize(("offset", "density"), [(1e3, 1), (1e9, 1), (1e9, 0.2)])
def test_norms_that_cancel(tmp_path, place, offset, density):
    x, y = draw(600, round(8 / density), density)
    x[:, 0] += offset
    data = write(tmp_path / "data", x, y)
    log = run(*trainer(place, tmp_path), "-g", 0.1, data, tmp_path / "model").stdout
    model = Model.read(tmp_path / "model", x.shape[1])
    check_optimal(model, log, x, y, 1)
    expected = np.array(model.header["label"], int)[(model.decisions(x)[0] <= 0).astype(int)]
    assert np.array_equal(predictions(PREDICT, data, tmp_path / "model"), expected)


def check_beside_libsvm(folder, options, data, test, places):
    theirs = objectives(run(THEIR_TRAIN, *options.split(), data, folder / "theirs").stdout)
    expected = predictions(THEIR_PREDICT, test, folder / "theirs")
    assert np.array_equal(predictions(PREDICT, test, folder / "theirs"), expected)
    for place in places:
        log = run(*trainer(place, folder), *options.split(), data, folder / "ours").stdout
        assert objectives(log) == pytest.approx(theirs, rel=1e-4, abs=2e-6)
        predictor = on_simulated_gpu(PREDICT, folder) if place == "gpu" else PREDICT
        found = predictions(predictor, test, folder / "ours")
        assert np.mean(found == expected) >= 0.998
    assert np.array_equal(predictions(THEIR_PREDICT, test, folder / "ours"), found)


@needs_libsvm
@pytest.mark.parametrize(
    ("options", "shape", "places"),
    [
        ("-t 0 -c 0.1", (900, 10, 1, 3), ["cpu", "gpu"]),
        ("-t 1 -d 3 -r 0.5 -w1 3 -w2 0.5", (900, 10, 1, 3), ["cpu", "gpu"]),
        ("-c 5 -m 0.2", (1100, 70, 1, 2), ["cpu", 3, "gpu"]),
        ("-c 5 -g 0.1", (900, 600, 0.01, 2), ["cpu", "gpu", "2 gpus"]),
        ("-t 3 -g 0.02", (600, 10, 1, 2), ["cpu", "gpu"]),
        ("-c 2", (500, 6, 1, 12), ["cpu", 2]),
    ],
)
def test_libsvm_finds_the_same_and_reads_our_models(tmp_path, options, shape, places):
    data = write(tmp_path / "data", *draw(*shape))
    wider = write(tmp_path / "test", *draw(500, shape[1] + 3, *shape[2:], seed=2))
    check_beside_libsvm(tmp_path, options, data, wider, places)


@needs_libsvm
def test_pixels_are_multiplied_as_integers_to_the_same_end(tmp_path):
    x, y = draw(600, 65)
    data = write(tmp_path / "data", (x * 60).clip(0, 255).round() / 255, y)
    check_beside_libsvm(tmp_path, "-c 3 -g 0.3", data, data, ["cpu", 2, "gpu"])


@needs_libsvm
@pytest.mark.parametrize("spacing", [30, 10_000_000])
def test_large_indices(tmp_path, spacing):
    data = write(tmp_path / "data", *draw(600, 200, 0.05), spacing)
    check_beside_libsvm(tmp_path, "-g 0.05 -c 4", data, data, ["cpu", 2])


@needs_libsvm
@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("heart_scale", "", None),
        ("breast-cancer", "", None),
        ("housing_scale", "-c 10", None),
        ("agaricus.txt.train", "-c 10 -g 0.03", None),
        ("news20-small.binary", "-g 1", None),
        ("small_train.dat", "-g 0.5", None),
        ("news20-multiclass", "-c 10 -g 0.001", 500),
        ("a9a", "-c 100 -g 0.5", 1500),
    ],
)
def test_public_data(tmp_path, name, options, rows):
    """LIBSVM and the simulated device are too slow for all rows of some."""
    data = public_rows(name, tmp_path, rows)
    check_beside_libsvm(tmp_path, options, data, data, ["cpu", 2, 3, "gpu"])


@pytest.mark.parametrize("place", ["cpu", 3])
def test_the_published_figures_of_a9a(tmp_path, place):
    log = run(*trainer(place, tmp_path), "-c", 100, "-g", 0.5, public_file("a9a"), tmp_path / "model").stdout
    assert objectives(log) == pytest.approx([-294310.709195], rel=1e-4)  # LIBSVM 3.24's.
    assert int(re.search(r"Total nSV = (\d+)", log)[1]) == pytest.approx(19_000, rel=0.03)
    printed = run(PREDICT, public_file("a9a.t"), tmp_path / "model", tmp_path / "out").stdout
    assert round(float(re.search(r"= ([\d.]+)%", printed)[1]), 1) == 82.7


@needs_libsvm
@pytest.mark.parametrize("options", ["-v 5 -c 3", "-v 3 -t 0", "-v 999"])
def test_cross_validation_draws_libsvms_folds(tmp_path, options):
    x, y = draw(90, 5, classes=3)
    y[0] = 7  # A class that one fold's model lacks.
    words = ["-q", *options.split(), write(tmp_path / "data", x, y)]
    expected = run(THEIR_TRAIN, *words).stdout
    assert run(TRAIN, *words, cwd=tmp_path).stdout == expected
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert run(*on_ranks(2), *words).stdout == expected


@needs_libsvm
def test_one_vs_all_predicts_the_best_score_in_libsvm_too(tmp_path):
    x, y = draw(400, 6, classes=4)
    data, model = write(tmp_path / "data", x, y), tmp_path / "model"
    scores = []
    for label in range(4):
        run(THEIR_TRAIN, "-e", 1e-6, write(tmp_path / "one", x, np.where(y == label, 1, -1)), model)
        scores.append(Model.read(model, 6).decisions(x)[0])
    run(TRAIN, "-e", 1e-6, "--one-vs-all", data, model)
    for program in (PREDICT, THEIR_PREDICT):
        assert np.array_equal(predictions(program, data, model), np.argmax(scores, 0))


@needs_libsvm
@pytest.mark.parametrize("kernel", [0, 2])
@pytest.mark.parametrize("classes", [33, 34])
def test_many_classes_are_predicted_as_by_libsvm(tmp_path, kernel, classes):
    """The CPU changes its method between these two counts."""
    x, _ = draw(300, 4)
    data, model = write(tmp_path / "data", x, np.arange(300) % classes), tmp_path / "model"
    run(THEIR_TRAIN, "-q", "-t", kernel, "-c", 10, data, model)
    expected = predictions(THEIR_PREDICT, data, model)
    assert len(set(expected)) > classes / 2
    assert np.array_equal(predictions(PREDICT, data, model), expected)
    assert np.array_equal(predictions(on_simulated_gpu(PREDICT, tmp_path), data, model), expected)


@pytest.mark.parametrize("classes", [2, 9])
def test_the_same_bytes_again(tmp_path, classes):
    data = write(tmp_path / "data", *draw(1300, 70, classes=classes))
    models = [run(TRAIN, "-q", "--threads", 3, "-m", 0.5, data, "/dev/stdout").stdout for _ in range(3)]
    assert len(set(models)) == 1


@pytest.mark.parametrize(("classes", "options"), [(2, []), (3, []), (12, []), (12, ["--one-vs-all"])])
def test_shards_may_be_empty_or_lack_classes_and_columns(tmp_path, classes, options):
    x, y = draw(1200, 5, classes=classes)
    y.sort()
    x[:900, -1] = 0
    for rank, rows in enumerate([slice(0, 0), slice(0, 900), slice(900, None)]):
        write(tmp_path / f"part{rank}", x[rows], y[rows])
    run(*on_ranks(3), "--threads", 1, *options, tmp_path / "part%r", tmp_path / "model")
    run(TRAIN, *options, write(tmp_path / "data", x, y), tmp_path / "whole")
    found, expected = (Model.read(tmp_path / name, 5).decisions(x) for name in ("model", "whole"))
    assert np.abs(found - expected).max() < 0.01


@needs_libsvm
def test_a_small_rest_of_wide_rows_is_solved_whole(tmp_path):
    x, y = draw(1500, 2)
    data = write(tmp_path / "data", np.repeat(x, 130, 1), y)
    check_beside_libsvm(tmp_path, "-c 10", data, data, ["cpu", 2])


def test_a_rank_holds_only_its_shard(tmp_path):
    def largest_peak_mib(ranks, copies):
        (tmp_path / "data").write_text(text * copies)
        timed = ["time", "--format=%M", "--append", "--output", tmp_path / f"{ranks}-{copies}"]
        run(*launcher(ranks), *timed, MPI_TRAIN, "--device", "cpu", "-t", 0, tmp_path / "data", "/dev/null")
        return max(map(int, timed[-1].read_text().split())) / 1024

    text = "".join(f"{y} {' '.join(f'{j}:{y}' for j in range(1, 200))}\n" for y in (0, 1) * 1000)
    whole, quarter = (largest_peak_mib(ranks, 24) - largest_peak_mib(ranks, 8) for ranks in (1, 4))
    assert quarter < 0.4 * whole


def test_ranks_exchange_once_for_each_working_set(tmp_path):
    def count(tolerance):
        """Of SMO's steps, and of the root's messages and collective calls as Open MPI sees them."""
        command = ["ob1,monitoring" if word == "ob1" else word for word in on_ranks(2)]
        settings = [f"OMPI_MCA_pml_monitoring_enable{end}" for end in ("=2", "_output=1")]
        log = run("env", *settings, *command, "-c", 10, "-e", tolerance, data, "/dev/null").stdout
        sent = (rf"^{kind}\t0\t1\t\d+ bytes\t(\d+)" for kind in "EC")
        return [int(re.search(pattern, log, re.M)[1]) for pattern in (r"#iter = (\d+)", *sent)]

    data = write(tmp_path / "data", *draw(1500, 8))
    steps, messages, collective_calls = np.subtract(count(1e-5), count(0.5))
    assert collective_calls == 0
    assert 0 < messages < steps / 100


def test_float32_does_not_decide_a_close_vote(tmp_path):
    header = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1\nlabel 5 6\nnr_sv 1 1\nSV\n"
    (tmp_path / "model").write_text(header + "1 1:1\n-1 2:1\n")
    (tmp_path / "data").write_text("5 1:1.000000001\n6 1:0.999999999\n")
    assert list(predictions(PREDICT, tmp_path / "data", tmp_path / "model")) == [5, 6]
