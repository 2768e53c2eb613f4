"""From a layer's values to its colours. A world has one `Legends`, so that all of its pictures agree.

A value keeps the colour that it was first given. A number's scale has round ends, and holds until a value leaves it.
"""

import itertools
import math
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.engine import Engine
from ..state.colouring import OTHER_TEXTS, Colouring, Paint
from ..state.viewport import Layer
from . import colours
from .colours import SHADES, nth_colour

Range = tuple[float, float]
Legend = dict[str, Any]  # `colours` by shade; and `members` with their counts, or a `scale`

_HEADROOM = 0.5  # a scale that must widen takes this much of its span more, so that it seldom does
_LARGEST = 1e300
_NOISE = 2.0**-18  # float32 values that differ by less than this share count as one
_DRIFTED = 0.25  # a scale that must widen is fitted anew if the values would fill less of it
_GROUNDS = ("image", "shapes")  # the forms that entities lie on


def rounded(low: float, high: float) -> Range:
    low, high = float(low), float(high)
    if high - low <= 1e-12 * max(abs(low), abs(high), 1e-280):
        return low, low + max(1.0, abs(low) / 8)
    unit = 10.0 ** math.floor(math.log10(high - low))
    step = unit / 5 if high - low < 2 * unit else unit / 2 if high - low < 5 * unit else unit
    ends = math.floor(low / step + 1e-6) * step, math.ceil(high / step - 1e-6) * step
    return float(f"{ends[0]:.14g}"), float(f"{ends[1]:.14g}")


def _extent(*arrays: NDArray[Any]) -> Range | None:
    """The least and the greatest of the finite values, if there are any."""
    ends = []
    for array in (array for array in arrays if array.size):
        if not all(map(math.isfinite, own := [float(array.min()), float(array.max())])):
            own = list(_extent(array[np.isfinite(array)]) or ())
        ends += own
    if ends and arrays[0].dtype == np.float32 and max(ends) - min(ends) <= _NOISE * abs(max(ends)):
        return (float(f"{max(ends):.5g}"),) * 2
    return (max(min(ends), -_LARGEST), min(max(ends), _LARGEST)) if ends else None


def _shades(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """Each value's shade: its part of the scale, or one more shade if it is not finite."""
    scaled = (values - low) * (SHADES / (high - low))
    shades = np.clip(scaled, 0, SHADES - 1, out=scaled).astype(np.uint8)
    shades[~np.isfinite(values)] = SHADES
    return shades


def _member_shades(paint: Paint) -> NDArray[np.uint8]:
    numbers = list(paint.colouring.members)
    if numbers == list(range(len(numbers))):
        return paint.values.astype(np.uint8)
    order = np.argsort(numbers)
    return order[np.searchsorted(np.array(numbers)[order], paint.values)].astype(np.uint8)


class Legends:
    def __init__(self) -> None:
        self._colours: dict[Hashable, str] = {}
        self._named: dict[str, str] = {}  # by the name of a member or an archetype, in lower case
        self._line_colours: dict[str, str] = {}
        self._scales: dict[tuple[str, str], Range] = {}

    def _colour(self, key: Hashable, name: str, wanted: str | None = None) -> str:
        """A key's colour. A new key gets the one that it wants, or else the next, that nothing else has."""
        if key not in self._colours:
            candidates = itertools.chain([wanted], map(nth_colour, itertools.count(bool(self._colours))))
            taken = set(self._colours.values())
            self._colours[key] = next(colour for colour in candidates if colour and colour not in taken)
            self._named.setdefault(name.casefold(), self._colours[key])
        return self._colours[key]

    def _member_colours(self, colouring: Colouring) -> list[str]:
        """An enum's colours, the same in every field. Its first and last states, where most rest, get quiet ones."""
        members = colouring.members
        wanted = {max(members): colours.GREY} if len(members) > 2 else {}
        wanted = {OTHER_TEXTS: colours.GREY} if colouring.texts else wanted | {min(members): colours.BLUE}
        for name in members.values():
            if own := colours.NAMED.get(name.casefold()):
                self._colour((colouring.type.name, name), name, own)
        return [self._colour((colouring.type.name, name), name, wanted.get(number)) for number, name in members.items()]

    def _fixed_colours(self, layer: Layer, colouring: Colouring | None) -> list[str]:
        """The colour of a layer as a whole, or those of each member."""
        name = layer.schema.name
        if colouring is None and layer.form in ("lines", "shapes"):
            return [self._line_colours.setdefault(name, colours.nth_line_colour(len(self._line_colours)))]
        if colouring is None:
            return [self._colour(name, name, colours.NAMED.get(name.casefold()))]
        if colouring.type.scalar is bool:
            false = colours.FALSE_CELL if layer.form in _GROUNDS else colours.FALSE
            return [false, self._colour((name, colouring.name), colouring.name)]
        return self._member_colours(colouring) if colouring.members else []

    def reserve(self, layers: list[Layer]) -> None:
        """Give the first colours to the usual colourings, whatever the first picture asks for."""
        for layer in layers:
            self._fixed_colours(layer, layer.usual)

    def total_colours(self, names: list[str]) -> dict[str, str]:
        """Each total's colour. One that is named after a member or an archetype, as `Census.infected` is, has its."""
        ends = [name.rpartition(".")[2].casefold() for name in names]
        spellings = [(end, end.removesuffix("s"), end.removesuffix("ves") + "f") for end in ends]
        own = [next((self._named[word] for word in words if word in self._named), None) for words in spellings]
        own = [None if colour in own[:index] else colour for index, colour in enumerate(own)]
        taken = set(self._named.values()) if any(own) else set()
        spare = (colour for colour in map(nth_colour, itertools.count()) if colour not in taken)
        return {name: colour or next(spare) for name, colour in zip(names, own, strict=True)}

    def forget_scales(self) -> None:
        self._scales.clear()

    def _held_scale(self, key: tuple[str, str], extent: Range | None) -> Range:
        low, high = extent or self._scales.get(key, (0.0, 0.0))
        if key in self._scales:
            least, most = self._scales[key]
            room = _HEADROOM * (max(high, most) - min(low, least))
            slack = 1e-6 * (most - least)
            if low < least - slack or high > most + slack:
                lower = max(low - room, 0) if low >= 0 else low - room
                wider = rounded(lower if low < least else least, high + room if high > most else most)
                least, most = wider[0] if low < least else least, wider[1] if high > most else most
                if 0 < high - low < _DRIFTED * (most - least):
                    room = _HEADROOM * (high - low)
                    least, most = rounded(
                        low - room * (low < self._scales[key][0]), high + room * (high > self._scales[key][1])
                    )
                self._scales[key] = least, most
        elif low < high:
            self._scales[key] = rounded(low, high)
        return self._scales.get(key) or rounded(low, high)

    def _scale(self, layer: Layer, paint: Paint, pinned: Range | None, is_whole: bool) -> dict[str, Any]:
        if paint.colouring.aspect == "direction":
            return {"ends": (-180, 180), "unit": "°", "beyond": (False, False)}
        sampled, drawn = _extent(paint.sample), _extent(paint.values)
        both = _extent(np.array([*(sampled or ()), *(drawn or ())]))
        held = self._held_scale((layer.schema.name, paint.colouring.name), both if is_whole else sampled)
        low, high = pinned or held
        slack = 1e-6 * (high - low)
        beyond = (both[0] < low - slack, both[1] > high + slack) if both else (False, False)
        return {
            "ends": (low, high),
            "unit": "",
            "beyond": beyond,
            "fit": rounded(*both) if both else held,
            "span": both,
        }

    def shade(
        self, layer: Layer, pinned: Range | None, is_whole: bool, is_backdrop: bool
    ) -> tuple[Legend, NDArray[np.uint8] | None]:
        """The legend, and for each thing drawn an index into its colours. A zoomed picture is not `is_whole`."""
        if not (paint := layer.paint):
            return {"colours": self._fixed_colours(layer, None)}, None
        if members := paint.colouring.members:
            counted = list(zip(members.values(), paint.counts, strict=True))
            return {"colours": self._fixed_colours(layer, paint.colouring), "members": counted}, _member_shades(paint)
        scale = self._scale(layer, paint, pinned, is_whole)
        ramp = colours.BACKDROP_RAMP if is_backdrop else colours.CELL_RAMP
        ramp = (
            colours.WHEEL
            if scale["unit"]
            else ramp
            if layer.form in _GROUNDS and layer.facts.get("area", 1)
            else colours.MARK_RAMP
        )
        shades = _shades(paint.values, *((-math.pi, math.pi) if scale["unit"] else scale["ends"]))
        scale["not_finite"] = bool(shades.size and shades.max() == SHADES)
        return {"colours": [*ramp, colours.NOT_FINITE], "scale": scale}, shades


_LEGENDS: weakref.WeakKeyDictionary[Engine, Legends] = weakref.WeakKeyDictionary()


def legends_of(engine: Engine) -> Legends:
    if engine not in _LEGENDS:
        _LEGENDS[engine] = Legends()
        engine.listeners.reset.append(_LEGENDS[engine].forget_scales)
    return _LEGENDS[engine]
