"""Writes the results into the README and the docs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.chart import draw_chart
from bench.results import Results
from bench.sweep_chart import draw_sweep
from bench.tables import describe_setup, full_tables, headline_table, ratios_table, searches_table


@dataclass(frozen=True)
class Chart:
    file: str
    description: str
    draw: Callable[[Results, Path], None]


@dataclass(frozen=True)
class Block:
    """A marked stretch of the benchmark's page. Each is published on its own, and so at its own scale."""

    name: str
    parts: tuple[str, ...]
    in_readme: bool = False
    chart: Chart | None = None
    headline: Callable[[Results], str] = headline_table


BLOCKS = (
    Block(
        "benchmark",
        ("library", "train", "predict", "small"),
        in_readme=True,
        chart=Chart("benchmark.svg", "Speed-up over each peer, by workload", draw_chart),
    ),
    Block("benchmark-solvers", ("default", "others", "cv", "search"), in_readme=True),
    Block(
        "benchmark-python", ("python-train", "python-predict", "python-read", "python-fit"), in_readme=True
    ),
    Block("benchmark-rescore", ("rescore",), in_readme=True, headline=searches_table),
    Block("benchmark-l1", ("l1-small", "l1-c10", "l1-c100")),
    Block("benchmark-tolerance", ("tolerance",)),
    Block("benchmark-cost", ("cost",)),
    Block("benchmark-redrawn", ("redrawn",)),
    Block("benchmark-sweep", ("sweep",), chart=Chart("sweep.svg", "Speed-up along each axis", draw_sweep)),
    Block("benchmark-mpi", ("mpi-newton",)),
    Block("benchmark-mpi-methods", ("mpi-straggler", "mpi-methods")),
    Block(
        "benchmark-kernel",
        ("kernel-train", "kernel-predict", "kernel-ranks"),
        in_readme=True,
        headline=ratios_table,
    ),
    Block("benchmark-factor", ("factor", "factor-ranks"), in_readme=True, headline=ratios_table),
    Block("benchmark-passes", ("passes",)),
    Block("benchmark-growth", ("growth", "threads")),
)


def markers(block: str) -> tuple[str, str]:
    return f"<!-- {block}:start -->", f"<!-- {block}:end -->"


def with_block(page: Path, text: str, block: str, content: str) -> str:
    """The page's text, with `content` between the block's markers."""
    start, end = markers(block)
    before, _, rest = text.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the markers {start} and {end}")
    return f"{before}{start}\n{content}\n{end}{after}"


def contents(results: Results, block: Block) -> tuple[str, str]:
    """For the README, and for the benchmark's page."""
    measured = f"Measured by `./dev bench` on {describe_setup(results.setup)}"
    dates = ", ".join(sorted({row.date for row in results.rows}))
    cut = any(row.share != 1 for row in results.rows)
    note = " Some workloads are [cut short](docs/benchmark.md), where LIBLINEAR takes minutes." if cut else ""
    chart = f"![{block.chart.description}]({block.chart.file})\n\n" if block.chart else ""
    return (
        f"{block.headline(results)}\n\n{measured}.{note}",
        f"{measured}; seed {results.setup.seed}; {dates}.\n\n{chart}{full_tables(results)}",
    )


def publish(results: Results, root: Path) -> None:
    """Rewrites the blocks that the results have rows for, and leaves the others as they are."""
    readme, manual = root / "README.md", root / "docs/benchmark.md"
    texts = {page: page.read_text(encoding="utf-8") for page in (readme, manual)}
    measured = {block: own for block in BLOCKS if full_tables(own := results.of_parts(*block.parts))}
    for block, own in measured.items():
        headline, tables = contents(own, block)
        texts[manual] = with_block(manual, texts[manual], block.name, tables)
        if block.in_readme:
            texts[readme] = with_block(readme, texts[readme], block.name, headline)
    # Nothing is written until every page is known to have its markers.
    for block, own in measured.items():
        if block.chart:
            block.chart.draw(own, root / "docs" / block.chart.file)
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")
