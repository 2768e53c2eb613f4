"""Draws a scene on matplotlib's axes, as the page first shows it. In 3D, far things are smaller and darker."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray
from PIL import Image

from .looks import BORDER, EDGE_SHADOW, FACE_SHADOWS, FOG, GROUND, PITCH, PLAIN_FILL, WIDEST_DOT, YAW
from .scene import Scene, Shaded

Floats = NDArray[Any]

_FRAME = "#3a465a"
_FINENESS = 2  # dots are stamped on this many pixels for each of the picture's, along an axis
_MOST_POLYGONS = 20_000  # the smallest boxes beyond these are dots


class _Projection:
    """Maps points, axis after axis, to the axes' x and y, and a depth from 0 to 1 within the world."""

    def __init__(self, scene: Scene, origin: Any) -> None:
        lo, hi = np.array(scene.lo, float), np.array(scene.hi, float)
        self.is_3d, self._shift = len(lo) == 3, np.zeros(3)
        if self.is_3d:
            sin, cos, rise, level = math.sin(YAW), math.cos(YAW), math.sin(PITCH), math.cos(PITCH)
            self.rows = np.array([[cos, -sin, 0], [sin * rise, cos * rise, level], [sin * level, cos * level, -rise]])
            self.rows[2] /= np.abs(self.rows[2]) @ (hi - lo)
            self._shift[2] = 0.5 - self.rows[2] @ (lo + hi) / 2
        else:
            self.rows, self._shift[:2] = np.eye(3, 2), origin if origin and scene.viewport.diagram is None else 0
        self.corners = self(np.transpose(list(itertools.product(*zip(lo, hi, strict=True)))))

    def __call__(self, points: Floats) -> Floats:
        return np.einsum("ij,jk", self.rows, points) + self._shift[:, None]


def _shadowed(colours: Floats, share: Any) -> Floats:
    return colours + (np.array(to_rgba(GROUND)) - colours) * np.reshape(share, (-1, 1))


def _colours(shaded: Shaded, count: int) -> Floats:
    return to_rgba_array(shaded.legend["colours"])[np.zeros(count, int) if shaded.shades is None else shaded.shades]


def _draw_image(axes: Axes, shaded: Shaded, project: _Projection) -> None:
    (low, high), palette = shaded.layer.arrays["corners"], to_rgba_array(shaded.legend["colours"])
    assert shaded.shades is not None
    onto = np.eye(3)
    onto[:2, :2], onto[:2, 2] = project.rows[:2, :2] * (high - low)[:2], project(low[:, None])[:2, 0]
    pixels = np.round(255 * palette).astype(np.uint8)[shaded.shades.T]
    smoothing = "nearest" if max(shaded.shades.shape) < axes.bbox.width / 2 else "hanning"
    image = axes.imshow(pixels, origin="lower", extent=(0, 1, 0, 1), interpolation=smoothing, zorder=0)
    image.set_transform(Affine2D(onto) + axes.transData)


def _draw_shapes(axes: Axes, shaded: Shaded, project: _Projection) -> None:
    arrays = shaded.layer.arrays
    vertices, is_area = project(arrays["vertices"])[:2].T, arrays["areas"]
    codes, colours = np.full(len(vertices), Path.LINETO), _colours(shaded, len(is_area))
    codes[arrays["rings"][:-1]] = Path.MOVETO
    paths = [Path(vertices[a:b], codes[a:b]) for a, b in itertools.pairwise(arrays["rings"][arrays["first_rings"]])]
    fills, is_painted = colours.copy(), shaded.shades is not None
    fills[:, 3] = is_area * (1 if is_painted else PLAIN_FILL)
    edges, widths = np.where(is_area[:, None] & is_painted, to_rgba(BORDER), colours), np.where(is_area, 0.5, 1.2)
    axes.add_collection(PathCollection(paths, facecolors=fills, edgecolors=edges, linewidths=widths, zorder=0.7), False)


def _draw_lines(axes: Axes, shaded: Shaded, project: _Projection, wraps: bool) -> None:
    ends: Any = np.stack([project(shaded.layer.arrays[end])[:2].T for end in ("from", "to")], axis=1)
    colours, order, width = _colours(shaded, len(ends)), np.arange(len(ends)), 0.6
    if shaded.shades is not None and shaded.opacity > 0.5:  # of two links between a pair, the higher shows
        order, width = np.argsort(shaded.shades, kind="stable"), 2
    lines = LineCollection(ends[order], colors=colours[order], alpha=shaded.opacity, linewidths=width, zorder=1)
    axes.add_collection(lines, autolim=False)
    if wraps and not project.is_3d:
        low, high = project.corners[:2, 0], project.corners[:2, -1]
        lines.set_clip_path(Rectangle(tuple(low), *(high - low), transform=axes.transData))


def _draw_boxes(axes: Axes, centres: Floats, halves: Floats, colours: Floats, project: _Projection) -> None:
    """Draw boxes from far to near. In 3D, each shows the three faces that are turned to the reader."""
    arms = project.rows.T[:, :, None] * halves[:, None, :]  # by axis, from each centre to the middle of a face
    faces = [(centres, arms[0], arms[1], colours)]
    if project.is_3d:
        faces = [
            (centres - arms[axis] * np.sign(arms[axis, 2]), arms[axis - 1], arms[axis - 2], _shadowed(colours, shadow))
            for axis, shadow in enumerate(FACE_SHADOWS)
        ]
    corners = np.concatenate([[at - u - v, at + u - v, at + u + v, at - u + v] for at, u, v, _ in faces], axis=2)
    farthest = centres[2] + np.abs(arms[:, 2]).sum(axis=0)  # so that a floor comes before what stands on it
    order, depths = np.argsort(-np.tile(farthest, len(faces)), kind="stable"), np.clip(corners[:, 2].mean(axis=0), 0, 1)
    lit = _shadowed(np.concatenate([face[3] for face in faces]), FOG * depths)[order]
    edges = _shadowed(lit, EDGE_SHADOW * project.is_3d)
    polygons: Any = corners[:, :2, order].transpose(2, 0, 1)
    axes.add_collection(PolyCollection(polygons, facecolors=lit, edgecolors=edges, linewidths=0.5, zorder=2), False)


class _Stamp(Artist):
    """Pixels that lie between some limits of the axes, and have that size already. An image would resample them."""

    zorder = 3

    def __init__(self, pixels: NDArray[np.uint8], limits: Floats) -> None:
        super().__init__()
        self._pixels, self._corner = pixels, limits[:, 0]

    def draw(self, renderer: Any) -> None:
        renderer.draw_image(renderer.new_gc(), *np.round(self.get_transform().transform(self._corner)), self._pixels)


def _draw_dots(axes: Axes, dots: Floats, limits: Floats, per_unit: float) -> None:
    """Stamp dots, which is faster than `scatter`. `dots` has rows for x, y, depth, width in pixels and colour."""
    dots = dots[:, np.argsort(-dots[2], kind="stable")]
    wide, high = np.maximum(np.round(np.diff(limits)[:, 0] * per_unit * _FINENESS).astype(int), 1)
    widths = np.maximum(np.round(dots[3] * _FINENESS), 1)
    starts = np.clip(np.round((dots[:2] - limits[:, :1]) * per_unit * _FINENESS - widths / 2), -1e6, 1e6).astype(int)
    owners = np.zeros(high * wide, np.int32)  # the last dot to cover each pixel, counted from 1
    for width in np.unique(widths).astype(int):
        rows = np.flatnonzero(widths == width)
        offsets = np.nonzero(np.hypot(*(np.indices((width, width)) + 0.5 - width / 2)) <= width / 2)
        x, y = (starts[axis, rows, None] + offsets[axis] for axis in (0, 1))
        inside = (x >= 0) & (x < wide) & (y >= 0) & (y < high)
        np.maximum.at(owners, (y * wide + x)[inside], np.repeat(rows.astype(np.int32) + 1, inside.sum(axis=1)))
    palette = np.ascontiguousarray(np.round(255 * np.vstack([np.zeros(4), dots[4:].T])), np.uint8).view(np.uint32)
    pixels = palette.take(owners).view(np.uint8).reshape(high, wide, 4)
    axes.add_artist(_Stamp(np.array(Image.fromarray(pixels[::-1]).reduce(_FINENESS))[::-1], limits))


def _draw_entities(axes: Axes, layers: list[Shaded], project: _Projection, limits: Floats, per_unit: float) -> None:
    dots, boxes = [], []
    for shaded in layers:
        places = project(shaded.layer.arrays["pos"])
        colours, depths = _colours(shaded, places.shape[1]), np.clip(places[2], 0, 1)
        colours[:, 3] = shaded.opacity
        width = min(max(shaded.mark * per_unit, 1) * (1.5 if project.is_3d else 1), WIDEST_DOT)
        widths = np.full(len(colours), width, float)
        widths *= 1.3 - 0.6 * depths if project.is_3d else 1
        is_dot = np.ones(len(colours), bool)
        if (halves := shaded.layer.arrays.get("half")) is not None:
            sizes = 2 * per_unit * halves.max(axis=0)
            least = np.sort(sizes)[-_MOST_POLYGONS] if len(sizes) > _MOST_POLYGONS else 0
            is_dot, widths = sizes <= max(least, 2), np.clip(sizes, 1, WIDEST_DOT)
            boxes.append(np.vstack([places, colours.T, halves])[:, ~is_dot])
        dots.append(np.vstack([places, widths, _shadowed(colours, FOG * depths).T])[:, is_dot])
    if boxes:
        joined = np.hstack(boxes)
        _draw_boxes(axes, joined[:3], joined[7:], joined[3:7].T, project)
    if dots:
        _draw_dots(axes, np.hstack(dots), limits, per_unit)


def _draw_rulers(axes: Axes, scene: Scene, project: _Projection, origin: Any) -> None:
    corners, dims = project.corners[:2].T, len(scene.lo)
    pairs = [(at, at | 1 << axis) for at in range(len(corners)) for axis in range(dims) if not at & 1 << axis]
    axes.plot(*corners[pairs].T, color=_FRAME, linewidth=0.8, zorder=0.5, clip_on=False)
    if project.is_3d:
        for axis, (ends, away) in enumerate((((0, 4), (4, -9)), ((2, 0), (-8, -6)), ((2, 3), (-9, 0)))):
            start, stop = corners[list(ends)]
            digits = max(3 - math.floor(math.log10(scene.hi[axis] - scene.lo[axis])), 0)
            low, high = (round(side[axis] + (origin[axis] if origin else 0), digits) for side in (scene.lo, scene.hi))
            looks: Any = {"rotation": math.degrees(math.atan2(*(stop - start)[::-1])), "ha": "center", "va": "center"}
            first, last = (low, high) if ends[0] < ends[1] else (high, low)  # as they lie along the text
            text = f"{'xyz'[axis]} from {first:,.12g} to {last:,.12g}"
            axes.annotate(text, tuple((start + stop) / 2), away, textcoords="offset points", size=8, alpha=0.7, **looks)
        return
    axes.set_axis_on()
    axes.set_frame_on(False)
    axes.tick_params("y", labelrotation=90)
    sides = np.subtract(scene.hi, scene.lo)
    for ruler, side, prune in zip((axes.xaxis, axes.yaxis), sides, (None, "lower"), strict=True):
        looks = {"steps": [1, 2, 5, 10], "prune": prune}  # the lowest labels of the two would overlap
        ruler.set_major_locator(MaxNLocator(math.ceil(6 * side / sides.max()), **looks))
        ruler.set_major_formatter(lambda value, _: f"{value:,.12g}")
    for label in axes.get_yticklabels():
        label.set_verticalalignment("center")


def limits_of(scene: Scene, origin: Any) -> Floats:
    """The world, and up to half its size more for entities that have left it."""
    project = _Projection(scene, origin)
    low, high = project.corners[:2].min(axis=1), project.corners[:2].max(axis=1)
    dots = (each.layer.arrays["pos"] for each in scene.layers if "pos" in each.layer.arrays)
    places, room = np.hstack([project.corners, *map(project, dots)])[:2], (high - low) / 2
    return np.stack([np.maximum(places.min(axis=1), low - room), np.minimum(places.max(axis=1), high + room)], axis=1)


def draw_frame(axes: Axes, scene: Scene, origin: Any, limits: Floats) -> None:
    axes.set_axis_off()
    axes.set(xlim=limits[0], ylim=limits[1], aspect="equal", anchor="N")
    if scene.viewport.diagram is None:
        _draw_rulers(axes, scene, _Projection(scene, origin), origin)


def draw_layers(axes: Axes, scene: Scene, origin: Any, pixels: int) -> list[Artist]:
    """Draw a scene on `axes`, a square of `pixels` a side that has its frame, and give what that has added."""
    project, before = _Projection(scene, origin), set(axes.get_children())
    drawn = sorted((each for each in scene.layers if each.layer.arrays), key=lambda each: each.height)
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    for shaded in drawn:
        if shaded.layer.form == "image":
            _draw_image(axes, shaded, project)
        elif shaded.layer.form == "shapes":
            _draw_shapes(axes, shaded, project)
        elif shaded.layer.form == "lines":
            _draw_lines(axes, shaded, project, scene.wraps)
    entities = [each for each in drawn if each.layer.form == "points"]
    _draw_entities(axes, entities, project, limits, pixels / np.diff(limits).max())
    return sorted((artist for artist in axes.get_children() if artist not in before), key=Artist.get_zorder)
