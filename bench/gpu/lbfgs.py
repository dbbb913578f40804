"""The kit's peer for many dense classes: full-batch L-BFGS in PyTorch, until it has reached an objective.

The file has the rows as float32, and then each row's class, from 0, as int32. The last line of the output is
either `reached|short SECONDS EVALUATIONS OBJECTIVE`, or `skipped` and why.
"""

import argparse
import contextlib
import time
from typing import Any

HISTORY = 10  # PyTorch's default of 100 makes each step slower.
MOST_STEPS = 100_000


class Done(Exception):
    """Ends L-BFGS from within an evaluation."""


def sum_of_losses(torch: Any, scores: Any, classes: Any, loss: str) -> Any:
    if loss == "softmax":
        return torch.nn.functional.cross_entropy(scores, classes, reduction="none").sum(dtype=torch.float64)
    # log(1 + exp(-s)) = log(1 + exp(s)) - s
    by_row = torch.nn.functional.softplus(scores).sum(dim=1) - scores.gather(1, classes[:, None])[:, 0]
    return by_row.sum(dtype=torch.float64)


def race(torch: Any, given: argparse.Namespace) -> str:
    """The time includes CUDA's start and the upload, but not reading the file."""
    values = given.rows * given.columns
    words = torch.from_file(given.file, size=values + given.rows, dtype=torch.int32).clone()
    torch.optim.LBFGS([torch.zeros(1)])  # The first optimiser imports much of PyTorch.

    start = time.perf_counter()
    x = words[:values].view(torch.float32).view(given.rows, given.columns).to(given.device)
    classes = words[values:].long().to(given.device)
    weights = torch.zeros(given.columns, given.classes, device=given.device, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights],
        max_iter=MOST_STEPS,
        tolerance_grad=0,
        tolerance_change=0,
        history_size=HISTORY,
        line_search_fn="strong_wolfe",
    )
    objectives: list[float] = []

    def evaluate() -> Any:
        optimiser.zero_grad()
        penalty = weights.square().sum(dtype=torch.float64) / 2
        objective = penalty + sum_of_losses(torch, x @ weights, classes, given.loss)
        objectives.append(objective.item())
        if objectives[-1] <= given.goal or time.perf_counter() - start > given.seconds:
            raise Done
        objective.backward()
        return objective

    with contextlib.suppress(Done):
        optimiser.step(evaluate)
    best = min(objectives)
    verdict = "reached" if best <= given.goal else "short"
    return f"{verdict} {time.perf_counter() - start} {len(objectives)} {best}"


def main() -> str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    for name in ("rows", "columns", "classes"):
        parser.add_argument(name, type=int)
    parser.add_argument("loss", choices=["softmax", "one-vs-rest"])
    parser.add_argument("goal", type=float, help="the objective to reach, with C = 1 and no bias")
    parser.add_argument("seconds", type=float, help="after which it gives up")
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    try:
        import torch
    except ImportError:
        return "skipped PyTorch is not installed"
    if given.device == "cuda" and torch.cuda.device_count() == 0:
        return "skipped this PyTorch sees no GPU"
    return race(torch, given)


if __name__ == "__main__":
    print(main())
