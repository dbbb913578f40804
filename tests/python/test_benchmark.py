"""The benchmark's Python parts, on a little data. Results are checked; times are not."""

import numpy as np
import pytest

from bench import python_fits
from bench.__main__ import parse_arguments
from bench.datasets import Dataset
from bench.jobs import Bench
from bench.libsvm_text import write_libsvm
from bench.measure import take_turns
from bench.parts import PARTS
from bench.results import Results, Row, Setup
from bench.targets import compare
from bench.workloads import news


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    x, y = news(np.random.default_rng(1), 0.001)
    folder = tmp_path_factory.mktemp("bench")
    return Bench(Dataset(folder / "news", write_libsvm(folder / "news", x, y), y.astype(float)), 1, folder)


@pytest.mark.parametrize("part", parse_arguments(["--parts", "python"]).parts)
def test_each_part_gives_rows_that_count(part, bench):
    row = Row(part, "news", 0, take_turns(PARTS[part].contenders(bench, 0), repeats=1, budget_seconds=0))
    assert all(run.objective or run.output_digest for runs in row.runs.values() for run in runs)
    comparisons = [each for found in compare(Results(Setup("", 1, 1, 1), [row])).values() for each in found]
    assert len(comparisons) == len(row.runs) - 1
    assert not any(each.fault for each in comparisons)


def test_a_rival_is_timed_at_the_fewest_iterations_that_reach_the_objective(bench):
    race = python_fits.Race(bench)
    (lbfgs,) = (each for each in python_fits.rivals(*race.x.shape, threads=1) if "lbfgs" in each.name)
    entry = race.with_fewest_iterations(race.tighten(lbfgs))
    sooner = entry.given(max_iter=entry.settings["max_iter"] - 1)
    assert race.goal / 1.0011 < race.time(entry).objective <= race.goal < race.time(sooner).objective
    assert race.tighten(lbfgs.given(C=0.1)) is None


def test_rivals_that_are_all_stopped_give_a_lower_bound(bench):
    run = python_fits.Race(bench, most_seconds=1e-6).fastest_rival()
    assert (run.seconds, run.objective) == (1e-6, None) and "lower bound" in run.setting
