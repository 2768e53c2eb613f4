"""The matplotlib figure of a picture or a film: the scene, its legends, and the totals. Lengths are in inches.

It uses no pyplot, so it needs no screen and leaves the program's own figures and style alone.
"""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle, StepPatch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from PIL import Image

from ..core.engine import Engine
from ..modules.parameters import short_names
from ..support.text import number, one_line
from .curves import DASHES, bins_of, curves_of, histograms_of, plotted
from .figure_scene import draw_frame, draw_layers, limits_of
from .looks import GROUND
from .scene import Scene, Shaded, total_colours

_DPI = 120
_HEIGHT, _SCENE_SIDE, _LEGEND_WIDTH, _TOTALS_WIDTH = 5.7, 4.9, 2.7, 5.4
_LEFT, _BOTTOM, _LINE = 0.45, 0.4, 0.2
_LINES_IN_A_COLUMN, _LINES_ABOVE_TOTALS = 24, 9
_MOST_HISTOGRAMS, _KEY_COLUMNS = 3, 3
_LARGEST = 1e300  # matplotlib cannot scale an axis whose length overflows
_TEXT, _DIM, _GRID = "#d7dde7", "#909cb0", "#232a36"
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), GROUND),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor"), _DIM),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _GRID),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "axes.labelsize", "legend.fontsize"), 8),
    "text.color": _TEXT,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold dollar signs
}


class _Line(NamedTuple):
    """One line of a legend."""

    left: str = ""
    right: str = ""
    colours: Sequence[str] = ()  # one for a swatch, and more for a ramp
    style: str = "member"  # or title, or note


def _exact(value: float) -> str:
    return f"{value:,.12g}"


def _legend_of(shaded: Shaded) -> list[_Line]:
    layer, legend = shaded.layer, shaded.legend
    colours, sides = legend["colours"], layer.facts.get("sides")
    count = " \N{MULTIPLICATION SIGN} ".join(map(number, sides or [layer.count]))
    lines = [_Line(layer.schema.name, count, () if layer.paint or sides else colours, "title")]
    if not layer.is_on:
        return [*lines, _Line("not drawn", style="note")]
    if layer.paint:
        lines.append(_Line(layer.paint.colouring.name, style="note"))
    for (name, members), colour in zip(legend.get("members", ()), colours, strict=False):
        lines.append(_Line(name, number(members), [colour]))
    if scale := legend.get("scale"):
        low, high = (
            sign * is_beyond + _exact(end) + scale["unit"]
            for sign, is_beyond, end in zip("≤≥", scale["beyond"], scale["ends"], strict=True)
        )
        lines += [_Line(colours=colours[:-1]), _Line(low, high)]
        lines += [_Line("not finite", colours=colours[-1:])] * scale["not_finite"]
    notes = [*layer.note.split("; "), f"slice {layer.facts['slice']}" if "slice" in layer.facts else ""]
    return [*lines, *(_Line(note, style="note") for note in notes if note)]


def _columns(scene: Scene, most_lines: int) -> list[list[_Line]]:
    """The legends in columns. A layer's legend is parted only if no column can hold it."""
    columns: list[list[_Line]] = [[]]
    for lines in map(_legend_of, scene.layers):
        for first in range(0, len(lines), most_lines):
            part = lines[first : first + most_lines]
            if len(columns[-1]) + len(part) > most_lines:
                columns.append([])
            columns[-1] += [*part, _Line()]
    return columns


def legend_lines(scene: Scene) -> int:
    return sum(len(_legend_of(shaded)) for shaded in scene.layers)


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    whole = figure.get_figwidth()
    return figure.add_axes((left / whole, bottom / _HEIGHT, width / whole, height / _HEIGHT))


def _clipped(text: str, room: int) -> str:
    return text if len(text := one_line(text)) <= room else text[: max(room - 1, 6)] + "…"


def _draw_legend(axes: Axes, lines: list[_Line], width: float) -> list[Text]:
    """Give the text at the right of each line."""
    figures = []
    axes.set_axis_off()
    for index, (left, right, colours, style) in enumerate(lines):
        x, y = 0.0 if style == "title" else 0.12, -(index + 0.5) * _LINE
        if len(colours) > 1:
            axes.imshow(to_rgba_array(colours)[None], extent=(x, width, y - 0.07, y + 0.05), aspect="auto")
        elif colours:
            axes.add_patch(Rectangle((x, y - 0.045), 0.11, 0.11, facecolor=colours[0], edgecolor=_DIM, linewidth=0.3))
            x += 0.18
        looks = {"color": _DIM if style == "note" else _TEXT, "va": "center"}
        axes.text(
            x,
            y,
            _clipped(left, (28 if style != "note" else 34) - len(right)),
            looks,
            weight="bold" if style == "title" else "normal",
        )
        figures.append(axes.text(width, y, right, looks, ha="right"))
    axes.set(xlim=(0, width), ylim=(-_SCENE_SIDE, 0))
    return figures


def _tidy(axes: Axes, rows: int) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(rows, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: _exact(value))
    axes.yaxis.set_major_formatter(
        lambda value, _: f"{value / 1e6:.7g}M" if 1e6 <= abs(value) < 1e10 else f"{value:,.7g}"
    )
    axes.set_axisbelow(True)


def _draw_curves(axes: Axes, engine: Engine, colours: dict[str, str]) -> list[Line2D]:
    (ticks, curves), types = curves_of(engine), engine.model.totals.types
    lines = []
    for curve in curves:
        values = np.clip(plotted(curve.values, types[curve.total]), -_LARGEST, _LARGEST)
        looks: Any = {"color": colours[curve.total], "dashes": DASHES[curve.element] or (None, None)}
        lines += axes.plot(ticks, values, **looks, linewidth=1.5, marker="o" if len(ticks) == 1 else "")
    labels = [_clipped(label, 18) for label in short_names([curve.name for curve in curves]).values()]
    key = axes.legend(lines, ["."] * len(lines), ncols=_KEY_COLUMNS, loc="lower left", bbox_to_anchor=(-0.03, 1))
    for text, label in zip(key.get_texts(), labels, strict=True):  # `legend` would drop a name that begins with _
        text.set_text(label)
    _tidy(axes, 6)
    axes.set_xlabel("tick")
    axes.grid()
    return lines


def _heights(values: Any) -> Any:
    return np.nan_to_num(np.clip(values, -_LARGEST, _LARGEST))


def _draw_histogram(axes: Axes, values: Any, bins: list[str], colour: str) -> StepPatch:
    bars = axes.stairs(_heights(values), np.arange(len(bins) + 1) - 0.5, fill=True, color=colour)
    _tidy(axes, 3)
    axes.xaxis.set_major_formatter(lambda at, _: bins[int(at)] if 0 <= at < len(bins) else "")
    axes.margins(x=0)
    return bars


class Frame(NamedTuple):
    """What a figure shows of one tick. Its curves are the history's, up to that tick."""

    tick: int
    scene: Scene
    histograms: dict[str, Any]


class Sheet:
    """A figure's lasting parts, on which it draws one frame after another. Use it in `styled`.

    The totals lie under the legends if those are short, and else beside them.
    """

    def __init__(self, engine: Engine, frame: Frame, limits: Any, bars: dict[str, Any], roomiest: Scene) -> None:
        """`bars` has the lowest and the highest that each histogram will be, and `roomiest` the longest legends."""
        self._engine, self._origin, first = engine, engine.registry.grid.origin, _LEFT + _SCENE_SIDE + 0.3
        has_totals = engine.model.totals.types and engine.shared.tick > engine.model.history.first_tick
        self._most_lines = _LINES_ABOVE_TOTALS
        if has_totals and len(columns := _columns(roomiest, self._most_lines)) * _LEGEND_WIDTH <= _TOTALS_WIDTH:
            left, height = first, _SCENE_SIDE - _LINE * max(map(len, columns))
        else:
            columns, self._most_lines = _columns(roomiest, _LINES_IN_A_COLUMN), _LINES_IN_A_COLUMN
            left, height = first + len(columns) * _LEGEND_WIDTH, _SCENE_SIDE
        self.figure = figure = Figure((left + _TOTALS_WIDTH * bool(has_totals), _HEIGHT), _DPI)
        self._canvas = cast(Any, FigureCanvasAgg(figure))
        self._axes = _axes(figure, _LEFT, _BOTTOM, _SCENE_SIDE, _SCENE_SIDE)
        draw_frame(self._axes, frame.scene, self._origin, limits)
        self._tick = figure.text(_LEFT, _HEIGHT - 0.27, "", transform=figure.dpi_scale_trans, weight="bold")
        self._legends, self._figures, width = self._words(frame), list[Text](), _LEGEND_WIDTH - 0.3
        for index, lines in enumerate(_columns(frame.scene, self._most_lines)):
            self._figures += _draw_legend(
                _axes(figure, first + index * _LEGEND_WIDTH, _BOTTOM, width, _SCENE_SIDE), lines, width
            )
        self._curves, self._bars = dict[Line2D, Any](), dict[str, StepPatch]()
        if has_totals:
            self._draw_totals(left + 0.6, height, bars)
        for artist in self._changing:
            artist.set_animated(True)
        self._canvas.draw()
        self._ground = self._canvas.copy_from_bbox(figure.bbox)

    def _draw_totals(self, left: float, height: float, bars: dict[str, Any]) -> None:
        """Draw the curves, and under them the first arrays that are too long to have any."""
        engine, figure = self._engine, self.figure
        colours, types, width = total_colours(engine), engine.model.totals.types, figure.get_figwidth() - left - 0.3
        curves = sum(kind.width for kind in types.values() if kind.width <= len(DASHES))
        long = [name for name in bars if name in types and types[name].width > len(DASHES)][:_MOST_HISTOGRAMS]
        each = height / (len(long) + 2 * bool(curves))
        for index, name in enumerate(reversed(long)):
            axes = _axes(figure, left, _BOTTOM + index * each, width, each - 0.5)
            axes.set_title(_clipped(short_names(types)[name], 40), loc="left", fontsize=8, pad=3)
            self._bars[name] = _draw_histogram(
                axes, np.resize(bars[name], types[name].width), bins_of(types[name]), colours[name]
            )
        if curves:
            under_key = max(2 * each - 0.17 * math.ceil(curves / _KEY_COLUMNS) - 0.1, each / 2)
            lines = _draw_curves(_axes(figure, left, _BOTTOM + len(long) * each, width, under_key), engine, colours)
            self._curves = {line: line.get_xydata() for line in lines}

    @property
    def _changing(self) -> list[Any]:
        return [self._tick, *self._figures, *self._curves, *self._bars.values()]

    def _words(self, frame: Frame) -> list[Any]:
        return [line._replace(right="") for lines in _columns(frame.scene, self._most_lines) for line in lines]

    def suits(self, frame: Frame) -> bool:
        """Whether its legends differ from the frame's only in their figures."""
        return self._words(frame) == self._legends

    def draw(self, frame: Frame) -> Any:
        """The frame's pixels, as RGBA. They last until the next."""
        self._canvas.restore_region(self._ground)
        self._tick.set_text(f"tick {frame.tick:,}")
        for text, line in zip(
            self._figures, (line for lines in _columns(frame.scene, self._most_lines) for line in lines), strict=True
        ):
            text.set_text(line.right)
        for curve, points in self._curves.items():
            curve.set_data(*points[points[:, 0] <= frame.tick].T)
        for name, bars in self._bars.items():
            bars.set_visible(len(frame.histograms.get(name, ())) == len(bars.get_data()[0]))
            if bars.get_visible():
                bars.set_data(_heights(frame.histograms[name]))
        layers = draw_layers(self._axes, frame.scene, self._origin, round(_SCENE_SIDE * _DPI))
        for artist in (*layers, *self._changing):
            self.figure.draw_artist(artist)
        for artist in layers:
            artist.remove()
        return np.asarray(self._canvas.buffer_rgba())


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), np.errstate(all="ignore"):
        yield


def frame_of(engine: Engine, scene: Scene) -> Frame:
    types = engine.model.totals.types
    return Frame(
        engine.shared.tick,
        scene,
        {name: plotted(values, types[name]) for name, values in histograms_of(engine).items()},
    )


def png_of(engine: Engine, scene: Scene) -> bytes:
    file, frame = io.BytesIO(), frame_of(engine, scene)
    with styled():
        pixels = Sheet(engine, frame, limits_of(scene, engine.registry.grid.origin), frame.histograms, scene).draw(
            frame
        )
    Image.fromarray(pixels).save(file, "png", compress_level=3)
    return file.getvalue()
