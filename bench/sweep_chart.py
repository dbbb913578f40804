"""Draws the sweep: a panel for each axis, with the speed-up at each point."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from bench.chart import DOES_NOT_COUNT, save_figure
from bench.results import Results
from bench.shapes import AXES, axis_of
from bench.tables import describe_setup
from bench.targets import SWEEP, Comparison, by_solver, compare

TITLES = {
    "features": "Features, sparse",
    "dense-features": "Features, dense",
    "density": "Density",
    "rows": "Rows",
    "classes": "Classes",
    "data": "Unscaled and skewed data",
}
STYLES = {0: ("C0", "o"), 1: ("C2", "^"), 2: ("C1", "s")}  # Each solver's colour and marker.


def draw_panel(axes: Axes, axis: str, comparisons: list[Comparison]) -> None:
    labels, numeric = list(AXES[axis]), axis != "data"
    places = [float(label) if numeric else index for index, label in enumerate(labels)]
    place = {f"{axis}={label}": x for label, x in zip(labels, places, strict=True)}
    for solver, of_solver in by_solver(comparisons).items():
        colour, marker = STYLES[solver]
        counted = [each for each in of_solver if not each.fault]
        x, y = [place[each.row.workload] for each in counted], [each.ratio for each in counted]
        axes.plot(x, y, color=colour, marker=marker, markersize=4, linestyle="-" if numeric else "")
    for each in comparisons:
        if each.fault:
            axes.plot(place[each.row.workload], each.ratio, "X", color=DOES_NOT_COUNT)
    axes.axhline(1, color="black", linewidth=1)
    axes.set_title(TITLES[axis], fontsize=10)
    axes.set_xscale("log" if numeric else "linear")
    axes.set_xticks(
        places, labels, fontsize=8, rotation=0 if numeric else 35, ha="center" if numeric else "right"
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)


def draw_sweep(results: Results, path: Path) -> None:
    comparisons = compare(results)[SWEEP]
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, len(AXES) // 2, sharey=True, squeeze=False).ravel()
    for axes, axis in zip(panels, AXES, strict=True):
        draw_panel(axes, axis, [each for each in comparisons if axis_of(each.row.workload) == axis])
    for solver in by_solver(comparisons):
        colour, marker = STYLES[solver]
        panels[0].plot([], [], marker, color=colour, label=f"-s {solver}")
    if any(each.fault for each in comparisons):
        panels[0].plot([], [], "X", color=DOES_NOT_COUNT, label="does not count")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.supylabel("Times faster than LIBLINEAR 2.50", fontsize=10)
    figure.supxlabel(describe_setup(results.setup), fontsize=9)
    save_figure(figure, path)
