"""Distributed Newton, against a float64 certificate and against `train`."""

import shutil

import numpy as np
import pytest
from mpi_support import command_for, draw, finish, needs_mpi, public_data, train, write_data

from bench import paths
from bench.certify import certify
from bench.mpi_launch import MPI_TRAIN

pytestmark = needs_mpi

# Rows, columns, density. The large ones train in float32.
DENSE, SPARSE, WIDE = (300, 6, 1), (400, 150, 0.05), (40, 900, 0.02)
LARGE_DENSE, LARGE_SPARSE, LARGE_TALL = (6000, 12, 1), (3000, 2500, 0.01), (9000, 200, 0.05)


@pytest.mark.parametrize(
    ("ranks", "split", "solver", "shape", "classes"),
    [
        (1, "rows", 0, SPARSE, 3),
        (2, "rows", 0, LARGE_SPARSE, 2),
        (2, "rows", 2, LARGE_TALL, 4),
        (3, "rows", 2, LARGE_DENSE, 2),
        (3, "rows", 11, DENSE, 0),
        (5, "rows", 0, WIDE, 4),
        (2, "features", 2, LARGE_SPARSE, 4),
        (3, "features", 11, SPARSE, 0),
        (3, "features", 0, LARGE_DENSE, 3),
        (5, "features", 2, WIDE, 2),
        (5, "features", 0, (50, 3, 1), 2),  # Two ranks get no feature.
    ],
)
def test_models_meet_the_stopping_rule_near_the_optimum(ranks, split, solver, shape, classes, tmp_path):
    data = write_data(tmp_path / "data", *draw(*shape, classes))
    best = train(0, f"-s {solver} -e 1e-8", data.path, tmp_path)
    got = train(ranks, f"-s {solver} --split {split}", data.path, tmp_path)
    objective, gradient_ratio = certify(data.x, data.y, got.model)
    assert got.model.labels == best.model.labels
    assert gradient_ratio <= 1
    assert objective <= 1.01 * data.objective(best.model)
    assert got.report["objective"] == pytest.approx(objective, rel=1e-4)
    assert got.stdout.count("init f") == got.model.w.shape[1]
    assert got.stderr == ""


@pytest.mark.parametrize(("solver", "twin", "classes"), [(1, 2, 3), (7, 0, 2), (12, 11, 0)])
def test_dual_solvers_reach_their_twins_objective(solver, twin, classes, tmp_path):
    data = write_data(tmp_path / "data", *draw(*SPARSE, classes))
    best = data.objective(train(0, f"-s {twin} -e 1e-8", data.path, tmp_path).model)
    got = train(2, f"-s {solver}", data.path, tmp_path)
    assert got.model.solver.endswith("_DUAL")
    assert data.objective(got.model) <= 1.005 * best


@pytest.mark.parametrize("split", ["rows", "features"])
def test_own_files_with_an_empty_rank_and_missing_classes(split, tmp_path):
    x, y = draw(*SPARSE, classes=3)
    order = np.argsort(-y, kind="stable")
    x, y = x[order], y[order]
    x[:100, 100:] = 0  # So a rank sees fewer features too.
    weights = np.random.default_rng(2).integers(0, 3, len(y))
    write_data(tmp_path / "whole", x, y)
    np.savetxt(tmp_path / "weights", weights)
    for rank, rows in enumerate(
        [slice(0), slice(0, 100), slice(100, 101), slice(101, 101), slice(101, None)]
    ):
        write_data(tmp_path / f"data.{rank}", x[rows], y[rows])
        np.savetxt(tmp_path / f"weights.{rank}", weights[rows])
    options = "-s 2 -e 1e-8 -c 2 -w1 3 -B 1 -R -W"
    expected = train(0, f"{options} {tmp_path}/weights", tmp_path / "whole", tmp_path).model
    got = train(5, f"--split {split} {options} {tmp_path}/weights.%r", tmp_path / "data.%r", tmp_path)
    assert [rank["rows"] for rank in got.report["ranks"]] == [0, 100, 1, 0, 299]
    assert got.model.labels == expected.labels
    np.testing.assert_allclose(got.model.w, expected.w, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "classes"), [("-s 0 -v 4", 3), ("-s 11 -v 3 --split features", 0), ("-s 2 -C --refit", 2)]
)
def test_model_selection_gives_the_results_of_train(options, classes, tmp_path):
    data = write_data(tmp_path / "data", *draw(120, 10, 0.5, classes))
    expected = train(0, "-q -e 1e-7 " + options.replace("--split features", ""), data.path, tmp_path)
    got = train(3, "-q -e 1e-7 " + options, data.path, tmp_path)
    assert got.stdout == expected.stdout != ""


@pytest.mark.parametrize(("shape", "split"), [((3000, 2100, 0.002), "rows"), (WIDE, "features")])
def test_auto_split_sends_the_shorter_vector_once_for_each_product(shape, split, tmp_path):
    data = write_data(tmp_path / "data", *draw(*shape))
    got = train(3, "-s 0 -e 1e-15", data.path, tmp_path)
    assert got.report["split"] == split
    length = min(len(data.y), len(set(data.x.indices)))
    for rank in range(3):
        traffic = got.traffic("products" if split == "rows" else "scores", rank)
        assert traffic["bytes"] == 8 * length * traffic["messages"] > 0
        totals = got.report["ranks"][rank]
        assert totals["bytes"] == sum(each["bytes"] for each in totals["traffic"].values())
        assert totals["waiting_seconds"] > 0
    assert ("scores" if split == "rows" else "products") not in got.report["ranks"][0]["traffic"]


def test_ranks_with_unlike_threads_agree_and_repeat_their_model(tmp_path):
    data = write_data(tmp_path / "data", *draw(20000, 100, 0.1))
    words = ["-s", "2", "--report", tmp_path / "report", data.path, tmp_path / "model"]
    command = command_for(1, "-m", 2, *words, ":", "-n", 1, MPI_TRAIN, "-m", 1, *words)
    first, second = (finish(command, tmp_path) for _ in range(2))
    assert [rank["threads"] for rank in first.report["ranks"]] == [2, 1]
    assert certify(data.x, data.y, first.model)[1] <= 1
    assert (first.model.w == second.model.w).all()


@pytest.mark.parametrize("shape", [LARGE_DENSE, LARGE_SPARSE])
def test_a_rank_on_the_simulated_gpu_works_with_one_on_the_cpu(shape, tmp_path):
    libraries = paths.BUILD / "tests/simulated/lib"
    if not (libraries / "liblinear-gpu-cuda.so").exists():
        pytest.skip("the simulated device was not built")
    # A program looks for the CUDA module in the lib/ beside its bin/.
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(libraries)
    program = shutil.copy(MPI_TRAIN, tmp_path / "bin")
    data = write_data(tmp_path / "data", *draw(*shape, classes=3))
    words = ["-s", "0", "--report", tmp_path / "report", data.path, tmp_path / "model"]
    on_gpu = ["-n", 1, "env", f"LD_LIBRARY_PATH={libraries}", program, "--device", "gpu"]
    got = finish(command_for(1, "--device", "cpu", *words, ":", *on_gpu, *words), tmp_path)
    assert [rank["device"] for rank in got.report["ranks"]] == ["cpu", "gpu"]
    assert certify(data.x, data.y, got.model)[1] <= 1


@pytest.mark.parametrize(
    ("name", "ranks", "split"),
    [
        ("breast-cancer", 3, "rows"),
        ("breast-cancer", 2, "features"),
        ("a9a", 5, "auto"),
        ("news20-multiclass", 2, "auto"),
    ],
)
def test_public_data_reaches_the_best_known_objective(name, ranks, split, tmp_path):
    data, best = public_data(name)
    got = train(ranks, f"-s 0 -e 1e-7 --split {split}", data.path, tmp_path)
    assert data.objective(got.model) <= 1.0001 * best
