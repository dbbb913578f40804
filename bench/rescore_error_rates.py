"""Measures whether the q-values of `rescore` are true: on simulated searches, and on real files."""

import argparse
import itertools
import lzma
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from bench import paths
from bench.markdown import markdown_table
from bench.rescore_searches import ABSENT, WRONG, Search, simulate

Q_VALUE = 0.01
MOST_FDR = 0.012
LEVELS = {"PSMs": "-m", "peptides": "-r", "proteins": "-l"}
GRID_ROWS = 500, 2000, 10_000, 50_000
BEST_WRONG = 10  # The flip check looks at so many peptides.

T = TypeVar("T")
Table = list[list[str]]


@dataclass(frozen=True)
class Runner:
    command: Sequence[str] = (str(paths.BUILD / "bin/rescore"),)
    jobs: int = len(os.sched_getaffinity(0))

    def tables(self, pin: bytes, options: str, outputs: Iterable[str]) -> list[Table]:
        """The files of these output options, each with its header."""
        with tempfile.TemporaryDirectory() as folder:
            files = {option: Path(folder, option) for option in outputs}
            words = [*options.split(), *(str(word) for pair in files.items() for word in pair)]
            line = [*self.command, "--num-threads", "1", "-v", "0", *words, "--stdinput-tab"]
            done = subprocess.run(line, input=pin, capture_output=True)
            if done.returncode != 0:
                raise RuntimeError(done.stderr.decode())
            return [[row.split("\t") for row in file.read_text().splitlines()] for file in files.values()]

    def over(self, seeds: range, measure: Callable[[int], T]) -> list[T]:
        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(measure, seeds))


def accepted(table: Table) -> Table:
    place = table[0].index("q-value")
    return [row for row in table[1:] if float(row[place]) <= Q_VALUE]


def standard_error(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.std(axis=0, ddof=1) / np.sqrt(len(values)))


@dataclass
class Cell:
    """Runs on searches of one shape. The arrays have a row for each run, and a column for each level."""

    search: Search
    options: str
    counts: np.ndarray
    wrong: np.ndarray

    @property
    def fdrs(self) -> np.ndarray:
        return np.asarray(self.wrong / np.maximum(self.counts, 1))

    def holds(self) -> bool:
        bar = np.maximum(MOST_FDR, Q_VALUE + 2 * standard_error(self.fdrs))
        return bool(np.all(self.fdrs.mean(axis=0) <= bar))

    def __str__(self) -> str:
        figures = zip(LEVELS, self.counts.mean(0), self.fdrs.mean(0), standard_error(self.fdrs), strict=True)
        levels = ", ".join(f"{n:.0f} {name} {fdr:.2%} ± {error:.2%}" for name, n, fdr, error in figures)
        return f"{self.search} {self.options}, {len(self.counts)} runs: {levels}"


def measure_cell(runner: Runner, search: Search, options: str, runs: int) -> Cell:
    def measure(seed: int) -> list[tuple[int, int]]:
        tables = runner.tables(simulate(search, seed), f"-Y -f auto -S {seed} {options}", LEVELS.values())
        lists = [accepted(table) for table in tables]
        return [(len(rows), sum(row[0].startswith((WRONG, ABSENT)) for row in rows)) for rows in lists]

    found = np.array(runner.over(range(1, runs + 1), measure))
    return Cell(search, options, found[..., 0], found[..., 1])


def settle_cell(runner: Runner, search: Search, options: str, runs: int) -> Cell:
    """Among hundreds of means, some pass two standard errors by chance. More runs tell those from a fault."""
    cell = measure_cell(runner, search, options, runs)
    if cell.holds():
        return cell
    print(f"over the bar, so it gets five times the runs: {cell}", flush=True)
    return measure_cell(runner, search, options, 5 * runs)


def grid(rows: int) -> list[tuple[Search, str]]:
    shapes = itertools.product([5, 20, 100], [0.01, 0.1, 0.5], [1, 3, 5])
    searches = [Search(rows, *shape) for shape in shapes]
    searches += [Search(rows, 20, 0.5, spectra, ranks=3) for spectra in (1, 3)]
    return list(itertools.product(searches, ["", f"-N {rows // 2}"]))


def summarise(cells: Sequence[Cell]) -> list[str]:
    """A level's mean is over the cells that accept enough at it. The others' empty lists would flatter it."""
    counts = np.array([cell.counts.mean(0) for cell in cells])
    fdrs = np.array([cell.fdrs.mean(0) for cell in cells])
    telling = [fdr[count >= 1 / Q_VALUE] for count, fdr in zip(counts.T, fdrs.T, strict=True)]
    return [
        f"{sum(len(cell.counts) for cell in cells):,}",
        f"{sum(cell.holds() for cell in cells)} of {len(cells)}",
        *(f"{each.mean():.2%} ({len(each)})" if len(each) else "-" for each in telling),
    ]


def check_grid(runner: Runner, sizes: Sequence[int]) -> bool:
    summary, holds = [], True
    for rows in sizes:
        cells = []
        for search, options in grid(rows):
            # Small searches vary the most, and cost the least.
            runs = int(np.clip(4e6 / ((rows + 2000) * search.features), 4, 60))
            cells.append(cell := settle_cell(runner, search, options, runs))
            print(cell, "" if cell.holds() else "TOO HIGH", flush=True)
            holds &= cell.holds()
        summary.append([f"{rows:,}", *summarise(cells)])
    print(markdown_table(["Rows", "Runs", "Cells that hold", *LEVELS], summary))
    return holds


def flipped_share(runner: Runner, pin: bytes, seed: int) -> float:
    """Half of the decoy peptides are labelled as targets. This is their share of the best decoy peptides."""
    header, *rows = [line.split("\t") for line in pin.decode().splitlines() if "DefaultDirection" not in line]
    rng, peptide = np.random.default_rng(seed), header.index("Peptide")
    flips: dict[str, bool] = {}
    for row in rows:
        row[0] = "target" if row[1] == "1" else "decoy"
        if row[0] == "decoy" and flips.setdefault(row[peptide][2:-2], rng.random() < 0.5):
            row[:2] = "flipped", "1"
    text = "".join("\t".join(row) + "\n" for row in (header, *rows))
    targets, decoys = runner.tables(text.encode(), f"-I concatenated -S {seed}", ["-r", "-B"])
    score = targets[0].index("score")
    wrong = [row for row in targets[1:] + decoys[1:] if row[0] != "target"]
    wrong.sort(key=lambda row: (-float(row[score]), rng.random()))
    return sum(row[0] == "flipped" for row in wrong[:BEST_WRONG]) / BEST_WRONG


def flip_check(runner: Runner, pin: bytes, runs: int) -> tuple[float, float]:
    """The mean share, which is fair at a half, and its standard error."""
    shares = np.array(runner.over(range(1, runs + 1), lambda seed: flipped_share(runner, pin, seed)))
    return float(shares.mean()), float(standard_error(shares))


def counts_over_seeds(runner: Runner, pin: bytes) -> np.ndarray:
    def count(seed: int) -> list[int]:
        return [len(accepted(table)) for table in runner.tables(pin, f"-Y -S {seed}", ["-m", "-r"])]

    return np.array(runner.over(range(1, 11), count))


def check_files(runner: Runner, files: Iterable[Path]) -> bool:
    summary, fair = [], True
    for file in files:
        pin = lzma.decompress(file.read_bytes())
        share, error = flip_check(runner, pin, runs=100)
        fair &= abs(share - 0.5) <= 3 * error
        counts = [f"{each.mean():,.0f} ± {each.std(ddof=1):.0f}" for each in counts_over_seeds(runner, pin).T]
        summary.append([file.name.partition(".")[0], f"{share:.1%} ± {error:.1%}", *counts])
    print(markdown_table(["File", "Flipped share", "PSMs", "Peptides"], summary))
    return fair


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev error-rates", description=__doc__)
    parser.add_argument(
        "--rows", type=int, nargs="*", default=GRID_ROWS, help="the sizes of the simulated searches"
    )
    parser.add_argument("--program", default=Runner.command[0], help="another build of rescore")
    parser.add_argument("--options", default="", help="for every run, as in --options=--percolator-folds")
    parser.add_argument("--jobs", type=int, default=Runner.jobs, help="runs at a time")
    args = parser.parse_args()
    runner = Runner([args.program, *args.options.split()], args.jobs)
    holds = check_grid(runner, args.rows) if args.rows else True
    if folder := os.environ.get("LIBLINEAR_GPU_TEST_DATA"):
        holds &= check_files(runner, sorted(Path(folder, "data/pin").glob("*.pin.xz")))
    else:
        print("The real files are skipped: LIBLINEAR_GPU_TEST_DATA names no folder")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
