"""The most that many cores could gain on each main job, from file to result. See docs/benchmark.md."""

import argparse
import datetime
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from bench import paths
from bench.datasets import Dataset, load_data
from bench.kernel_data import KERNEL_OPTIONS, a9a_file
from bench.libsvm_text import write_libsvm
from bench.machine import describe_machine, reclaim_memory
from bench.markdown import format_seconds, markdown_table, three_digits
from bench.programs import read_into_page_cache, time_program
from bench.publish import MANUAL, with_block
from bench.replay import Replay, replay
from bench.workloads import WORKLOADS

CORES = (16, 64)


@dataclass(frozen=True)
class Job:
    workload: str
    program: str
    options: tuple[str, ...] = ()
    targets: tuple[float | None, ...] = (12, 30)  # On each of CORES.

    @property
    def name(self) -> str:
        return f"`{' '.join((self.program, *self.options))}` on {self.workload}"


JOBS = (
    *(Job(name, "train", how) for name, how in product(WORKLOADS, ((), ("-s", "0"), ("-s", "2")))),
    Job("probe", "train", ("-s", "0", "--multinomial")),
    *(Job("tags", "train", ("--multilabel", *how)) for how in ((), ("-s", "0"), ("-s", "2"))),
    *(Job(name, "train", ("-s", solver), (8, 16)) for name, solver in product(("news", "clicks"), "356")),
    Job("news", "predict"),
    Job("pin-5M", "rescore", ("-Y",)),
    Job("a9a", "svm-train", KERNEL_OPTIONS["a9a"], (8, None)),
)


@dataclass
class Ceilings:
    job: Job
    one_thread_seconds: float
    replays: list[Replay]  # On each of CORES.

    def cells(self) -> list[str]:
        gains = (f"{three_digits(self.one_thread_seconds / run.ideal_seconds)}x" for run in self.replays)
        serial = self.replays[-1].serial_seconds / self.replays[-1].ideal_seconds
        return [self.job.name, format_seconds(self.one_thread_seconds), *gains, f"{serial:.0%}"]

    def verdict(self) -> str:
        reached = (self.one_thread_seconds / run.ideal_seconds for run in self.replays)
        pairs = zip(reached, self.job.targets, strict=True)
        return ", ".join(f"{goal}x {'met' if gain >= goal else 'missed'}" for gain, goal in pairs if goal)

    def longest_serial_sections(self, count: int = 3) -> Iterator[str]:
        for stretch in [each for each in self.replays[-1].stretches if each.is_serial][:count]:
            yield f"{1e3 * stretch.ideal_seconds:6.1f} ms serial, {stretch.name}"


def text_of(workload: str, scale: float) -> Path:
    """Dense workloads come as arrays, and are written once."""
    if (path := paths.CACHE / f"data/{workload}-scale{scale:g}-seed1.svm").exists():
        return path
    data = load_data(workload, scale, seed=1)
    if isinstance(data, Dataset):
        return data.text
    write_libsvm(path, data.x, data.y)
    return path


def arguments(job: Job, text: Path, threads: int, scratch: Path) -> list[str | Path]:
    """The outputs are new files, as replacing one makes the system write to the disk."""
    output, second = scratch / "output", scratch / "second-output"
    for old in (output, second):
        old.unlink(missing_ok=True)
    if job.program == "rescore":
        # Its own flag stops at the machine's cores, so more come from the environment.
        machine = ["--num-threads", "1"] if threads == 1 else []
        return [*job.options, *machine, "--device", "cpu", "-m", output, "-r", second, text]
    if job.program == "predict":
        return ["--threads", str(threads), text, scratch / "model", output]
    return [*job.options, "-q", "--threads", str(threads), "--device", "cpu", text, output]


def measure(job: Job, text: Path, repeats: int, budget_seconds: float) -> Ceilings:
    with tempfile.TemporaryDirectory(dir=paths.BUILD) as folder:
        scratch = Path(folder)
        if job.program == "predict":
            time_program(paths.BUILD / "bin/train", "-q", "-s", "0", text, scratch / "model")

        def ready(threads: int) -> list[str | Path]:
            read_into_page_cache(text)
            reclaim_memory(2 * text.stat().st_size + (1 << 29))
            return arguments(job, text, threads, scratch)

        def time_alone() -> float:
            return time_program(paths.BUILD / "bin" / job.program, *ready(1)).cpu_seconds

        alone = [time_alone()]
        runs = repeats if alone[0] < budget_seconds else 1
        alone += [time_alone() for _ in range(runs - 1)]
        replays = [replay(job.program, partial(ready, cores), runs, cores) for cores in CORES]
    return Ceilings(job, statistics.median(alone), replays)


def table(all_found: list[Ceilings]) -> str:
    header = ["Job", "1 thread", *(f"Ceiling on {cores} cores" for cores in CORES), f"Serial on {CORES[-1]}"]
    return markdown_table(header, [found.cells() for found in all_found])


def main(argv: list[str] | None = None) -> list[Ceilings]:
    parser = argparse.ArgumentParser(prog="./dev bench --parts ceilings", description=__doc__)
    workloads = list(dict.fromkeys(job.workload for job in JOBS))
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows (default 1)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each kind (default 3)")
    parser.add_argument(
        "--budget", type=float, default=10.0, help="a job that takes longer on one thread runs once"
    )
    parser.add_argument("--publish", action="store_true", help=f"write the table into {MANUAL}")
    args = parser.parse_args(argv)

    all_found = []
    for workload in args.workloads:
        if workload == "a9a" and not a9a_file().exists():
            print(f"Leaving out a9a: there is no {a9a_file()}")
            continue
        text = text_of(workload, args.scale)
        for job in (job for job in JOBS if job.workload == workload):
            all_found.append(found := measure(job, text, args.repeats, args.budget))
            print(
                " | ".join([*found.cells(), found.verdict()]),
                *found.longest_serial_sections(),
                sep="\n",
                flush=True,
            )
    print(f"\n{table(all_found)}")
    if args.publish:
        page = paths.ROOT / MANUAL
        scale = "" if args.scale == 1 else f"; workloads at scale {args.scale:g}"
        machine = ", ".join(describe_machine().split(", ")[:3])
        block = f"*{machine}{scale}; {datetime.date.today()}.*\n\n{table(all_found)}"
        page.write_text(with_block(page, page.read_text("utf-8"), "benchmark-ceilings", block), "utf-8")
    return all_found


if __name__ == "__main__":
    main()
