import sys

import numpy as np
import pytest

from bench import paths
from bench.c_api import Library, Problem
from bench.certify import certify, read_model
from bench.measure import take_turns
from bench.programs import time_program
from bench.results import Run


def test_contenders_take_turns_until_their_repeats_or_budget_are_spent():
    order = []

    def contender(name, seconds):
        return lambda: order.append(name) or Run(seconds, seconds)

    runs = take_turns(
        {name: contender(name, cost) for name, cost in {"a": 1, "b": 6, "c": 99}.items()}, 4, 10
    )
    assert "".join(order) == "abcabaa"
    assert [len(of_one) for of_one in runs.values()] == [4, 2, 1]


def test_peak_memory_is_the_programs_own():
    ballast = np.ones(300 * 2**20, np.uint8)
    assert 100 < time_program(sys.executable, "-c", "b'x' * (100 << 20)").peak_mib < 150
    del ballast


def test_a_failed_program_is_not_a_measurement():
    with pytest.raises(ChildProcessError, match="status 3\nno good"):
        time_program("sh", "-c", "echo no good >&2; exit 3")


def test_a_failed_library_is_not_a_measurement(data, tmp_path):
    with pytest.raises(ChildProcessError):
        Library(tmp_path / "missing.so").time_train(Problem(data.x, data.y), 0)


def test_the_c_api_is_given_the_problem_that_the_text_holds(data, reference, capfd):
    solver, model_file = reference
    _, model = Library(paths.peer_library("official")).time_train(Problem(data.x, data.y), solver)
    objective, gradient_ratio = certify(data.x, data.y, model)
    assert objective == pytest.approx(certify(data.x, data.y, read_model(model_file))[0], rel=1e-3)
    assert gradient_ratio <= 1
    assert capfd.readouterr().out == ""


def test_the_search_scores_at_least_what_one_of_its_costs_does(data):
    library, problem = Library(paths.peer_library("official")), Problem(data.x, data.y)
    at_cost_one = library.time_cross_validation(problem, 2).accuracy
    assert 0.5 < at_cost_one < 1
    assert at_cost_one - 0.01 <= library.time_search(problem, 2).accuracy < 1


def test_a_contender_can_be_held_to_one_run():
    runs = take_turns({name: lambda: Run(1, 1) for name in "ab"}, 3, 10, once=["b"])
    assert [len(of_one) for of_one in runs.values()] == [3, 1]
