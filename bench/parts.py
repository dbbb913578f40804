"""The parts of the benchmark. Each names its contenders, and says how one run is timed and checked."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from bench import paths
from bench.c_api import Library, Problem
from bench.certify import Model, certify, read_model
from bench.datasets import Dataset
from bench.programs import read_into_page_cache, time_program
from bench.results import OURS, Run
from bench.workloads import WORKLOADS

OFFICIAL = "LIBLINEAR 2.50"
MULTICORE = "liblinear-multicore"
DEBIAN = "Debian's LIBLINEAR"

CALLS_ON_SMALL_DATA = 1000

Contenders = dict[str, Callable[[], Run]]


@dataclass
class Bench:
    """What the parts share while one workload is loaded."""

    data: Dataset
    threads: int
    scratch: Path
    certificates: dict[str, tuple[float, float | None]] = field(default_factory=dict)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.data.x, self.data.y)

    def our_program(self, name: str) -> list[str | Path]:
        return [paths.BUILD / "bin" / name, "-m", str(self.threads), "--device", "cpu"]

    def certified(self, run: Run, digest: str, model: Callable[[], Model]) -> Run:
        """Repeats mostly return the same model, which is then judged once."""
        if digest not in self.certificates:
            self.certificates[digest] = certify(self.data.x, self.data.y, model())
        objective, gradient_ratio = self.certificates[digest]
        return replace(run, objective=objective, gradient_ratio=gradient_ratio)

    def call_train(self, library: Library, solver: int, calls: int = 1) -> Run:
        run, model = library.time_train(self.problem, solver, calls)
        digest = hashlib.sha256(f"{model.solver} {model.labels}".encode() + model.w.tobytes()).hexdigest()
        return self.certified(run, digest, lambda: model)

    def run_train(self, program: list[str | Path], solver: int) -> Run:
        model = self.fresh_file("model")
        run = time_program(*program, "-q", "-s", str(solver), self.data.text, model)
        return self.certified(run, file_digest(model), lambda: read_model(model))

    def run_predict(self, program: list[str | Path], model: Path) -> Run:
        output = self.fresh_file("predictions")
        run = time_program(*program, self.data.text, model, output)
        return replace(run, output_digest=file_digest(output))

    def fresh_file(self, name: str) -> Path:
        """A program that writes nothing must not be judged by what the one before it wrote."""
        (self.scratch / name).unlink(missing_ok=True)
        return self.scratch / name


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def libraries(bench: Bench) -> dict[str, Library]:
    return {
        OURS: Library(paths.BUILD / "lib/liblinear.so.6", bench.threads),
        OFFICIAL: Library(paths.peer_library("official")),
    }


def train_calls(bench: Bench, solver: int, calls: int = 1) -> Contenders:
    return {
        name: partial(bench.call_train, library, solver, calls) for name, library in libraries(bench).items()
    }


def train_in_memory(bench: Bench, solver: int) -> Contenders:
    multicore = Library(paths.peer_library("multicore"), bench.threads, multicore_layout=True)
    return train_calls(bench, solver) | {MULTICORE: partial(bench.call_train, multicore, solver)}


def model_selection(bench: Bench, solver: int, time: Callable[[Library, Problem, int], Run]) -> Contenders:
    return {name: partial(time, library, bench.problem, solver) for name, library in libraries(bench).items()}


def file_to_model(bench: Bench, solver: int) -> Contenders:
    read_into_page_cache(bench.data.text)
    return {
        OURS: partial(bench.run_train, bench.our_program("train"), solver),
        DEBIAN: partial(bench.run_train, ["liblinear-train"], solver),
    }


def predict_file(bench: Bench, solver: int) -> Contenders:
    model = bench.fresh_file("model-to-apply")
    time_program(*bench.our_program("train"), "-q", "-s", str(solver), bench.data.text, model)
    return {
        OURS: partial(bench.run_predict, bench.our_program("predict"), model),
        DEBIAN: partial(bench.run_predict, ["liblinear-predict"], model),
    }


@dataclass(frozen=True)
class Part:
    contenders: Callable[[Bench, int], Contenders]
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    solvers: tuple[int, ...] = (0, 2)
    shares: dict[str, float] = field(default_factory=dict)  # Of the rows, where the peer would take minutes.
    unsuited: tuple[tuple[str, int], ...] = ()

    def has_row(self, workload: str, solver: int) -> bool:
        return (
            workload in self.workloads and solver in self.solvers and (workload, solver) not in self.unsuited
        )


PARTS = {
    "library": Part(train_in_memory),
    "train": Part(file_to_model),
    "predict": Part(predict_file, workloads=("news",), solvers=(0,)),
    "small": Part(partial(train_calls, calls=CALLS_ON_SMALL_DATA), workloads=("heart_scale",)),
    "default": Part(train_calls, solvers=(1,), shares={"clicks": 0.25, "psm": 0.1}),
    "others": Part(
        train_calls,
        solvers=(3, 4, 5, 6, 7, 12, 13, 21),
        shares={"news": 0.25, "clicks": 0.25, "psm": 0.02, "fashion": 0.05},
        # Class numbers are no regression targets. psm is centred, so its one-class model is w = 0, and
        # LIBLINEAR's solver 4 takes minutes on even this share of it.
        unsuited=(("fashion", 12), ("fashion", 13), ("psm", 21), ("psm", 4)),
    ),
    "cv": Part(
        partial(model_selection, time=Library.time_cross_validation), ("news", "psm"), (2,), {"psm": 0.1}
    ),
    "search": Part(
        partial(model_selection, time=Library.time_search), ("news", "psm"), (2,), {"news": 0.1, "psm": 0.1}
    ),
}
