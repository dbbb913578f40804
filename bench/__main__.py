"""Times liblinear-gpu beside LIBLINEAR and checks every model. See docs/benchmark.md."""

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from bench import paths
from bench.datasets import HEART_SCALE
from bench.machine import describe_machine
from bench.measure import Plan, measure
from bench.parts import PARTS
from bench.results import Results, Row, Setup, load_results
from bench.tables import describe_setup, format_seconds, full_tables
from bench.targets import compare


def positive(kind: type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return kind(text)

    return number


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    workloads = list(dict.fromkeys(name for part in PARTS.values() for name in part.workloads))
    solvers = sorted({solver for part in PARTS.values() for solver in part.solvers})
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS), help="default: all")
    add("--workloads", nargs="+", choices=workloads, default=workloads, help="default: all")
    add("--solvers", nargs="+", type=int, choices=solvers, default=solvers, help="default: all")
    add("--scale", type=positive(float), default=1.0, help="multiplies the rows (default 1)")
    add("--seed", type=int, default=1, help="redraws the synthetic workloads (default 1)")
    add("--threads", type=positive(int), default=2, help="for ours and liblinear-multicore (default 2)")
    add("--repeats", type=positive(int), default=5, help="most runs of a contender in a row (default 5)")
    add(
        "--budget",
        type=float,
        default=8.0,
        help="seconds after which a contender stops repeating (default 8)",
    )
    add("--results", type=Path, help="default: build/benchmark/scaleX-seedN-threadsN.json")
    add("--saved", action="store_true", help="measure nothing: use the saved results")
    add("--publish", action="store_true", help="write the results into README.md and docs/")
    return parser.parse_args(argv)


def progress_line(row: Row) -> str:
    times = (
        f"{name} {format_seconds(statistics.median(run.seconds for run in runs))}"
        for name, runs in row.runs.items()
    )
    return f"{row.workload}, {row.part}, -s {row.solver}: {', '.join(times)}"


def measure_into(path: Path, args: argparse.Namespace) -> Results:
    setup = Setup(describe_machine(), args.scale, args.seed, args.threads)
    results = load_results(path) if path.exists() else Results(setup)
    if results.setup != setup:
        raise ValueError(
            f"{path} was measured with {results.setup}: delete it, or name another with --results"
        )
    if "small" in args.parts and "heart_scale" in args.workloads and not HEART_SCALE.exists():
        print(f"Leaving out heart_scale: this system did not install {HEART_SCALE}", file=sys.stderr)
        args.workloads.remove("heart_scale")

    measured = False
    for row in measure(setup, Plan(args.parts, args.workloads, args.solvers, args.repeats, args.budget)):
        print(progress_line(row), flush=True)
        results.put(row)
        results.save(path)
        measured = True
    if not measured:
        raise ValueError("no row has that part, workload and solver")
    return results


def main(argv: list[str] | None = None) -> int:
    """Returns 1 if a row does not count. A missed target is only reported: timings are noisy."""
    args = parse_arguments(argv)
    name = f"scale{args.scale:g}-seed{args.seed}-threads{args.threads}.json"
    path = args.results or paths.BUILD / "benchmark" / name
    results = load_results(path) if args.saved else measure_into(path, args)
    print(f"\n{describe_setup(results.setup)}\n\n{full_tables(results)}\nRaw results: {path}")
    if args.publish:
        from bench.publish import publish  # Keeps Matplotlib out of the process while it measures.

        publish(results, paths.ROOT)
        print("Published to README.md and docs/")
    return int(any(each.fault for of_target in compare(results).values() for each in of_target))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        sys.exit(f"bench: {error}")
