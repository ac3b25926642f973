"""Draw accuracy against tokens as SVG whose text takes the colour of the page."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

Line = Sequence[tuple[float, float]]  # tokens and accuracy

INK = "#777778"  # legible on light and dark, and found again by `inline`
COLOURS = ("#2f7de1", "#e08a1e", "#1fa37a", "#c2569b", "#8a6fd6", "#a08b4a", "#d6544a")
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "idpr",
    "font.family": "sans-serif",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK
    ),
}


def plot(
    lines: Mapping[str, Line],
    marks: Mapping[str, tuple[float, float]],
    across: str,
    up: str,
    narrow: bool = False,
) -> str:
    """Stress the first line and the first mark; a `narrow` plot fits a phone, its legend below."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4, 4.8) if narrow else (8, 4.2), layout="constrained")
        axes = figure.add_subplot(xlabel=across, ylabel=up)
        for n, (name, line) in enumerate(lines.items()):
            dashes = {"random": ":", "oracle": "--"}.get(name)
            colour = INK if dashes else COLOURS[n % len(COLOURS)]
            axes.plot(
                *zip(*line, strict=True),
                dashes or "-",
                color=colour,
                linewidth=1.3 if n else 2.4,
                zorder=2 if n else 3,
                label=name,
            )
        for n, (name, at) in enumerate(marks.items()):
            colour, size = (INK, 6) if n else (COLOURS[0], 11)
            axes.plot(*at, "osD^vP"[n % 6], color=colour, markersize=size, zorder=4, label=name)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color=INK, alpha=0.2)
        if narrow:
            figure.legend(loc="outside lower center", ncols=2, frameon=False)
        else:
            figure.legend(loc="outside right upper", frameon=False)
        file = io.StringIO()
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(file, format="svg", transparent=True, metadata=blank)
    return file.getvalue()


def inline(svg: str) -> str:
    return svg[svg.index("<svg") :].replace(INK, "currentColor")
