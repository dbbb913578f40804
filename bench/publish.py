"""Writes the results into the README and the docs."""

from pathlib import Path

from bench.chart import draw_chart
from bench.results import Results
from bench.tables import describe_setup, full_tables, headline_table
from bench.targets import NEWTON_BLOCK, SOLVERS_BLOCK, in_block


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


def contents(results: Results, block: str) -> tuple[str, str]:
    """For the README, and for the benchmark's page."""
    measured = f"Measured by `./dev bench` on {describe_setup(results.setup)}"
    dates = ", ".join(sorted({row.date for row in results.rows}))
    cut = any(row.share != 1 for row in results.rows)
    note = " Some workloads are [cut short](docs/benchmark.md), where LIBLINEAR takes minutes." if cut else ""
    chart = "![Speed-up over each peer, by workload](benchmark.svg)\n\n" if block == NEWTON_BLOCK else ""
    return (
        f"{headline_table(results)}\n\n{measured}.{note}",
        f"{measured}; seed {results.setup.seed}; {dates}.\n\n{chart}{full_tables(results)}",
    )


def publish(results: Results, root: Path) -> None:
    """Rewrites the blocks that the results have rows for, and leaves the others as they are."""
    texts = {
        page: page.read_text(encoding="utf-8") for page in (root / "README.md", root / "docs/benchmark.md")
    }
    for block in (NEWTON_BLOCK, SOLVERS_BLOCK):
        if (own := in_block(results, block)).rows:
            for page, content in zip(texts, contents(own, block), strict=True):
                texts[page] = with_block(page, texts[page], block, content)
    # Nothing is written until every page is known to have its markers.
    if (charted := in_block(results, NEWTON_BLOCK)).rows:
        draw_chart(charted, root / "docs/benchmark.svg")
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")
