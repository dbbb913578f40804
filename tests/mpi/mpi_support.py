import csv
import gzip
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from bench import paths
from bench.certify import Model, certify, read_model
from bench.mpi_launch import MPI_TRAIN, mpirun

TRAIN = paths.BUILD / "bin/train"

needs_mpi = pytest.mark.skipif(not MPI_TRAIN.exists(), reason="mpi-train was not built")


@dataclass
class Data:
    path: Path
    x: sp.csr_matrix
    y: np.ndarray

    def objective(self, model, **options):
        return certify(self.x, self.y, model, **options)[0]


@dataclass
class Trained:
    model: Model | None
    report: dict
    stdout: str
    stderr: str

    def traffic(self, topic, rank=0):
        return self.report["ranks"][rank]["traffic"][topic]


def lines_of(x, y):
    return [
        " ".join(
            [
                repr(float(label)),
                *(f"{j + 1}:{float(v)!r}" for j, v in zip(row.indices, row.data, strict=True)),
            ]
        )
        + "\n"
        for row, label in zip(sp.csr_matrix(x), y, strict=True)
    ]


def write_data(path, x, y):
    path.write_text("".join(lines_of(x, y)))
    return Data(path, sp.csr_matrix(x), np.asarray(y, float))


def draw(rows, columns, density, classes=2, seed=1):
    """Noisy labels from a linear model; without classes, regression targets."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)).round(3) * (rng.random((rows, columns)) < density)
    x[0, -1] = 1
    scores = x @ rng.normal(size=(columns, max(classes, 1))) / np.sqrt(columns * density)
    scores += 0.3 * rng.normal(size=scores.shape)
    return x, scores.argmax(1) if classes else scores[:, 0].round(3)


def public_data(name):
    """A file of the public data, as it is stored, and the best known logistic objective on it."""
    if "LIBLINEAR_GPU_TEST_DATA" not in os.environ:
        pytest.skip("LIBLINEAR_GPU_TEST_DATA is not set")
    root = Path(os.environ["LIBLINEAR_GPU_TEST_DATA"])
    with (root / "reference/objectives.tsv").open() as table:
        rows = csv.DictReader(table, delimiter="\t")
        best = next(
            float(row["best_objective"]) for row in rows if (row["data"], row["options"]) == (name, "-s 0")
        )
    path = root / f"data/libsvm/{name}.gz"
    with gzip.open(path) as file:
        return Data(path, *load_svmlight_file(file, zero_based=False)), best


def command_for(ranks, *words, program=MPI_TRAIN):
    """Without ranks, it is `train`. Other tests may hold the cores, so waiting ranks always yield."""
    start = [*mpirun(1 << 20), "-n", ranks, program] if ranks else [TRAIN]
    return [str(word) for word in (*start, *words)]


def launch(command):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300
    )


def finish(command, folder):
    """Runs a command that writes `model` and `report` in the folder."""
    for name in ("model", "report"):
        (folder / name).unlink(missing_ok=True)
    ended = launch(command)
    assert ended.returncode == 0, ended.stderr
    model = read_model(folder / "model") if (folder / "model").exists() else None
    return Trained(model, json.loads((folder / "report").read_text()), ended.stdout, ended.stderr)


def train(ranks, options, data, folder, program=MPI_TRAIN):
    words = [*options.split(), "--report", folder / "report", data, folder / "model"]
    return finish(command_for(ranks, *words, program=program), folder)
