"""Trains random cases with `train` and with LIBLINEAR 2.50, and judges both models in float64."""

import argparse
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse as sp
from random_cases import ONE_CLASS, draw_case

from bench import paths
from bench.c_api import Library, Problem
from bench.certify import certify, read_model
from bench.libsvm_text import write_libsvm
from bench.mpi_launch import MPI_TRAIN, mpirun

TRAIN = paths.BUILD / "bin/train"
SIMULATED_DEVICE = paths.BUILD / "tests/simulated/lib"
SIMULATED = ("gpu", "mix")
# After so long a case is taken to hang. The simulated device is about 35 times slower than the CPU.
SECONDS, SIMULATED_SECONDS = 600, 3600


@dataclass
class Verdict:
    fault: str = ""
    stopped_short: bool = False
    objective_ratio: float | None = 1  # None if the model was only compared with w = 0.


def start_of_command(case, folder):
    if case.placement in SIMULATED:
        # A program looks for the CUDA module in the lib/ beside its bin/.
        (folder / "bin").mkdir()
        (folder / "lib").symlink_to(SIMULATED_DEVICE)
        program = shutil.copy(TRAIN, folder / "bin")
        return ["env", f"LD_LIBRARY_PATH={SIMULATED_DEVICE}", program, "--device", case.placement]
    if case.placement in ("rows", "features") and MPI_TRAIN.exists():
        return [*mpirun(1 << 20), "-n", 2 + case.threads % 2, MPI_TRAIN, "--split", case.placement]
    return [TRAIN, "--device", "cpu"]


def train_peer(case):
    """Nothing if LIBLINEAR crawls, which it can do for minutes."""
    x = case.x
    if case.bias >= 0:
        x = sp.hstack([x, np.full((len(case.y), 1), case.bias)], format="csr")
    peer = Library(paths.peer_library("official"), most_cpu_seconds=3)
    try:
        _, model = peer.time_train(Problem(x, case.y), case.solver, options=case.options)
    except TimeoutError:
        return None
    return replace(model, bias=case.bias)


def one_class_objective(case, model):
    """The primal one, at the best threshold."""
    w, budget = model.w[:, 0], case.options.nu * len(case.y)
    scores = np.sort(case.x @ w)
    rho = scores[min(int(budget), len(scores) - 1)]
    return w @ w / 2 - budget * rho + np.maximum(0, rho - scores).sum()


def objective_and_gradient(case, model):
    if case.solver == ONE_CLASS:
        return one_class_objective(case, model), None
    options = case.options
    weights = dict(options.class_weights)
    return certify(case.x, case.y, model, options.c, options.eps, options.p, options.free_bias, weights)


def slack_at_zero(case, model, peers):
    """In two kinds of problem the optimum can be 0, and no share of that can be met."""
    if case.solver == ONE_CLASS and peers >= 0:  # LIBLINEAR has found nothing better than w = 0.
        rows, tolerance = len(case.y), case.options.eps or 0.01
        return 0.1 * tolerance * case.options.nu * min(rows, (case.x.data**2).sum())  # The documented rule.
    at_zero, _ = objective_and_gradient(case, replace(model, w=0 * model.w))
    return 1e-9 * at_zero * case.options.free_bias


def compare(case, ours, theirs, stopped_short):
    if theirs is None:
        return replace(compare(case, ours, replace(ours, w=0 * ours.w), stopped_short), objective_ratio=None)
    if (ours.labels, ours.w.shape) != (theirs.labels, theirs.w.shape):
        return Verdict(f"labels and shape {ours.labels} {ours.w.shape}, not {theirs.labels} {theirs.w.shape}")
    objective, gradient = objective_and_gradient(case, ours)
    peers, _ = objective_and_gradient(case, theirs)
    ratio = 1 + (objective - peers) / max(abs(peers), 50 * slack_at_zero(case, ours, peers), 1e-300)
    fault = ""
    if not ratio <= 1.02:
        fault = f"the objective is {objective:.6g}, and LIBLINEAR's {peers:.6g}"
    elif gradient is not None and gradient > 1 and not stopped_short:
        fault = f"the gradient is {gradient:.3g} times the threshold"
    return Verdict(fault, stopped_short, ratio)


def judge(case, keep_as=None):
    with TemporaryDirectory() as name:
        folder = Path(name)
        case.x = write_libsvm(folder / "data", case.x, case.y)
        if keep_as:
            shutil.copy(folder / "data", keep_as)
        command = [*start_of_command(case, folder), "-q", *case.flags(), folder / "data", folder / "model"]
        seconds = SIMULATED_SECONDS if case.placement in SIMULATED else SECONDS
        ended = subprocess.run(map(str, ["timeout", seconds, *command]), capture_output=True, text=True)
        if ended.returncode != 0:
            verdict = Verdict(f"status {ended.returncode}: {ended.stderr.strip()}")
        else:
            ours = read_model(folder / "model")
            verdict = compare(case, ours, train_peer(case), "stopped short" in ended.stderr)
    return replace(verdict, fault=verdict.fault and f"{case}: {verdict.fault}")


def judge_seed(seed, keep_in=None):
    verdict = judge(draw_case(seed), keep_in and keep_in / f"case-{seed}.svm")
    return replace(verdict, fault=verdict.fault and f"case {seed}, {verdict.fault}")


def parse_arguments(command, description, cases):
    parser = argparse.ArgumentParser(prog=f"./dev {command}", description=description)
    parser.add_argument("cases", type=int, nargs="?", default=cases)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--keep", type=Path, help="a folder for the cases' data files")
    return parser.parse_args()


def main():
    args = parse_arguments("differential", __doc__, cases=10_000)
    seeds, tally = range(args.first, args.first + args.cases), Counter(faults=0)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for verdict in pool.map(judge_seed, seeds, [args.keep] * len(seeds)):
            if verdict.fault:
                print(verdict.fault, flush=True)
            tally.update(faults=bool(verdict.fault), short=verdict.stopped_short)
            ratio = verdict.objective_ratio
            tally.update(alone=ratio is None, better=ratio is not None and ratio < 0.98)
    print(f"{tally['faults']} faults in {len(seeds)} cases")
    print(f"{tally['better']} ended more than 2% below LIBLINEAR's objective")
    print(f"{tally['short']} warned that they stopped short")
    print(f"{tally['alone']} were not compared, as LIBLINEAR took too long")
    return 1 if tally["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
