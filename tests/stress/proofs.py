"""Trains everyday problems with `train`, and checks each reported gap against an independent solve."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from differential import parse_arguments, start_of_command, train_peer
from everyday_cases import draw_case
from optimum import CrammerSinger, Objective, least_objective
from random_cases import CRAMMER_SINGER, ONE_CLASS, REGRESSION
from threadpoolctl import threadpool_limits

from bench.c_api import SOLVERS
from bench.certify import read_model

JUDGE_NOISE = 1e-11  # A share of the objective.


@dataclass
class Verdict:
    fault: str = ""
    proven: bool = False
    seconds: float = 0


def write_exactly(path, x, y):
    words = [f" {j + 1}:{value!r}" for j, value in zip(x.indices.tolist(), x.data.tolist(), strict=True)]
    ends = x.indptr.tolist()
    lines = [f"{label!r}{''.join(words[ends[i] : ends[i + 1]])}" for i, label in enumerate(y.tolist())]
    if x.shape[1] - 1 not in x.indices[: ends[1]]:
        lines[0] += f" {x.shape[1]}:0"  # The model then has every column.
    path.write_text("\n".join(lines) + "\n")


def problems_of(case, model):
    """For each of the model's outputs, its objective and its weights, without the columns that are all 0."""
    options, light, rows = case.options, case.x.shape[1] - case.numeric, len(case.y)
    used = np.unique(case.x[:, :light].indices)
    numeric = np.c_[case.x[:, light:].toarray(), np.full((rows, int(case.bias >= 0)), case.bias)]
    costs = options.c * (case.row_weights if len(case.row_weights) else np.ones(rows)) * 1.0
    if case.solver == CRAMMER_SINGER:
        for label, weight in options.class_weights:
            costs[case.y == label] *= weight
        own = (case.y[:, None] == model.labels).argmax(1)
        problem = CrammerSinger.of(case.x[:, used], numeric, own, costs, len(model.labels))
        yield problem, np.r_[model.w[used], model.w[light:]].ravel()
        return
    for output, w in enumerate(model.w.T):
        target = case.y if case.solver in REGRESSION else np.where(case.y == model.labels[output], 1.0, -1.0)
        cost = costs.copy()
        for label, weight in options.class_weights:
            cost[(case.y == label) & ((target > 0) | (len(model.labels) == 2))] *= weight
        problem = Objective(case.x[:, used], numeric, target, cost, case.solver, options.p, options.free_bias)
        yield problem, np.r_[w[used], w[light:]]


def allowed_share(case):
    tolerance = case.options.eps or SOLVERS[case.solver][1]
    return min(tolerance, 0.01) if case.solver in (0, 2, 5, 6, 11, 21) else 0.05 * min(tolerance, 0.2)


def one_class_bound(case, model):
    """The lower bound on the optimum that any weights give, with the best threshold for them."""
    w = model.w[:, 0].astype(np.longdouble)
    scores = np.sort(case.x @ w)
    filled = np.minimum(np.arange(len(scores)) + 1, case.options.nu * len(scores))
    return float(np.diff(filled, prepend=0) @ scores - w @ w / 2)


def check_one_class_gap(case, model, said):
    ours, bound = (model.w**2).sum() / 2, max(one_class_bound(case, model), 0)
    if not ours - bound <= said["gap"] + JUDGE_NOISE * ours:
        return f"false gap: {said}, but the objective is {ours:.12g} and the bound {bound:.12g}"
    return ""


def check_gaps(case, model, report):
    """The first thing that the report says and is not so."""
    if case.solver == ONE_CLASS:
        return check_one_class_gap(case, model, report["problems"][0])
    for (problem, w), said in zip(problems_of(case, model), report["problems"], strict=True):
        ours, least = problem.value(w), least_objective(problem, w)
        if not max(ours, said["objective"]) - least <= said["gap"] + JUDGE_NOISE * ours:
            return f"false gap: {said}, but the objective is {ours:.12g} and {least:.12g} can be had"
        floor = 1e-12 * problem.value(0 * w) * case.options.free_bias  # That optimum can be 0.
        if said["converged"] and not said["gap"] <= allowed_share(case) * max(said["objective"], floor):
            return f"converged beyond the tolerance: {said}"
    return ""


def objective_of(case, model):
    if case.solver == ONE_CLASS:
        return (model.w**2).sum() / 2
    return sum(problem.value(w) for problem, w in problems_of(case, model))


def check_against_peer(case, model):
    rows = np.repeat(np.arange(len(case.y)), case.row_weights if len(case.row_weights) else 1)
    theirs = train_peer(replace(case, x=case.x[rows], y=case.y[rows]))
    if theirs is None and case.solver == ONE_CLASS:
        return ""  # w = 0 is not feasible.
    ours, peers = (objective_of(case, each) for each in (model, theirs or replace(model, w=0 * model.w)))
    return "" if ours <= peers * (1 + 1e-6) else f"unproven at {ours:.6g}, above LIBLINEAR's {peers:.6g}"


def train(case, folder):
    """The model and the report."""
    write_exactly(folder / "data", case.x, case.y)
    command = [*start_of_command(case, folder), "-q", *case.flags(), "--report", folder / "report"]
    if len(case.row_weights):
        np.savetxt(folder / "weights", case.row_weights, fmt="%d")
        command += ["-W", folder / "weights"]
    command += [folder / "data", folder / "model"]
    subprocess.run(["timeout", "600", *map(str, command)], capture_output=True, text=True, check=True)
    return read_model(folder / "model"), json.loads((folder / "report").read_text())


def judge(case):
    with TemporaryDirectory() as folder:
        try:
            model, report = train(case, Path(folder))
        except subprocess.CalledProcessError as failure:
            return Verdict(f"status {failure.returncode}: {failure.stderr.strip()}")
    proven = report["converged"] and not report["warnings"]
    with threadpool_limits(1):
        fault = check_gaps(case, model, report) or ("" if proven else check_against_peer(case, model))
    return Verdict(fault, proven, report["seconds"]["total"])


def judge_seed(seed):
    return judge(draw_case(seed))


def main():
    args = parse_arguments("proofs", __doc__, cases=3200)
    seeds, tally = range(args.first, args.first + args.cases), Counter()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for seed, verdict in zip(seeds, pool.map(judge_seed, seeds), strict=True):
            if verdict.fault or not verdict.proven or args.keep:
                case = draw_case(seed)
                outcome = verdict.fault or ("proven" if verdict.proven else "unproven")
                print(f"case {seed}, {case}: {outcome}", flush=True)
            if args.keep:
                write_exactly(args.keep / f"case-{seed}.svm", case.x, case.y)
            tally.update(faults=int(bool(verdict.fault)), proven=int(verdict.proven))
            tally["seconds"] += verdict.seconds
    print(f"{tally['faults']} faults in {len(seeds)} cases, which took {tally['seconds']:.0f} s to train")
    print(f"{tally['proven']} ({tally['proven'] / len(seeds):.2%}) ended proven, with no warning")
    return 1 if tally["faults"] or tally["proven"] < 0.995 * len(seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
