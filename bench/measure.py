"""Runs the chosen rows, workload by workload."""

import datetime
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from bench import paths
from bench.datasets import load_dataset
from bench.machine import OtherLoad, current_commit
from bench.parts import PARTS, Bench, Contenders
from bench.results import Row, Run, Setup


@dataclass
class Plan:
    parts: list[str]
    workloads: list[str]
    solvers: list[int]
    repeats: int
    budget_seconds: float


def take_turns(contenders: Contenders, repeats: int, budget_seconds: float) -> dict[str, list[Run]]:
    """Runs each contender in turn, until it has run `repeats` times or spent the budget; at least once."""
    runs = {name: [run_once()] for name, run_once in contenders.items()}
    for _ in range(repeats - 1):
        for name, run_once in contenders.items():
            if sum(run.seconds for run in runs[name]) < budget_seconds:
                runs[name].append(run_once())
    return runs


def jobs_by_dataset(plan: Plan) -> dict[tuple[str, float], list[tuple[str, int]]]:
    """The parts and solvers to run on each workload and share of its rows."""
    jobs = defaultdict(list)
    for workload, part, solver in product(plan.workloads, plan.parts, plan.solvers):
        if PARTS[part].has_row(workload, solver):
            jobs[workload, PARTS[part].shares.get(workload, 1)].append((part, solver))
    return jobs


def measure(setup: Setup, plan: Plan) -> Iterator[Row]:
    commit = current_commit()
    for (workload, share), jobs in jobs_by_dataset(plan).items():
        with tempfile.TemporaryDirectory(dir=paths.BUILD) as scratch:
            data = load_dataset(workload, setup.scale * share, setup.seed)
            bench = Bench(data, setup.threads, Path(scratch))
            for part, solver in jobs:
                load = OtherLoad()
                runs = take_turns(PARTS[part].contenders(bench, solver), plan.repeats, plan.budget_seconds)
                today = datetime.date.today().isoformat()
                yield Row(part, workload, solver, runs, today, commit, load.cores(), share)
