"""The picture of the fit table."""

from collections.abc import Iterable
from itertools import cycle
from math import isfinite
from pathlib import Path

from bench.harness.report import Row
from bench.harness.results import AtLeast


def chart(rows: Iterable[Row], path: Path) -> None:
    """From the rows of the fit table: how many times as long as gapforest each peer takes."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    ratios: dict[str, dict[str, float]] = {}  # by peer, then by data set
    datasets: dict[str, int] = {}
    for row in rows:
        ratio, name = row["time ratio"], f"{row['data']}, {row['trees']} trees"
        if row["library"] != "gapforest" and isinstance(ratio, float) and isfinite(ratio):
            ratios.setdefault(str(row["library"]), {})[name] = ratio
            datasets.setdefault(name, len(datasets))

    figure = Figure(figsize=(8, 1.4 + 0.36 * len(datasets)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", label="gapforest")
    for number, (peer, marker) in enumerate(zip(ratios, cycle("osD^vP"))):
        color = f"C{number}"
        # Peers stopped at the same limit would hide each other.
        shift = 0.14 * (number - (len(ratios) - 1) / 2)
        axes.plot([], [], marker, color=color, label=peer)
        for name, ratio in ratios[peer].items():
            style = r"$\rightarrow$" if isinstance(ratio, AtLeast) else marker
            size = 11 if isinstance(ratio, AtLeast) else 5.5
            axes.plot(ratio, datasets[name] + shift, marker=style, markersize=size, color=color)
    for band in range(0, len(datasets), 2):
        axes.axhspan(band - 0.5, band + 0.5, color="0.95", zorder=0)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("Time to fit, as a multiple of gapforest's (arrow: stopped, so at least this)")
    axes.set_yticks(range(len(datasets)), list(datasets))
    axes.set_ylim(len(datasets) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=150)
