"""What a system may do with an array, and what it is told otherwise. The compiler and debug mode share these."""

from collections.abc import Sequence
from typing import Any

from .rules import Refusal

NO_COLUMNS = "In a system, slices come last in an index, as in `a[i, 1:]`. For a column, loop over its indices."
NO_STEPS = "In a system, a slice has no step. Loop over the indices, as in `for i in range(0, len(a), 2):`."
NO_ARITHMETIC = (
    "An array in a system is used an element at a time. Loop over it, as in `for i in range(len(a)): a[i] += b[i]`."
)
SETS_WHOLE = "'{name}' is an array, which is changed in place. Write `me.{name}[i] = ...`, or `me.{name}[:] = ...`."
_BUILTINS = ("sum", "min", "max", "any", "all")
_FORMS = {
    **{name: f"Write {name}(a)." for name in _BUILTINS},
    **{f"arg{name}": f"Write {name}(range(len(a)), key=lambda i: a[i])." for name in ("min", "max")},
    "mean": "Write sum(a) / len(a).",
    "size": "Write len(a), or use a.shape.",
    "fill": "Write `a[:] = value`.",
    "copy": "Copy it into another, as in `b[:] = a`.",
    "append": "Its size is fixed: keep a count of the elements in use in a field.",
}


def no_attribute(name: str) -> str:
    form = _FORMS.get(name, "It has indices, `len` and `.shape`, and can be looped over.")
    return f"An array in a system has no '{name}'. {form}"


def no_function(name: str) -> str:
    """Of numpy's, or an operator."""
    return f"An array in a system is not numpy's. {_FORMS[name]}" if name in _FORMS else NO_ARITHMETIC


def count_indices(what: str, axes: int, marks: Sequence[str]) -> int:
    """The number of whole numbers in an index. Each of its parts is "i" for one, ":" for a slice, or else its text."""
    if "::" in marks:
        raise Refusal(NO_STEPS)
    for mark in marks:
        if mark not in ("i", ":"):
            raise Refusal(f"An index of {what} must be a whole number, and this is {mark}. For a float, use int().")
    if len(marks) > axes:
        raise Refusal(f"{what} has {_axes(axes)} here, and was given {len(marks)} indices. Give one for each axis.")
    if ":" in marks[: marks.count("i")]:
        raise Refusal(NO_COLUMNS)
    return marks.count("i")


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def out_of_range(what: str, index: Any, axis: int, extent: tuple[int, ...]) -> str:
    where = f"axis {axis} of {what}" if len(extent) > 1 else what
    return f"the index {index} is out of range for {where}" + f", whose size is {extent[axis]}" * bool(extent[axis])


def out_of_slice(what: str, index: Any) -> str:
    return f"the index {index} is out of range for this slice of {what}"


def other_length_of_slice(what: str, given: Any) -> str:
    return f"this slice of {what} was given {given} elements, which is not its length"


def other_length(what: str, size: int, given: Any) -> str:
    return f"{what} takes {size} elements here, and was given {given}"


def other_axes(what: str, axes: int, given: int) -> str:
    return f"{what} takes an array with {_axes(axes)} here, and was given one with {given}."
